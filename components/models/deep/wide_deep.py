"""Wide & Deep (Cheng 2016): lr with named crosses, trained jointly with an MLP over the embeddings."""

from typing import ClassVar

from nightrank.components.models.deep.trainer import DeepLearner
from nightrank.components.models.lr import LogisticRegression


class WideAndDeep(DeepLearner):
    kind: ClassVar[str] = "wide_deep"

    crosses: tuple[tuple[str, str], ...] = ()
    """Pairs of feature names, as for lr."""

    def linear(self) -> LogisticRegression:
        return LogisticRegression(learning_rate=self.learning_rate, crosses=self.crosses)
