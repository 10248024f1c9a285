"""Reading a study file, with every problem listed at once."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any
from unicodedata import normalize

import yaml
from pydantic import ValidationError

from deltaml import shipped
from deltaml.errors import Refusal
from deltaml.molecules.datasets import DATASETS
from deltaml.sheets.text import decode
from deltaml.study.differences import unlearnable
from deltaml.study.explore import Explore, Search, unanswerable
from deltaml.study.fields import Section, nearest
from deltaml.study.level import Source
from deltaml.study.recipe import PAIRING
from deltaml.study.schema import Goal, Molecules, Reactions, Screen, Study, Validation
from deltaml.study.surfaces import surface_problems

INLINE = Path("<config>")
"""In place of a file, for a study whose keys are all given as overrides."""

_SECTIONS: dict[tuple[str, int], type[Section]] = {
    ("molecules", 2): Molecules,
    ("reactions", 2): Reactions,
    ("validation", 2): Validation,
    ("goal", 2): Goal,
    ("screen", 2): Screen,
    ("explore", 2): Explore,
    ("search", 3): Search,
}
_MAX_VALUES = 10_000
# Text pasted from a web page has no-break spaces where YAML needs plain ones. Between words, as in a path, they stay.
_SPACING = re.compile(r"(?<!\w)\xa0|\xa0(?!\w)")


class _Loader(yaml.SafeLoader):
    """Scalars stay text, for the schema to convert: `000010` keeps its zeros, and `no` is not false."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Refuse what no study needs and later steps cannot take: tags, odd escapes, and aliases that multiply."""
        event = self.peek_event()
        node: Any = super().compose_node(parent, index)
        # A child without a size is still being read: it is an alias to a node that contains it.
        node.size = 1 + sum(getattr(child, "size", _MAX_VALUES) for child in _children(node))
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            problem = "a value starts with `!`. Put it in quotes"
        elif node.id == "scalar" and re.search("[\0\ud800-\udfff]", node.value):
            problem = "a backslash escape gives no character. Use single quotes"
        elif node.size > _MAX_VALUES:
            problem = f"more than {_MAX_VALUES:,} values"
        else:
            return node
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in names[:place]:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _children(node: Any) -> list[Any]:
    if node.id == "scalar":
        return []
    if node.id == "mapping":
        return list(chain.from_iterable(node.value))
    return node.value


for _tag, _pattern in {"null": "|~|null", "merge": "<<", "int": r"[1-9]\d{0,17}"}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^(?:{_pattern})$"), None)


def load_study(path: Path, overrides: Mapping[str, Any] | None = None, *, to_run: bool = True) -> Study:
    """Read and validate a study, or the shipped one that `path` names, as if it stood there.

    `overrides` are merged into its keys. Only a study `to_run` needs targets.
    """
    raw = {} if path == INLINE else _read(path)
    _merge(raw, overrides or {})
    raw["name"] = _study_name(raw.get("name"), path)
    folder = Path(os.path.abspath(path)).parent  # noqa: PTH100 (a linked study keeps its own folder)
    if isinstance(raw.get("cache"), str):
        raw["cache"] = folder / os.path.expanduser(raw["cache"])  # noqa: PTH111 (Path's raises for `~unknown`)
    problems = []
    if to_run and not raw.get("targets") and raw.get("explore") is None:
        problems.append("targets: name at least one level to predict")
    try:
        study = Study.model_validate(raw, context={"folder": folder, "levels": _level_names(raw)})
        problems += list(unlearnable(study)) or _without_surface(study) or [*_unpaired(study), *unanswerable(study)]
    except ValidationError as error:
        problems += _described(error)
    if problems:
        noun = "problem" if len(problems) == 1 else "problems"
        raise Refusal("\n  ".join([f"{path} has {len(problems)} {noun}:", *problems]))
    return study


def _merge(raw: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """An override replaces a value, but a mapping is merged into a mapping."""
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(raw.get(key), dict):
            raw[key] = raw[key] | value
        else:
            raw[key] = value


def _study_name(given: Any, path: Path) -> Any:
    """The given name, or else one from the file's. What is not text is left for the schema to judge."""
    if given is None:
        return re.sub(r"\W+", "-", normalize("NFC", path.stem)).strip("-") or "study"
    if isinstance(given, str):
        return normalize("NFC", given)  # macOS writes an accent apart from its letter
    return given


def _read(path: Path) -> dict[str, Any]:
    try:
        raw = yaml.load(_SPACING.sub(" ", decode(shipped.study_file(path).read_bytes())), _Loader)
    except OSError as error:
        remedy = "" if path.suffix else f". It is no shipped study either. {nearest(path, shipped.studies())}"
        raise Refusal(f"{path}: {error.strerror}{remedy}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        remedy = ". Use spaces in place of tabs" if "'\\t'" in str(error.problem) else ""
        raise Refusal(f"{path}, line {line}: not valid YAML: {error.problem}{remedy}") from None
    except yaml.YAMLError, ValueError, RecursionError:
        raise Refusal(f"{path}, line 1: not YAML text. Save it as UTF-8") from None
    if not isinstance(raw, dict):
        raise Refusal(f"{path}, line 1: a study is a YAML mapping with keys such as `molecules` and `levels`")
    return raw


def _level_names(raw: dict[str, Any]) -> list[str]:
    names = [str(name) for name in raw["levels"]] if isinstance(raw.get("levels"), dict) else []
    with suppress(KeyError, TypeError):
        names += DATASETS[str(raw["molecules"]["dataset"]).lower()].levels
    return names


def _described(error: ValidationError) -> Iterator[str]:
    """Each problem as its dotted path and its cause."""
    for problem in error.errors():
        if _is_redundant(problem):
            continue
        location = [str(step) for step in problem["loc"]]
        steps = [step for step in location if "[" not in step]  # pydantic adds the names of a union's members
        if problem["type"] == "extra_forbidden":
            if "[" in location[-1]:  # the user's own key
                steps.append(location[-1])
            message = f"unknown key. {nearest(steps[-1], _section_holding(steps).model_fields)}"
        elif problem["type"] == "missing":
            message = "this key is required"
        else:
            message = problem["msg"].removeprefix("Value error, ")
        yield f"{'.'.join(steps)}: {message}"


def _is_redundant(problem: Mapping[str, Any]) -> bool:
    """Whether the other member of a union, or the failed items of a list, say more."""
    in_union_member = str(problem["loc"][-1:]).startswith(("('int'", '("literal['))
    lost_its_items = problem["type"] == "too_short" and bool(problem["input"])
    return in_union_member or lost_its_items


def _section_holding(steps: list[str]) -> type[Section]:
    """The section in which the last of these keys stands."""
    if len(steps) == 1:
        return Study
    name = "search" if steps[:-1] == ["explore", "search"] else steps[0]
    return _SECTIONS.get((name, len(steps)), Source)


def _without_surface(study: Study) -> list[str]:
    recipes = [study.recipe(target, (), model) for target in study.targets for model in study.models]
    problems = list(dict.fromkeys(problem for recipe in recipes for problem in surface_problems(recipe)))
    for name in study.targets:
        if (study.explore or study.screen) and not study.declared[name].has_values:
            problems.append(f"levels.{name}: `explore` and `screen` work on energies, so give a `column` too")
    return problems


def _unpaired(study: Study) -> Iterator[str]:
    priced = dict.fromkeys(name for recipe in study.recipes for name in recipe.levels)
    if study.goal.costs and (unpriced := [name for name in priced if name not in study.goal.costs]):
        yield f"goal.costs: give a cost for `{'`, `'.join(unpriced)}` too"
    for target in study.targets:
        if all(recipe.target != target for recipe in study.recipes):
            yield f"targets: no baseline can be compared with `{target}`: {PAIRING}"
    if not study.targets:
        return
    for model in study.models:
        if study.recipes and all(recipe.model != model for recipe in study.recipes):
            yield f"models: `{model}` can take no target with any of the baselines: {PAIRING}"
    for names in study.baselines:
        if not set(names) & set(study.targets) and all(recipe.baselines != names for recipe in study.recipes):
            yield f"baselines: `{'+'.join(names)}` can be compared with no target: {PAIRING}"
