"""Types that the sections of a study file are made of."""

import os
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    ValidationInfo,
    model_validator,
)
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

from deltaml.levels.calculators import METHODS


def nearest(word: object, choices: Iterable[str]) -> str:
    """A remedy for a wrong word: the nearest right one, or all of them."""
    choices = list(choices)
    close = get_close_matches(str(word).lower(), choices, n=1, cutoff=0.5)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(choices) or 'nothing is defined'}"


def one_of(choices: Iterable[str], **aliases: str) -> BeforeValidator:
    """Accept the choices, in any letter case."""

    def choose(value: Any) -> str:
        spellings = {choice.lower(): choice for choice in choices} | aliases
        if str(value).strip().lower() not in spellings:
            raise ValueError(f"`{value}` is not known. {nearest(value, choices)}")
        return spellings[str(value).strip().lower()]

    return BeforeValidator(choose, json_schema_input_type=Literal[(*choices, *aliases)])


class Section(BaseModel):
    """A mapping with fixed keys. A key left empty takes its default."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, data: Any) -> Any:
        if isinstance(data, cls):
            return data
        if not isinstance(data, dict):
            raise PydanticCustomError("mapping", f"expected keys such as {', '.join(list(cls.model_fields)[:3])}")
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


def _located(path: Path, info: ValidationInfo) -> Path:
    if not info.context:
        return path
    path = info.context["folder"] / os.path.expanduser(path)  # noqa: PTH111 (Path's raises for `~unknown`)
    if not os.path.exists(path) and not any(mark in str(path) for mark in "*?["):  # noqa: PTH110 (and for a long name)
        raise ValueError(f"{path} does not exist (paths are relative to the study file)")
    return path


class Listed:
    """Marks a tuple whose brackets may be left out if it has one item."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(
            lambda value: value if isinstance(value, list | tuple) else [value], handler(source)
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        listed = handler(schema)
        return {"anyOf": [listed, listed["items"]]}


Distinct = AfterValidator(lambda values: tuple(dict.fromkeys(values)))
Located = Annotated[Path, AfterValidator(_located)]
Unit = Annotated[
    Literal["kcal/mol", "kJ/mol", "eV", "hartree"],
    one_of(("kcal/mol", "kJ/mol", "eV", "hartree"), ha="hartree", eh="hartree", au="hartree"),
]
Geometry = Annotated[str, one_of(("as_given", *(name for name, program in METHODS.items() if program.fast)))]
