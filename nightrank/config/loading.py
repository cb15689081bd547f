"""Reading a config, and explaining what is wrong with one."""

import os
import re
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from nightrank.config.schema import Config
from nightrank.errors import ConfigError, did_you_mean

ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str]

_Settings = TypeVar("_Settings", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice, where plain YAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is set twice', problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_config(source: ConfigLike) -> Config:
    """From a YAML file, or from a mapping whose paths are relative to the working directory."""
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return _build(source, Path.cwd())
    path = Path(source)
    try:
        with path.open("rb") as stream:
            settings = yaml.load(stream, _Loader)
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}. Name one with -c.") from error
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(settings, dict):
        raise ConfigError(f"{path} must hold settings, starting with `events:`.")
    return _build(settings, path.absolute().parent.resolve())


def _build(settings: Mapping[str, Any], root: Path) -> Config:
    folder_name = re.sub(r"[^\w .-]", "_", root.name).strip(" .-") or "nightrank"
    return parse_settings(Config, {"name": folder_name, **settings, "root": root})


def parse_settings(schema: type[_Settings], settings: Mapping[str, Any], place: str = "") -> _Settings:
    """Validate `settings`, which stand at `place` in the config."""
    try:
        return schema.model_validate(settings)
    except ValidationError as error:
        raise ConfigError("\n".join(_explain(schema, fault, place) for fault in error.errors())) from None


def _explain(schema: type[BaseModel], fault: Mapping[str, Any], place: str) -> str:
    key = ".".join(str(part) for part in (place, *fault["loc"]) if part != "")
    if fault["type"] == "extra_forbidden":
        *parents, wrong = fault["loc"]
        return f"{key}: no such setting.{did_you_mean(str(wrong), _settings_under(schema, parents))}"
    if fault["type"] == "missing":
        return f"{key}: this setting is required."
    message = str(fault["msg"]).removeprefix("Value error, ")
    return f"{key}: {message}" if key else message


def _settings_under(schema: type[BaseModel], parents: list[str]) -> list[str]:
    for parent in parents:
        annotation = schema.model_fields[parent].annotation
        schema = typing.cast(type[BaseModel], (*typing.get_args(annotation), annotation)[0])
    return list(schema.model_fields)
