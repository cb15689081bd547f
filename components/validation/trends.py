"""Each day's volume and label rate, against the days before it."""

from dataclasses import dataclass
from datetime import date
from statistics import median

from scipy.special import bdtr

from nightrank.config import Config
from nightrank.days import day_number
from nightrank.feature_store.database import Database

_RECENT_DAYS = 14
_CHANCE = 1e-6
_INDEPENDENT_ROWS_A_USER = 5


@dataclass(frozen=True)
class Day:
    day: int
    rows: int
    rate: float
    usual_rows: float
    usual_rate: float
    """Medians of the recent days that did not collapse; on the first day, its own figures."""
    collapsed: bool


def read_days(db: Database, config: Config) -> list[Day]:
    """Oldest first. Days with no settled labels are simply absent."""
    counted = db.execute("""
        SELECT day - DATE '1970-01-01', count(*), count(*) FILTER (label = '1'), count(DISTINCT user)
        FROM events WHERE label NOT NULL GROUP BY day ORDER BY day
    """).fetchall()
    changed = day_number(config.validation.rates_changed_on or date.min)
    days: list[Day] = []
    sound: list[Day] = []
    for day, rows, positives, users in counted:
        rate, recent = positives / rows, [each for each in sound[-_RECENT_DAYS:] if not each.day < changed <= day]
        usual_rows = median(each.rows for each in recent) if recent else rows
        usual_rate = median(each.rate for each in recent) if recent else rate
        # One user's rows rise and fall together, so a day of few users is weak evidence.
        trials = min(rows, _INDEPENDENT_ROWS_A_USER * users, sum(each.rows for each in recent))
        collapsed = (
            rate < config.validation.collapse_ratio * usual_rate
            and bdtr(int(rate * trials), trials, usual_rate) < _CHANCE
        )
        days.append(Day(day, rows, rate, usual_rows, usual_rate, bool(collapsed)))
        if not collapsed:
            sound.append(days[-1])
    return days
