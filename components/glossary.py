"""Features' names and values in plain words."""

import re

_MEANINGS = {
    r"(user|item)_id": r"what the model learned of this very \1",
    r"(user|item)_tenure": r"how long the \1 has been known",
    r"(user|item)_idle_days": r"days since the \1's last event",
    r"user_visits_\*": "how often the user comes",
    r"user_by_(.+)_lift_\*": r"the user's rate of positives in this \1",
    r"user_by_(.+)_(shown|taken)_\*": r"the user's activity in this \1",
    r"(user|item)_lift_\*": r"the \1's rate of positives, against the expected",
    r"(user|item)_shown_\*": r"the \1's impressions a day",
    r"user_taken_\*": "the user's positives a day",
    r"(user|item)_repeat_rate": r"the share of the \1's positives that are repeats",
    r"item_share_\*": "the item's popularity",
    r"item_trend_\*": "the trend of the item's popularity",
    r"item_late_share": "the item's popularity in the last hours",
    r"item\.(.+)_lift_\*": r"the rate of positives of items with the same \1",
    r"item\.(.+)_shown_\*": r"impressions of items with the same \1",
    r"item\.(.+)_share_\*": r"the popularity of items with the same \1",
    r"item\.(.+)_trend_\*": r"the trend of items with the same \1",
    r"(user|item)\.(.+)": r"the \1's \2",
    r"context\.(.+)": r"the \1 that ranking assumes",
    r"own\.(.+)": "a feature from the config",
    r"pair_taken_\*": "the user's positives on this item",
    r"pair_shown_\*": "how often the user was shown this item",
    r"pair_visit_share_\*": "the share of the user's visits with this item",
    r"pair_idle_(days|visits)": r"\1 since the user last had this item",
    r"pair_overdue": "how overdue the user is for this item",
    r"pair_(.+)": "the user's other events on this item",
    r"user_(.+)_events_\*": r"the user's \1 events a day",
    r"item_positives_per_(.+)": r"the item's positives for each \1",
    r"item_(.+)_(share|trend)_\*": r"the item's \2 of \1 events",
    r"affinity\.(.+)": r"the user's taste for the item's \1",
    r"exposure\.(.+)": r"how much the user was shown of the item's \1",
    r"overlap\..+": "values that the user and the item share",
    r"affinity_to_(.+)": r"the user's taste for items of this \1",
    r"usual_(.+)": r"the usual \1 of the user's items",
    r"lookalikes": "how users with these attributes take to items with those",
    r"covisitation": "taken together with the user's recent items",
    r"fm_match": "the match of the user's and the item's vectors",
    r"fm_score": "the recall model's score",
}


def meaning_of(family: str) -> str:
    """Empty for a feature that it does not know."""
    found = ((re.fullmatch(pattern, family), words) for pattern, words in _MEANINGS.items())
    return next((match.expand(words) for match, words in found if match), "")


def short(value: float | str | list[str] | None) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
    return ("|".join(value) if isinstance(value, list) else value) or "none"
