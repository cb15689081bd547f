"""Numbers about the whole input, each with the range that it should lie in."""

from dataclasses import dataclass

from nightrank.components.validation.trends import Day
from nightrank.days import day_date
from nightrank.feature_store.inputs import Inputs
from nightrank.feature_store.side_tables import ID

_FORGIVEN_ROWS = 5
"""A few bad lines, such as a footer, do not fail even a small file, unless they are half of it."""


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    low: float | None
    high: float | None
    stops: bool
    complaint: str


def measure_figures(inputs: Inputs, days: list[Day], scheduled: bool) -> list[Figure]:
    return [*_row_figures(inputs), *_day_figures(inputs, days, scheduled), *_match_figures(inputs)]


def _row_figures(inputs: Inputs) -> list[Figure]:
    limit, counts = inputs.config.validation.max_unreadable, inputs.counts
    worst, complaint = 0.0, ""
    for store, file in ((each, file) for each in inputs.stores for file in each.files):
        tallies = [tally for tally in file.receipt.tallies if tally.day is None or tally.day < inputs.day]
        unreadable = sum(tally.unreadable for tally in tallies)
        rows = unreadable + sum(tally.kept + tally.filtered + tally.no_user for tally in tallies)
        if unreadable > min(_FORGIVEN_ROWS, (rows - 1) / 2) and rows and unreadable / rows > worst:
            worst = unreadable / rows
            complaint = (
                f"{unreadable:,} of {rows:,} rows ({worst:.1%}) in {file.name} cannot be read; "
                f"validation.max_unreadable is {limit:.1%}. The first is {file.receipt.first_fault}. "
                f"All are listed in {store.folder(file) / 'set_aside.parquet'}."
            )
    first_fault = next((store.first_fault for store in inputs.stores if store.first_fault), "")
    parked = [file.name for store in inputs.stores for file in store.parked]
    orphans = f"{counts.orphan:,} outcomes follow no impression with their key within outcomes.within."
    unused = f"the stored rows of {len(parked):,} files, such as {parked[:1]}, are not used: no path names them now."
    return [
        Figure("orphan_outcomes", counts.orphan, None, 0, False, orphans),
        Figure("unused_history", len(parked), None, 0, False, unused),
        Figure("unreadable_rows", worst, None, limit, True, complaint),
        Figure(
            "rows_set_aside",
            counts.unreadable,
            None,
            0,
            False,
            f"{counts.unreadable:,} rows cannot be read. {first_fault}",
        ),
        Figure(
            "rows_without_user",
            counts.no_user,
            None,
            0,
            False,
            f"{counts.no_user:,} of {counts.read:,} rows have no user and are left out.",
        ),
    ]


def _day_figures(inputs: Inputs, days: list[Day], scheduled: bool) -> list[Figure]:
    last = days[-1]
    [(newest,)] = inputs.db.execute("SELECT max(day) - DATE '1970-01-01' FROM heeded").fetchall()
    date, idle, limit = day_date(last.day), inputs.day - 1 - newest, inputs.config.schedule.stale_after_days
    quiet = f"there are no events after {day_date(newest)}."
    volume = f"{date} has {last.rows:,} rows, against {last.usual_rows:,.0f} on recent days."
    figures = [
        Figure("volume", last.rows / last.usual_rows, 1 / 3, 3, False, volume),
        Figure("quiet_days", idle, None, 0, False, quiet),
        Figure("stale_feed", idle * scheduled, None, limit, True, f"{quiet} schedule.stale_after_days is {limit}."),
    ]
    if not inputs.config.labelled:
        return figures
    rates = f"the label rate on {date} is {last.rate:.2%}, against {last.usual_rate:.2%} on recent days."
    stalled = f"{rates} Impressions keep coming, so the feed of clicks may have stalled."
    overall = sum(day.rate * day.rows for day in days) / sum(day.rows for day in days)
    alike = (
        "no row is positive. Check events.label." if overall < 0.5 else "every row is positive, so omit events.label."
    )
    drift = 1 if last.collapsed else (last.rate + 1 / last.rows) / (last.usual_rate + 1 / last.rows)
    return [
        *figures,
        Figure("label_collapse", last.collapsed, None, 0, True, stalled),
        Figure("label_drift", drift, 2 / 3, 1.5, False, rates),
        Figure("both_labels", overall, 1e-12, 1 - 1e-12, True, alike),
    ]


def _match_figures(inputs: Inputs) -> list[Figure]:
    """Ids spelled differently in two files would silently lose every attribute."""
    figures = []
    for table in inputs.tables.present:
        side = table.name.removesuffix("s")
        [(share, stray)] = inputs.db.execute(f"""
            SELECT avg(({ID} IS NOT NULL)::INTEGER), min(id) FILTER ({ID} IS NULL)
            FROM (SELECT DISTINCT {side} AS id FROM events) LEFT JOIN (SELECT {ID} FROM {table.name}) ON id = {ID}
        """).fetchall()
        example = f'; "{stray}" is not' if side == "item" else ""
        complaint = f"{share:.0%} of the events' {table.name} are in {table.name}.path{example}."
        figures.append(Figure(f"{table.name}_match", share, 0.5 if share else 1, None, not share, complaint))
    return figures
