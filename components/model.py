"""A whole model, from raw feature rows to probabilities, and its files: JSON and plain arrays."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nightrank.arrays import Floats
from nightrank.components.encoding import Encoder, Examples
from nightrank.components.models.catalog import import_class
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.term import Term
from nightrank.errors import ModelError

FORMAT = 1

_TERMS = {
    "Crosses": "nightrank.components.scoring.crosses",
    "FieldAware": "nightrank.components.scoring.field_aware",
    "Forest": "nightrank.components.scoring.forest",
    "Mixture": "nightrank.components.scoring.mixture",
    "Network": "nightrank.components.models.deep.network",
    "Quadratic": "nightrank.components.scoring.quadratic",
}
"""These are saved under their bare names, so that they can move. Any other term is saved under its import path."""


@dataclass(frozen=True)
class Model:
    name: str
    encoder: Encoder
    predictor: Predictor

    @property
    def requirement(self) -> str:
        """The package that loading it needs."""
        deep = any(_kind_of(type(term)) == "Network" for term in self.predictor.terms)
        return "nightrank[deep]" if deep else "nightrank"

    def logits(self, examples: Examples) -> Floats:
        return self.predictor.logits(self.encoder.encode(examples))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        predictor = self.predictor
        description = {
            "format": FORMAT,
            "name": self.name,
            "terms": [_kind_of(type(term)) for term in predictor.terms],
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


def _kind_of(term: type[Term]) -> str:
    return term.__name__ if _TERMS.get(term.__name__) == term.__module__ else f"{term.__module__}.{term.__name__}"


def _term_class(kind: str) -> type[Term]:
    try:
        return import_class(f"{_TERMS[kind]}.{kind}" if kind in _TERMS else kind, Term)  # type: ignore[type-abstract]
    except ImportError as error:
        raise ModelError(f"The model {error}") from error
