"""Laying the two pages out. Each is one file that loads nothing and runs no script."""

import math
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path

import jinja2

from nightrank.components.attribution import family_of
from nightrank.components.glossary import meaning_of, short
from nightrank.components.metrics.lists import CUTOFF, ListQuality
from nightrank.components.ranking.evaluation import MODEL, ListReport
from nightrank.components.ranking.output import Night
from nightrank.components.reports.charts import Axis, points
from nightrank.components.reports.features import Drift
from nightrank.components.reports.lists import SampleList, Scores, Turnover
from nightrank.components.reports.models import ModelFigures
from nightrank.components.reports.personal import personal
from nightrank.components.validation.check import Outcome
from nightrank.config import Config
from nightrank.files import remove_drafts, write_text
from nightrank.results import NightResult

REPORT, DATA_DOCS = "report.html", "data_docs.html"


@dataclass(frozen=True)
class Timing:
    step: str
    start: float
    """On the wall clock."""
    seconds: float


@dataclass(frozen=True)
class Report:
    config: Config
    result: NightResult
    night: Night
    previous: Night | None
    models: ModelFigures | None
    importance: dict[str, float]
    drifts: list[Drift]
    held_out: ListReport
    served: tuple[date, ListQuality] | None
    """An earlier night's lists, against what their users then did."""
    listable_items: int
    turnover: Turnover | None
    scores: Scores | None
    sources: dict[str, float]
    samples: list[SampleList]
    titles: dict[str, str]
    outcomes: list[Outcome]
    timings: list[Timing]


def report_page(report: Report) -> str:
    return _templates().get_template("report.html").render(vars(report))


def data_docs_page(config: Config, night: date, outcomes: list[Outcome]) -> str:
    return _templates().get_template("data_docs.html").render(config=config, date=night, outcomes=outcomes)


def write_page(config: Config, folder: date | str, name: str, page: str) -> Path:
    path = config.workspace_path / "reports" / str(folder) / name
    remove_drafts(path.parent)
    write_text(path, page)
    return path


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, lstrip_blocks=True)
    templates.globals |= {"Axis": Axis, "points": points, "personal": personal, "zip": zip}
    templates.globals |= {"CUTOFF": CUTOFF, "MODEL": MODEL, "LARGE_SHIFT": 0.3}
    templates.filters |= {"as": _formatted, "short": short, "meaning": lambda name: meaning_of(family_of(name))}
    return templates


def _formatted(value: float | None, form: str) -> str:
    return "" if value is None or not math.isfinite(value) else format(value, form)
