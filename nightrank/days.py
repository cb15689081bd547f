"""Days are counted from 1970-01-01, in the project's time zone."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

_EPOCH = date(1970, 1, 1)


def day_number(day: date) -> int:
    return (day - _EPOCH).days


def day_date(number: int) -> date:
    return _EPOCH + timedelta(days=int(number))


def day_start(number: int, zone: str) -> int:
    """In microseconds since the epoch."""
    return int(datetime.combine(day_date(number), time(), ZoneInfo(zone)).timestamp()) * 1_000_000


def today(zone: str) -> date:
    return datetime.now(ZoneInfo(zone)).date()
