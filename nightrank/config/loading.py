"""Reading a config, and explaining what is wrong with one."""

import os
import re
import typing
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from nightrank.config.document import read_document, with_lines
from nightrank.config.schema import Config
from nightrank.errors import ConfigError, DataError, did_you_mean

ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str]

SCHEMA_FILE = Path(__file__).with_name("nightrank.schema.json")
"""The settings as a JSON Schema, for editors."""

_Settings = TypeVar("_Settings", bound=BaseModel)
_MOST_FAULTS = 20


def load_config(source: ConfigLike) -> Config:
    """From a YAML file, or from a mapping whose paths are relative to the working directory."""
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return _build(source, Path.cwd())
    path = Path(source)
    settings = read_document(path)
    if not isinstance(settings, dict):
        raise ConfigError(f"{path} must hold settings, starting with `events:`.")
    with located(path):
        return _build(settings, path.absolute().parent.resolve())


def default_config(**settings: object) -> Config:
    """For work that has no config and reads no events: a flat table, or a first look at files."""
    return load_config({"events": dict.fromkeys(("path", "user", "item", "time"), ""), **settings})


@contextmanager
def located(source: ConfigLike) -> Iterator[None]:
    """Add the config's line to an error from any layer. Such a message begins with its key, as in `events.time: …`."""
    try:
        yield
    except (ConfigError, DataError) as error:
        # In a fault of the data, a lone word such as `events:` names the table and no setting.
        about_a_setting = isinstance(error, ConfigError) or re.match(r"\w+\.\w+: ", str(error))
        if about_a_setting and not isinstance(source, Config | Mapping):
            error.args = (with_lines(Path(source), str(error)),)
        raise


def _build(settings: Mapping[str, Any], root: Path) -> Config:
    folder_name = re.sub(r"[^\w .-]", "_", root.name).strip(" .-")[:200] or "nightrank"
    return parse_settings(Config, {"name": folder_name, **settings, "root": root})


def parse_settings(schema: type[_Settings], settings: Mapping[str, Any], place: str = "") -> _Settings:
    """Validate `settings`, which stand at `place` in the config."""
    try:
        return schema.model_validate(settings)
    except ValidationError as error:
        complaints: dict[str, list[str]] = {}
        for fault in error.errors()[:_MOST_FAULTS]:
            parts = _key_of(fault, settings)
            key = ".".join(str(part) for part in (place, *parts) if part != "")
            complaints.setdefault(key, []).append(_complaint(schema, fault, parts))
        lines = (f"{key}: {_either(each)}" if key else _either(each) for key, each in complaints.items())
        raise ConfigError("\n".join(lines)) from None


def _key_of(fault: Mapping[str, Any], value: Any) -> list[Any]:
    """pydantic's location, without the names that it gives to the branches of a union."""
    parts = []
    for part in fault["loc"]:
        if (isinstance(value, Mapping) and part in value) or (isinstance(value, list) and isinstance(part, int)):
            parts.append(part)
            value = value[part]
    return [*parts, fault["loc"][-1]] if fault["type"] == "missing" else parts


def _complaint(schema: type[BaseModel], fault: Mapping[str, Any], parts: Sequence[Any]) -> str:
    if fault["type"] == "extra_forbidden":
        *parents, wrong = (part for part in parts if isinstance(part, str))
        every = _keys(schema)
        under = "".join(f"{parent}." for parent in parents)
        beside = [key[len(under) :] for key in every if key.startswith(under) and "." not in key[len(under) :]]
        elsewhere = [key for key in every if key.endswith(f".{wrong}") or key == wrong]
        advice = f' Did you mean "{elsewhere[0]}"?' if len(elsewhere) == 1 else did_you_mean(wrong, beside)
        return f"no such setting.{advice or ' There are: ' + ', '.join(beside) + '.'}"
    if fault["type"] == "missing":
        return "this setting is required."
    if fault["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", fault["ctx"]["expected"])
        return f"{fault['msg']}.{did_you_mean(str(fault['input']), choices)}"
    if fault["type"] == "model_type":
        return "Input should be a section of settings, each as `key: value`"
    return str(fault["msg"]).removeprefix("Value error, ")


def _either(complaints: list[str]) -> str:
    first, *others = dict.fromkeys(complaints)
    return ", or ".join([first, *(each.removeprefix("Input should be ") for each in others)])


def _keys(annotation: Any) -> list[str]:
    """Every dotted key below a type."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for each in typing.get_args(annotation) for key in _keys(each)]
    fields = {
        field.alias or name: field.annotation for name, field in annotation.model_fields.items() if name != "root"
    }
    return [*fields, *(f"{name}.{key}" for name, kind in fields.items() for key in _keys(kind))]
