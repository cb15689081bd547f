"""What the Python API returns, and `--json` prints."""

import datetime
from pathlib import Path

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
    path: Path
    candidates: list[CandidateResult]
    relative_scores: bool
    """Whether the log has no true negatives."""
    ndcg: dict[str, float]
    """NDCG@10 of held-out lists, for "model" and for each channel."""
    events: dict[str, int]
    warnings: list[str]


class ValidationResult(BaseModel):
    date: datetime.date
    checks: int
    events: dict[str, int]
    warnings: list[str]
