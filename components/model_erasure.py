"""Removing users' own parameters from a saved model. They are then scored like any unseen user."""

from collections.abc import Callable
from pathlib import Path

from nightrank.components.model import Model
from nightrank.components.scoring.rows import Side

_BY_SLOT = {"linear", "vectors", "gates", "experts", "slot_keys"}
"""The terms' arrays that have a row for each slot."""


def erase_from_model(folder: Path, is_forgotten: Callable[[str], bool]) -> int:
    """Returns how many users it held. Slots keep their numbers, so everyone else's scores stay."""
    model = Model.load(folder)
    side, starts = model.encoder.sides[Side.USER], model.encoder.field_starts
    vocabulary = side.vocabularies.get("user_id")
    places = [at for at, user in enumerate(vocabulary.values if vocabulary else ()) if is_forgotten(user)]
    if not vocabulary or not places:
        return 0
    unseen = starts[1 + len(side.knots) + list(side.vocabularies).index("user_id")]
    for at in places:
        vocabulary.values[at] = ""
    slots = [unseen + 1 + at for at in places]
    for term in model.predictor.terms:
        for table in (table for name, table in term.arrays().items() if name in _BY_SLOT):
            table[slots] = table[unseen]
    model.save(folder)
    return len(places)
