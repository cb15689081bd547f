"""Making the JSON Schema of the config, with each model's own settings.

`python -m nightrank.components.config_schema` rewrites the copy that the package ships.
"""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from nightrank.components.models.catalog import IMPORT_PATH, MODELS
from nightrank.components.recall.recall import CHANNELS, PRERANK
from nightrank.config.loading import SCHEMA_FILE
from nightrank.config.schema import Config


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        """A section's defaults are given with its settings, so they are not repeated for the whole."""
        return {} if isinstance(dft, BaseModel) else super().encode_default(dft)


def config_schema() -> str:
    references, shared = models_json_schema(
        [(each, "validation") for each in (Config, *MODELS.values())], schema_generator=_Generator
    )
    definitions = shared["$defs"]
    schema, spec = definitions.pop("Config"), definitions.pop("ModelSpec")
    forms = []
    for name, model in MODELS.items():
        reference = references[model, "validation"]
        settings = definitions[reference["$ref"].rpartition("/")[2]]
        settings["properties"] = {"type": {"const": name}, "name": spec["properties"]["name"], **settings["properties"]}
        forms.append({"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": reference})
    names = {"anyOf": [{"enum": list(MODELS)}, {"type": "string", "pattern": f"^{IMPORT_PATH}$"}]}
    entry = {"type": "object", "properties": {"type": names}, "required": ["type"], "allOf": forms}
    models = schema["properties"]["models"]
    models |= {"items": {"anyOf": [names, entry]}, "default": [each["name"] for each in models["default"]]}
    channel = {"enum": [*CHANNELS, PRERANK]}
    definitions["Recall"]["properties"]["channels"]["anyOf"] = [
        channel,
        {"type": "array", "items": channel},
        {"type": "null"},
    ]
    del schema["properties"]["root"]
    schema |= {"title": "nightrank.yaml", "required": ["events"], "$defs": definitions}
    return json.dumps({"$schema": _Generator.schema_dialect, **schema}, indent=1) + "\n"


if __name__ == "__main__":
    SCHEMA_FILE.write_text(config_schema(), encoding="utf-8")
