"""Types that the sections of a study file are made of."""

import os
from collections.abc import Callable, Iterable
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

from deltaml import models
from deltaml.levels.calculation import AS_GIVEN
from deltaml.levels.calculators.builtin import BUILT_IN
from deltaml.levels.calculators.registry import calculator_type, method_names


def nearest(word: object, choices: Iterable[str]) -> str:
    """A remedy for a wrong word: the nearest right one, or all of them."""
    choices = list(choices)
    close = get_close_matches(str(word).lower(), choices, n=1, cutoff=0.5)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(choices) or 'nothing is defined'}"


def one_of(
    choices: Iterable[str], installed: Callable[[], list[str]] | None = None, /, **aliases: str
) -> BeforeValidator:
    """Accept the choices, in any letter case. `installed` gives them with those that other packages add."""

    def choose(value: Any) -> str:
        spelling = str(value).strip().lower()
        spellings = {choice.lower(): choice for choice in choices} | aliases
        if spelling in spellings:
            return spellings[spelling]
        everything = installed() if installed else choices
        if spelling not in everything:
            raise ValueError(f"`{value}` is not known. {nearest(value, everything)}")
        return spelling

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


def _geometries(methods: Iterable[str]) -> list[str]:
    return [AS_GIVEN, *(method for method in methods if "relax" in calculator_type(method).tasks)]


Distinct = AfterValidator(lambda values: tuple(dict.fromkeys(values)))
Located = Annotated[Path, AfterValidator(_located)]
Unit = Annotated[
    Literal["kcal/mol", "kJ/mol", "eV", "hartree"],
    one_of(("kcal/mol", "kJ/mol", "eV", "hartree"), ha="hartree", eh="hartree", au="hartree"),
]
Geometry = Annotated[str, one_of(_geometries(BUILT_IN), lambda: _geometries(method_names()))]
ModelName = Annotated[str, one_of(models.BUILT_IN, models.model_names)]
