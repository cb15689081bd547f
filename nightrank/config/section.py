"""What all parts of the config share."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _without_secrets(place: str) -> str:
    scheme, _, rest = place.partition("://")
    if rest and ("@" in rest.partition("/")[0] or (scheme.startswith("http") and "?" in rest)):
        raise ValueError("the config is copied to MLflow, so give credentials in the environment, not in a URL")
    return place


Name = Annotated[str, Field(pattern=r"^\w[\w .-]*$", max_length=200)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Names = Annotated[
    list[str],
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=str | list[str | int]
    ),
]
Place = Annotated[str, AfterValidator(_without_secrets)]
"""A path relative to the config, or a URL that fsspec opens."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True)
