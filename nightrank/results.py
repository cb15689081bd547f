"""What the Python API returns, and `--json` prints."""

import datetime
from typing import Literal

from pydantic import BaseModel


class CandidateResult(BaseModel):
    """Held-out figures; all None for a candidate that failed to train."""

    model: str
    ne: float | None = None
    auc: float | None = None
    calibration: float | None = None
    log_loss: float | None = None
    ece: float | None = None
    gauc: float | None = None
    seconds: float | None = None
    objection: str | None = None
    """Why it could not be champion."""


class ArmComparison(BaseModel):
    """What the users of each arm did since the experiment began."""

    arm: str
    since: datetime.date
    measure: str
    champion: float
    other: float
    low: float
    high: float
    """A 99% interval for the other arm's figure minus the champion's."""

    @property
    def sentence(self) -> str:
        verdict = "is better" if self.low > 0 else "is worse" if self.high < 0 else "cannot be told apart"
        return (
            f"Since {self.since}, {self.measure}: champion {self.champion:.4f}, {self.arm} {self.other:.4f} "
            f"(difference {self.low:+.4f} to {self.high:+.4f}), so the {self.arm} arm {verdict}."
        )


class NightResult(BaseModel):
    date: datetime.date
    champion: str | None
    """None when no model ranked, and `channel` did."""
    model_version: int | None
    channel: str | None
    reason: str
    users: int
    rows: int
    short_lists: int
    """Users for whom fewer than `top_n` items were allowed."""
    path: str
    candidates: list[CandidateResult]
    relative_scores: bool
    """Whether the log has no true negatives."""
    ndcg: dict[str, float]
    """NDCG@10 of held-out lists, for "model" and for each channel."""
    events: dict[str, int]
    warnings: list[str]
    arms: ArmComparison | None = None
    report: str | None = None
    """The night's HTML report on disk. None if it could not be written, which a warning then says."""


class BackfillResult(BaseModel):
    published: list[NightResult] = []
    skipped: list[datetime.date] = []
    failed: dict[datetime.date, str] = {}


class Attempt(BaseModel):
    date: datetime.date
    state: str
    """finished, failed, or running (which a killed run stays)."""
    note: str


class Status(BaseModel):
    problems: list[str]
    """Empty when healthy."""
    attempts: list[Attempt]
    champion: str | None
    model_version: int | None
    pinned: bool
    waiting: str | None
    """The model that `promote` would make champion."""
    newest_event: datetime.date | None
    newest_lists: datetime.date | None
    today: datetime.date


class Erased(BaseModel):
    users: int
    removed: dict[str, int]


class ValidationResult(BaseModel):
    date: datetime.date
    checks: int
    events: dict[str, int]
    warnings: list[str]
    data_docs: str | None = None


class PastEvent(BaseModel):
    time: datetime.datetime
    """In the project's time zone."""
    item_id: str
    title: str | None = None
    kind: str
    """positive, or the event's own kind."""


class ShownItem(BaseModel):
    rank: int
    item_id: str
    title: str | None = None
    score: float
    source: str


class UserList(BaseModel):
    date: datetime.date
    user_id: str
    known: bool
    """False when the night has no list for this user, and `items` is the visitors' list."""
    model: str | None
    """None when a channel ranked."""
    model_version: int | None
    arm: str | None
    events: int
    """All of the user's events before the night."""
    history: list[PastEvent]
    """The latest positives and events of other kinds, newest first."""
    items: list[ShownItem]

    @property
    def restored(self) -> bool:
        """Whether a rollback took it from an earlier night."""
        return any(each.source == "restored" for each in self.items)


class Driver(BaseModel):
    feature: str
    """A feature, or with `*` the same one over several half-lives."""
    meaning: str
    values: dict[str, float | str | list[str] | None]
    effect: float
    """On the log-odds of the score."""


class Explanation(BaseModel):
    date: datetime.date
    user_id: str
    item_id: str
    title: str | None
    status: Literal[
        "listed",
        "unknown_item",
        "not_in_catalogue",
        "filtered",
        "not_yet_available",
        "withdrawn",
        "inactive",
        "blocked",
        "seen",
        "not_recalled",
        "max_per",
        "below_cut",
        "changed",
    ]
    reason: str
    notes: list[str] = []
    rank: int | None = None
    score: float | None = None
    """The model's, whether or not the item is listed. None if no model ranked, or a rule excludes the item."""
    typical_score: float | None = None
    """Of a random user and item. The effects add up to the gap between the two scores' log-odds."""
    drivers: list[Driver] = []
    """Strongest first."""
