"""The keys of a study file, and what follows from them alone."""

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from deltaml.levels.calculators import METHODS, Calculation, program_of
from deltaml.levels.kinds import Kind
from deltaml.models import MODELS
from deltaml.molecules.datasets import DATASETS
from deltaml.study.explore import Explore
from deltaml.study.fields import Distinct, Geometry, Listed, Located, Section, Unit, nearest, one_of
from deltaml.study.level import Level, Source
from deltaml.units import ENERGY


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"\w([\w .,+()=-]{0,98}[\w)])?", name):
        raise ValueError(f"`{name}` cannot name a folder: use letters, digits, spaces and . , + - _")
    return name


def _level_name(name: str) -> str:
    if name.lower() in ("none", "id", "formula", "status", "charge", "multiplicity") or "+" in name or not name:
        raise ValueError(f"`{name}` cannot name a level: it is reserved, or holds a +")
    return name


def _defined(name: str, info: ValidationInfo) -> str:
    if info.context and name not in info.context["levels"]:
        raise ValueError(f"`{name}` is not under `levels`. {nearest(name, info.context['levels'])}")
    return name


def _members(baseline: Any) -> Any:
    if baseline is None or str(baseline).lower() in ("none", "['none']"):
        return []
    return baseline if isinstance(baseline, list | tuple) else str(baseline).split("+")


def _state(value: Any) -> Any:
    return {"column": value} if isinstance(value, str) and not re.fullmatch(r"[+-]?\d+", value) else value


def _grouping(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return value.lower() if value.lower() in ("graph", "formula", "geometry", "cluster") else {"column": value}


def _bytes(value: Any, info: ValidationInfo) -> Any:
    """In a study file, a bare number counts gigabytes."""
    return f"{value} GB" if info.context and re.fullmatch(r"[\d.]+", str(value)) else value


LevelName = Annotated[str, AfterValidator(_defined)]
State = Annotated[int | Source, BeforeValidator(_state, json_schema_input_type=int | str | Source)]
Grouping = Annotated[
    Literal["graph", "formula", "geometry", "cluster"] | Source,
    BeforeValidator(
        _grouping, json_schema_input_type=Literal["graph", "formula", "geometry", "cluster"] | str | Source
    ),
]
Baseline = Annotated[tuple[LevelName, ...], BeforeValidator(_members, json_schema_input_type=str | list[str]), Distinct]


class Molecules(Section):
    """Where the molecules come from."""

    path: Located | None = None
    dataset: Annotated[str, one_of(DATASETS)] | None = None
    source: Located | None = None
    first: PositiveInt | None = None
    sample: PositiveInt | None = None
    unit: Annotated[Literal["angstrom", "bohr"], one_of(("angstrom", "bohr"), å="angstrom")] | None = None
    ids: Annotated[Literal["auto", "file", "frame"], one_of(("auto", "file", "frame"))] = "auto"
    charge: State | None = None
    multiplicity: State | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.path is None) == (self.dataset is None):
            raise ValueError("give either `path` or `dataset`")
        if misplaced := sorted(self.model_fields_set & ({"unit", "ids"} if self.dataset else {"source"})):
            raise ValueError(f"`{misplaced[0]}` cannot be used with `{'dataset' if self.dataset else 'path'}`")
        return self


class Validation(Section):
    """How molecules are split into folds."""

    outer: int = Field(default=5, ge=2, le=100)
    inner: int = Field(default=5, ge=2, le=100)
    seed: int = Field(default=0, ge=0)
    group: Grouping = "graph"
    larger_than: PositiveInt | None = None
    holdout: Annotated[PositiveInt | Annotated[float, Field(gt=0, lt=1)], Field(union_mode="left_to_right")] | None = (
        None
    )
    order: Annotated[Literal["random", "selected"], one_of(("random", "selected"))] = "random"

    @property
    def folds(self) -> int:
        """The number of outer folds. A hold-out set, or testing on larger molecules, is a single split."""
        return 1 if self.larger_than or self.holdout else self.outer

    @model_validator(mode="after")
    def _one_split(self) -> Self:
        if self.larger_than and self.holdout:
            raise ValueError("give either `holdout` or `larger_than`")
        return self


class Goal(Section):
    """The `error` to reach, in the study's unit, what one value of each level `costs`, and the `molecules` wanted."""

    error: PositiveFloat | None = None
    costs: dict[LevelName, NonNegativeFloat] = Field(default={})
    molecules: PositiveInt = 10_000


class Screen(Section):
    """How many labelled molecules to `train` on, before ranking all others."""

    train: Annotated[int, Field(ge=10)] | None = None


class Pair(NamedTuple):
    """A target with one entry of `baselines`, whose `members` follow it."""

    target: str
    label: str
    kind: Kind
    members: dict[str, Level]
    features: tuple[str, ...]  # the methods whose electronic features `local` sees

    @property
    def elementwise(self) -> bool:
        """Whether the shift is one offset for each element, as total energies need."""
        return "total" in (self.kind, *(level.reaches(self.kind) for level in list(self.members.values())[:1]))


class Study(Section):
    """A whole study file."""

    name: Annotated[str, AfterValidator(_folder_name)]
    molecules: Molecules
    geometry: Geometry = "as_given"
    unit: Unit = "kcal/mol"
    levels: dict[Annotated[str, AfterValidator(_level_name)], Level] = Field(default={})
    targets: Annotated[tuple[LevelName, ...], Listed, Distinct] = ()
    baselines: Annotated[tuple[Baseline, ...], Field(min_length=1), Listed, Distinct] = ((),)
    models: Annotated[tuple[Annotated[str, one_of(MODELS)], ...], Field(min_length=1), Listed, Distinct] = ("local",)
    features: Annotated[tuple[str, ...], Listed, Distinct] = ()
    sizes: Annotated[tuple[Annotated[int, Field(ge=2)], ...], Listed, Distinct] = ()
    validation: Validation = Validation()
    goal: Goal = Goal()
    screen: Screen | None = None
    explore: Explore | None = None
    memory: Annotated[ByteSize, Field(gt=0), BeforeValidator(_bytes, json_schema_input_type=PositiveFloat | str)] = (
        ByteSize(8 * 10**9)
    )
    timeout: PositiveFloat | None = None
    cache: Path = Path("results/.cache")

    @field_validator("features")
    @classmethod
    def _give_features(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        """A level's name stands for its method."""
        levels = info.data.get("levels", {})
        fast = [name for name, program in METHODS.items() if program.fast]
        methods = tuple((levels[name].compute if name in levels else None) or name.lower() for name in names)
        for name, method in zip(names, methods, strict=True):
            if method not in fast and "levels" in info.data:
                raise ValueError(f"`{name}` gives no electronic features. {nearest(name, fast)}")
        return methods

    @property
    def goal_error(self) -> float:
        """In the study's unit. By default it is chemical accuracy, 1 kcal/mol."""
        return self.goal.error or 1 / ENERGY[self.unit]

    @cached_property
    def declared(self) -> dict[str, Level]:
        """The data set's levels and the study's own."""
        built_in = DATASETS[self.molecules.dataset].levels if self.molecules.dataset else {}
        return {name: Level.model_validate(level) for name, level in built_in.items()} | self.levels

    @cached_property
    def columns(self) -> dict[str, Level]:
        """Every level as `molecules.csv` shows it: where it is open, following the first target."""
        return {
            name: level.following(self.declared[self.targets[0]])
            if self.targets and name not in self.targets
            else level
            for name, level in self.declared.items()
        }

    @cached_property
    def pairs(self) -> list[Pair]:
        """Each target with each baseline that can be compared with it: a gap is never a baseline for an energy."""
        pairs = []
        for target in self.targets:
            goal = self.declared[target]
            for names in self.baselines:
                members = {name: self.declared[name].following(goal) for name in names}
                intensive = {level.own_kind() == "intensive" for level in (goal, *members.values())}
                if target not in names and len(intensive) == 1:
                    pairs.append(
                        Pair(target, "+".join(names) or "none", goal.own_kind(), members, self._methods(names))
                    )
        return pairs

    def _methods(self, baselines: tuple[str, ...]) -> tuple[str, ...]:
        """Of the baselines and `features`, the first method of each program that gives electronic features."""
        methods = [*(self.declared[name].compute for name in baselines), *self.features]
        fast = {program_of(method).name: method for method in methods[::-1] if method and program_of(method).fast}
        return tuple(sorted(fast.values()))

    def calculation(self, level: Level) -> Calculation:
        """What a computed level asks of its calculator."""
        geometry = level.geometry or self.geometry
        return Calculation(str(level.compute), level.property or "energy", geometry, self.timeout, level.options())

    def features_from(self, method: str) -> Calculation:
        """The run that gives a method's electronic features, at the geometry of the descriptors."""
        return Calculation(method, "energy", self.geometry, self.timeout)

    @cached_property
    def calculations(self) -> dict[Calculation, str]:
        """Every single-point calculation that the study needs, with the name of a level that asks for it."""
        levels = [*self.columns.items(), *(member for pair in self.pairs for member in pair.members.items())]
        featured = {self.features_from(method): method for _, methods in self.described for method in methods}
        return featured | {self.calculation(level): name for name, level in levels if level.compute}

    def description(self, model: str, pair: Pair) -> tuple[str, tuple[str, ...]]:
        """What a set of descriptors and kernels is for: a model, and the methods whose features it sees."""
        return model, pair.features if MODELS[model].electronic else ()

    @cached_property
    def described(self) -> list[tuple[str, tuple[str, ...]]]:
        """Every `description` that the study's fits need, and `explore`."""
        fitted = [self.description(model, pair) for model in self.models for pair in self.pairs]
        fitted += [self.explored] * bool(self.explore)
        return list(dict.fromkeys([*fitted, *[self.selecting] * (self.validation.order == "selected")]))

    @property
    def explored(self) -> tuple[str, tuple[str, ...]]:
        """The `description` that `explore` works on: the last model's, with the last baseline's features."""
        unpaired = Pair("", "", "atomization", {}, self._methods(self.baselines[-1]))
        return self.description(self.models[-1], self.pairs[-1] if self.pairs else unpaired)

    @property
    def selecting(self) -> tuple[str, tuple[str, ...]]:
        """The `description` on which molecules are selected for labels: `local`, with the last baseline's features."""
        return "local", self._methods(self.baselines[-1])
