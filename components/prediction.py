"""Scoring the rows of a user's file with one night's model and features."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import expit

from nightrank.arrays import blocks
from nightrank.components.feature_rows import to_table
from nightrank.components.model import Model
from nightrank.components.recall.recall import Recall
from nightrank.errors import DataError
from nightrank.feature_store.database import Database
from nightrank.feature_store.requests import read_requests
from nightrank.feature_store.snapshot import context_codes
from nightrank.threads import in_threads

_ROWS_AT_A_TIME = 200_000


def score_file(db: Database, path: Path, model: Model, recall: Recall, features: bool) -> pa.Table:
    """The file's rows in order, plus `score`. A context that the file lacks is the one ranking assumes."""
    history = recall.snapshot.history
    requests = read_requests(db, history.config, path)
    if "score" in requests.rows.column_names:
        raise DataError(f'{path.name} already has a column "score". Rename it.')
    users, items = history.users.codes_of(requests.users), history.items.codes_of(requests.items)
    contexts = np.empty((len(users), len(history.contexts)), np.int32)
    if len(requests.contexts) < len(history.contexts):
        distinct, owners = np.unique(users, return_inverse=True)
        contexts = recall.snapshot.usual_contexts(distinct)[owners]
    for context, column in zip(history.contexts, contexts.T, strict=True):
        if context.name in requests.contexts:
            column[:] = context_codes(context, requests.contexts[context.name])

    def score(block: slice) -> pa.Table:
        examples = recall.examples(users[block], items[block], np.zeros(len(users[block]), np.uint8), contexts[block])
        scores = pa.array(expit(model.logits(examples).astype(np.float64)))
        return to_table(examples).append_column("score", scores) if features else pa.table({"score": scores})

    added = pa.concat_tables(in_threads(score, blocks(len(users), _ROWS_AT_A_TIME), history.config.threads))
    scored = requests.rows
    for name in added.column_names:
        if name not in scored.column_names:
            scored = scored.append_column(name, added[name])
    return scored
