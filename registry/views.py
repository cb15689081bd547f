"""Saved views of the experiment. Without them MLflow's UI opens at its GenAI pages, and lists runs with no figures."""

import json
from typing import Any

from nightrank.registry.entries import now
from nightrank.registry.store import Registry

_FIGURES = ("ne", "auc", "calibration")
_COLUMNS = [f"metrics.`{name}`" for name in _FIGURES]


def _view(runs: str, columns: list[str], curves: list[str], bars: list[str]) -> dict[str, Any]:
    kinds = [("LINE", metric) for metric in curves] + [("BAR", metric) for metric in bars]
    shared = {"metricSectionId": "figures", "runsCountToCompare": 10, "isGenerated": False, "deleted": False}
    # Trees count hundreds of rounds where others count a few epochs.
    axes = {"xAxisKey": "step", "xAxisScaleType": "log", "scaleType": "linear", "lineSmoothness": 0}
    return {
        "searchFilter": runs,
        # Under any other order than by start time, candidates are not folded into their nights.
        "orderByKey": "tags.`date`",
        "orderByAsc": False,
        "selectedColumns": columns,
        "columnOrder": ["attributes.`Run Name`", *columns],
        "compareRunSections": [{"uuid": "figures", "name": "Held out", "display": True, "isReordered": True}],
        "isAccordionReordered": True,
        "compareRunCharts": [{"uuid": name, "type": kind, "metricKey": name, **shared, **axes} for kind, name in kinds],
    }


_VIEWS = {
    "nights": _view(
        "tags.kind = 'night'",
        ["tags.`champion`", *_COLUMNS, "attributes.`Description`"],
        [],
        [*_FIGURES, "lists_ndcg_at_10", "trending_ndcg_at_10"],
    ),
    "candidates": _view(
        "tags.gates LIKE '%'",
        ["tags.`champion`", *_COLUMNS, "tags.`gates`"],
        ["valid_ne"],
        [*_FIGURES],
    ),
}


def save_views(registry: Registry) -> None:
    """Those that are missing, so a view that someone has edited stays theirs."""
    tags = {"mlflow.experimentKind": "custom_model_development"}
    for name, state in _VIEWS.items():
        saved = {"name": name.title(), "createdAt": now(), "state": json.dumps(state)}
        tags[f"mlflow.sharedViewState.{name}"] = json.dumps(saved)
    for key in tags.keys() - registry.client.get_experiment(registry.experiment_id).tags.keys():
        registry.client.set_experiment_tag(registry.experiment_id, key, tags[key])


def view_links(server: str, registry: Registry) -> dict[str, str]:
    runs = f"{server}/#/experiments/{registry.experiment_id}/runs?workflowType=machine_learning"
    return {name: f"{runs}&viewStateShareKey={name}" for name in _VIEWS}
