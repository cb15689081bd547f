"""A whole model, from raw feature rows to probabilities, and its files: JSON and plain arrays."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nightrank.arrays import Floats
from nightrank.components.encoding import Encoder, Examples
from nightrank.components.models.catalog import load_class
from nightrank.components.scoring.crosses import Crosses
from nightrank.components.scoring.field_aware import FieldAware
from nightrank.components.scoring.forest import Forest
from nightrank.components.scoring.mixture import Mixture
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.quadratic import Quadratic
from nightrank.components.scoring.term import Term
from nightrank.errors import ModelError

FORMAT = 1

_TERMS: dict[str, type[Term]] = {term.__name__: term for term in (Crosses, FieldAware, Forest, Mixture, Quadratic)}


@dataclass(frozen=True)
class Model:
    name: str
    encoder: Encoder
    predictor: Predictor

    @property
    def requirement(self) -> str:
        """The package that loading it needs."""
        deep = any(type(term).__name__ not in _TERMS for term in self.predictor.terms)
        return "nightrank[deep]" if deep else "nightrank"

    def logits(self, examples: Examples) -> Floats:
        return self.predictor.logits(self.encoder.encode(examples))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        predictor = self.predictor
        description = {
            "format": FORMAT,
            "name": self.name,
            "terms": [type(term).__name__ for term in predictor.terms],
            "weights": predictor.weights,
            "intercept": predictor.intercept,
        }
        (folder / "model.json").write_text(json.dumps(description, indent=2), encoding="utf-8")
        (folder / "encoder.json").write_text(self.encoder.model_dump_json(), encoding="utf-8")
        for at, term in enumerate(predictor.terms):
            np.savez(folder / f"term{at}.npz", allow_pickle=False, **term.arrays())

    @classmethod
    def load(cls, folder: Path) -> "Model":
        description = json.loads((folder / "model.json").read_bytes())
        if description["format"] > FORMAT:
            raise ModelError(
                f"The model has format {description['format']}, and this nightrank reads up to {FORMAT}. "
                "Upgrade nightrank."
            )
        terms = []
        for at, kind in enumerate(description["terms"]):
            with np.load(folder / f"term{at}.npz", allow_pickle=False) as arrays:
                terms.append(_term_class(kind).from_arrays(dict(arrays)))
        predictor = Predictor(tuple(terms), tuple(description["weights"]), description["intercept"])
        encoder = Encoder.model_validate_json((folder / "encoder.json").read_bytes())
        return cls(description["name"], encoder, predictor)


def _term_class(kind: str) -> type[Term]:
    try:
        return _TERMS.get(kind) or load_class("deep.network.Network")
    except ImportError as error:
        raise ModelError(f"The model {error}") from error
