"""Everything that one night may know, coded as integers and aggregated by day. It holds no connection."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse

from nightrank.arrays import Ints
from nightrank.config import Config
from nightrank.feature_store.aggregates import Aggregate
from nightrank.feature_store.catalogue import Catalogue, rule_columns
from nightrank.feature_store.coded_log import CODED, create_log, create_pairs
from nightrank.feature_store.contexts import Context, code_contexts, count_context
from nightrank.feature_store.counters import Counter
from nightrank.feature_store.database import Database
from nightrank.feature_store.entities import Entities, load_entities
from nightrank.feature_store.impressions import ImpressionLog
from nightrank.feature_store.inputs import Inputs
from nightrank.feature_store.kinds import Activity, load_activity
from nightrank.feature_store.stages import stages_then
from nightrank.feature_store.streams import OUTCOMES
from nightrank.feature_store.table_history import with_history
from nightrank.feature_store.timeline import Timeline


@dataclass(frozen=True)
class History:
    config: Config
    day: int
    """The night's date: every event is from before it."""
    users: Entities
    items: Entities
    catalogue: Catalogue
    contexts: list[Context]
    timeline: Timeline
    """The rows with labels, each on the day when its label settled."""
    activity: Activity
    take_stages: dict[str, Ints]
    """For each of the positives, its item's stage at the time."""
    by_user: Counter
    by_item: Counter
    aggregates: list[Aggregate]
    blocked: scipy.sparse.csr_array
    impressions: ImpressionLog
    fingerprint: str

    @property
    def takes(self) -> Timeline:
        return self.activity.takes


def load_history(inputs: Inputs, collapsed: Collection[int], as_recorded: bool = False) -> History:
    """Of the `collapsed` days, only who took what is kept. `as_recorded` ignores later edits of the side tables."""
    db, config, day = inputs.db, inputs.config, inputs.day
    logs = [store for store in inputs.stores if store.stream.name != OUTCOMES]
    receipts = [file.receipt for store in logs for file, tally in store.tallies(day) if tally.kept]
    user_table, item_table = (
        with_history(db, config, table, day, as_recorded) if table else None
        for table in (inputs.tables.users, inputs.tables.items)
    )
    users = load_entities(db, "user", user_table, all(r.integer_users for r in receipts), {})
    rules = rule_columns(db, config, item_table)
    items = load_entities(db, "item", item_table, all(r.integer_items for r in receipts), rules)
    contexts = code_contexts(db, config)
    create_log(db, contexts, collapsed)
    create_pairs(db, config.labelled)

    timeline = Timeline.read(db, "pairs", len(users))
    activity = load_activity(db, config, timeline, len(users))
    rates = {"shown": "sum(shown)", "taken": "sum(taken)", "expected": "sum(expected) / 1e6"}
    measures = rates if config.labelled else {"taken": "sum(taken)", "repeats": "sum(repeat)"}
    by_item = Counter.aggregate(db, "pairs", "item", {**measures, "late": "sum(taken * lateness) / 1e6"})
    history = History(
        config=config,
        day=day,
        users=users,
        items=items,
        catalogue=Catalogue.load(db, config, items),
        contexts=[count_context(db, *numbered) for numbered in enumerate(contexts)],
        timeline=timeline,
        activity=activity,
        take_stages=stages_then(by_item, items.first_day, activity.takes.items, activity.takes.days),
        by_user=Counter.aggregate(db, "pairs", "user", {**measures, "visits": "1"}),
        by_item=by_item,
        aggregates=[Aggregate.load(db, feature) for feature in config.features if feature.by],
        blocked=_read_blocked(db, users, items),
        impressions=ImpressionLog.write(db, config, len(contexts)),
        fingerprint=_fingerprint([timeline, activity.signals], users, items),
    )
    db.execute("DROP TABLE log; DROP TABLE pairs; DROP TABLE IF EXISTS activity")
    return history


def _read_blocked(db: Database, users: Entities, items: Entities) -> scipy.sparse.csr_array:
    query = f"SELECT DISTINCT user_codes.code AS row, item_codes.code AS place FROM blocked {CODED}"
    rows, columns = db.execute(query).fetchnumpy().values()
    shape = (users.unknown + 1, items.unknown + 1)
    return scipy.sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _fingerprint(timelines: list[Timeline], users: Entities, items: Entities) -> str:
    digest = hashlib.sha256()
    for column in (column for timeline in timelines for column in vars(timeline).values()):
        digest.update(np.ascontiguousarray(column).data)
    for entities in (users, items):
        for column in (entities.ids, *entities.versions.values()):
            digest.update(pa.record_batch([column], ["column"]).serialize())
    return digest.hexdigest()[:16]
