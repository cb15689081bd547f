"""Several kinds of event: each kind's counters, what recall may use, and what counts as seen."""

from dataclasses import dataclass

from nightrank.config import Config
from nightrank.config.schema import POSITIVE
from nightrank.errors import DataError, did_you_mean
from nightrank.feature_store.coded_log import CODED, day_of
from nightrank.feature_store.counters import Counter
from nightrank.feature_store.database import Database, literal
from nightrank.feature_store.timeline import Timeline

MAX_KINDS = 16


@dataclass(frozen=True)
class Kind:
    timeline: Timeline
    by_user: Counter
    by_item: Counter


@dataclass(frozen=True)
class Activity:
    takes: Timeline
    """The label's positives, each on the day when it became known."""
    signals: Timeline
    """Those, and the events of every kind: what the recall channels learn from."""
    seen: Timeline | None
    """What `ranking.exclude_seen` removes from a user's list."""
    takes_return: bool
    """Whether an item among a user's takes can be listed for them again."""
    repeats: bool
    """Whether an item among a user's signals can still be listed for them."""
    kinds: dict[str, Kind]


def load_activity(db: Database, config: Config, timeline: Timeline, users: int) -> Activity:
    excluded = config.ranking.exclude_seen
    if not (config.outcomes or config.events.kind or config.sources):
        takes = timeline.positives()
        return Activity(takes, takes, takes if excluded else None, not excluded, not excluded, {})

    db.execute(f"""
        CREATE OR REPLACE TABLE activity AS
        SELECT user, item, taken_day AS day, time, {literal(POSITIVE)} AS kind FROM log WHERE taken_day NOT NULL
        UNION ALL
        SELECT user_codes.code, item_codes.code, {day_of("day")}, epoch_us(time), kind FROM signals {CODED}
    """)
    found = [kind for (kind,) in db.execute("SELECT DISTINCT kind FROM signals ORDER BY kind").fetchall()]
    if len(found) > MAX_KINDS:
        raise DataError(f"events.kind has {len(found):,} values, and the limit is {MAX_KINDS}.")
    known = [POSITIVE, *found, *(source.kind for source in config.sources)]
    excluded = excluded if isinstance(excluded, list) else [POSITIVE] * excluded
    for kind in (kind for kind in excluded if kind not in known):
        raise DataError(f'ranking.exclude_seen: no event is of kind "{kind}".{did_you_mean(kind, known)}')

    def daily(kinds: list[str]) -> str:
        return f"""(
            SELECT user, item, day, max(time) AS time, 1 AS shown, 1 AS taken, 1000000 AS expected
            FROM activity WHERE kind IN ({", ".join(map(literal, kinds))}) GROUP BY user, item, day)"""

    def kind_of(name: str) -> Kind:
        counters = (Counter.aggregate(db, daily([name]), key, {"events": "count(*)"}) for key in ("user", "item"))
        return Kind(Timeline.read(db, daily([name]), users), *counters)

    takes, label = Timeline.read(db, daily([POSITIVE]), users), config.events.label
    takes_return = POSITIVE not in excluded and not (isinstance(label, list) and set(label) <= set(excluded))
    others = [kind for kind in found if [kind] != label]
    # Rows of an impression log are no sign of interest, whatever their kind.
    signs = [source.kind for source in config.sources] if config.labelled else others
    return Activity(
        takes=takes,
        signals=Timeline.read(db, daily([POSITIVE, *signs]), users) if signs else takes,
        seen=Timeline.read(db, daily(excluded), users) if excluded else None,
        takes_return=takes_return,
        repeats=takes_return or bool(set(signs) - set(excluded)),
        kinds={name: kind_of(name) for name in others},
    )
