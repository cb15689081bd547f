"""Every model that a config can name."""

from nightrank.components.models.blend import Blend
from nightrank.components.models.fm import FactorisationMachine
from nightrank.components.models.gbdt import Trees
from nightrank.components.models.gbdt_lr import TreesThenLogisticRegression
from nightrank.components.models.learner import Learner
from nightrank.components.models.lorentz_fm import LorentzFM
from nightrank.components.models.lr import LogisticRegression
from nightrank.components.models.mlr import MixedLogisticRegression
from nightrank.config.loading import parse_settings
from nightrank.config.schema import ModelSpec
from nightrank.errors import ConfigError, did_you_mean

MODELS: dict[str, type[Learner] | type[Blend]] = {
    "lr": LogisticRegression,
    "fm": FactorisationMachine,
    "mlr": MixedLogisticRegression,
    "lorentz_fm": LorentzFM,
    "gbdt": Trees,
    "gbdt_lr": TreesThenLogisticRegression,
    "blend": Blend,
}


def build_models(specs: list[ModelSpec]) -> dict[str, Learner | Blend]:
    """By candidate name."""
    models: dict[str, Learner | Blend] = {}
    for spec in specs:
        if spec.type not in MODELS:
            raise ConfigError(
                f'models: there is no model "{spec.type}". There are: {", ".join(MODELS)}.'
                f"{did_you_mean(spec.type, MODELS)}"
            )
        models[spec.name] = parse_settings(MODELS[spec.type], spec.model_extra or {}, f"models.{spec.name}")
    learners = sum(isinstance(model, Learner) for model in models.values())
    if learners < 2 and learners < len(models):
        raise ConfigError("models: blend needs at least two other models to blend.")
    return models
