"""The events as integers, and their daily aggregates by user and item."""

from collections.abc import Collection

from nightrank.feature_store.contexts import MAX_GROUPS, ContextValues
from nightrank.feature_store.database import Database
from nightrank.feature_store.streams import stored_name

LATE_HALF_LIFE_HOURS = 12
"""Within each day, an item's `late` positives lose half their weight in this time."""

CODED = "JOIN user_codes ON user_codes.id = user JOIN item_codes ON item_codes.id = item"


def day_of(time: str) -> str:
    return f"({time}::DATE - DATE '1970-01-01')::INTEGER"


def create_log(db: Database, contexts: list[ContextValues], collapsed: Collection[int]) -> None:
    """The table `log`. A row's `expected` label, in millionths, is the rate of the rows that settled
    on the same day in the same contexts and position, so that placement is not mistaken for quality."""
    selected, joined, groups = "", "", ["settled_day"]
    for at, context in enumerate(contexts):
        selected += f", coalesce(values{at}.code, {len(context.values)}) AS context{at}"
        joined += f" LEFT JOIN values{at} ON values{at}.value = {stored_name(context.name)}"
        groups += [f"context{at}"] if context.is_position or len(context.values) <= MAX_GROUPS else []
    group = ", ".join(groups)
    db.execute(
        f"""
        CREATE OR REPLACE TABLE log AS
        WITH coded AS MATERIALIZED (
            SELECT
                user_codes.code AS user,
                item_codes.code AS item,
                {day_of("day")} AS day,
                epoch_us(time) AS time,
                epoch_us(settles) AS settles,
                {day_of("settles")} AS settled_day,
                {day_of("taken")} AS taken_day,
                CASE WHEN label IN ('1', '0', '-1') THEN (label = '1')::TINYINT END AS label
                {selected}
            FROM events {CODED} {joined}
        ),
        rates AS (
            SELECT
                {group},
                sum(sum(label)) OVER daily / sum(count(*)) OVER daily AS day_rate,
                (1e6 * (sum(label) + 20 * day_rate) / (count(*) + 20))::INTEGER AS expected
            FROM coded WHERE label NOT NULL
            GROUP BY {group}
            WINDOW daily AS (PARTITION BY settled_day)
        )
        SELECT coded.*, expected, NOT list_contains(?::INTEGER[], day) AS trusted
        FROM coded LEFT JOIN rates USING ({group})
        """,
        [list(collapsed)],
    )


def create_pairs(db: Database, labelled: bool) -> None:
    """The table `pairs`: a row for each user, item and day on which labels settled.

    Without labels, several rows for one pair on one day are one positive. Of a collapsed day only
    the positives are left, as neither better nor worse than expected.
    """
    counts = (
        "shown::INTEGER AS shown, taken::INTEGER AS taken, expected::BIGINT AS expected"
        if labelled
        else """1 AS shown, 1 AS taken, 1000000 AS expected,
            (day > min(day) OVER (PARTITION BY user, item))::INTEGER AS repeat"""
    )
    db.execute(f"""
        CREATE OR REPLACE TABLE pairs AS
        WITH day_ends AS (
            SELECT day, epoch_us((DATE '1970-01-02' + day)::TIMESTAMPTZ) AS day_end
            FROM (SELECT DISTINCT settled_day AS day FROM log)
        ),
        daily AS (
            SELECT
                user, item, settled_day AS day,
                count(*) AS shown,
                count(nullif(label, 0)) AS taken,
                sum(if(trusted, expected, 1000000)) AS expected,
                max(time) AS last_shown,
                max(if(label = 1, time, NULL)) AS last_taken
            FROM log WHERE label = 1 OR (trusted AND label = 0)
            GROUP BY user, item, settled_day
        )
        SELECT
            user, item, day, {counts},
            coalesce(last_taken, last_shown) AS time,
            coalesce(1e6 * pow(0.5, (day_end - last_taken) / {LATE_HALF_LIFE_HOURS * 3600e6}), 0)::INTEGER AS lateness
        FROM daily JOIN day_ends USING (day)
    """)
