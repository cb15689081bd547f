"""The text of the Data Docs, from Great Expectations' renderers.

Its own pages load scripts from public hosts and print values unescaped, so the reports package lays the text out.
"""

from string import Template
from typing import Any

from great_expectations.render.renderer.content_block.validation_results_table_content_block import (
    ValidationResultsTableContentBlockRenderer,
)


def in_words(result: Any) -> tuple[str, str]:
    """What was expected, and what was observed."""
    table: Any = ValidationResultsTableContentBlockRenderer.render([result], include_column_name=True)
    _status, expected, observed, *_ = table.to_json_dict()["table"][0]
    return _text(expected), _text(observed)


def _text(block: Any) -> str:
    """Tables of values and tracebacks are left out."""
    if isinstance(block, list):
        return " ".join(filter(None, map(_text, block)))
    if not isinstance(block, dict):
        return str(block)
    sentence = block.get("string_template", {})
    params = {
        name: f"{value:.12g}" if isinstance(value, float) else value
        for name, value in sentence.get("params", {}).items()
    }
    return Template(" ".join(sentence.get("template", "").split())).safe_substitute(params)
