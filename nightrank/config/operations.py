"""The settings for running unattended."""

from typing import Annotated

from pydantic import Field

from nightrank.config.section import Count, Section


class Schedule(Section):
    cron: str = "0 3 * * *"
    """In the project's time zone. A run ranks for the date on which it is scheduled."""
    stale_after_days: Annotated[int, Field(ge=0)] = 3
    """A scheduled night fails when more whole days than this have passed with no event."""


class Retention(Section):
    """Ages count back from the newest published night. None keeps everything."""

    events_days: Count | None = None
    lists_days: Count | None = None
    features_days: Count | None = 400
    """Cached fits of the recall channels, which are made again if needed."""
    model_versions: Annotated[int, Field(ge=2)] | None = None


class Experiment(Section):
    """A stable share of users gets its lists from another arm."""

    arm: str = "trending"
    """trending, or the name of a candidate."""
    share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    name: str = "experiment"
    """Another name draws other users."""
