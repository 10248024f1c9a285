"""The keys of a study file, and what follows from them alone."""

import os
import re
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Discriminator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from deltaml.fits.splits import Splitting
from deltaml.levels.kinds import DIFFERENCES, Kind
from deltaml.models import model_named
from deltaml.molecules.datasets import DATASETS
from deltaml.study.explore import Explore
from deltaml.study.fields import Distinct, Geometry, Listed, Located, ModelName, Section, Unit, nearest, one_of
from deltaml.study.level import Level, Source, State
from deltaml.study.recipe import Description, Protocol, Recipe, Requirements, feature_methods
from deltaml.units import ENERGY

DEFAULT_MEMORY = 8 * 10**9  # bytes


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


def baseline_names(baseline: Any) -> Any:
    """The levels of one entry of `baselines`, which may be a list, names joined by +, or `none`."""
    if baseline is None or str(baseline).lower() in ("none", "['none']"):
        return []
    return baseline if isinstance(baseline, list | tuple) else str(baseline).split("+")


def _grouping(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return value.lower() if value.lower() in ("graph", "formula", "geometry", "cluster") else {"column": value}


def _test_set(value: Any, info: ValidationInfo) -> Any:
    """Text is a path if it is one that exists or looks like one, and otherwise names a stored value."""
    if not isinstance(value, str):
        return value
    folder = info.context["folder"] if info.context else Path()
    is_path = os.path.exists(folder / value) or any(mark in value for mark in "./*?")  # noqa: PTH110 (for a long name)
    return Path(value) if is_path else {"column": value}


def _bytes(value: Any, info: ValidationInfo) -> Any:
    """In a study file, a bare number counts gigabytes."""
    return f"{value} GB" if info.context and re.fullmatch(r"[\d.]+", str(value)) else value


LevelName = Annotated[str, AfterValidator(_defined)]
Grouping = Annotated[
    Literal["graph", "formula", "geometry", "cluster"] | Source,
    BeforeValidator(
        _grouping, json_schema_input_type=Literal["graph", "formula", "geometry", "cluster"] | str | Source
    ),
]
Baseline = Annotated[
    tuple[LevelName, ...], BeforeValidator(baseline_names, json_schema_input_type=str | list[str]), Distinct
]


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


class Reactions(Section):
    """A `table` with the columns `id` and `reaction`."""

    table: Located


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
    test: (
        Annotated[
            Annotated[Located, Tag("[path]")] | Annotated[Source, Tag("[source]")],
            Discriminator(lambda value: "[path]" if isinstance(value, Path) else "[source]"),
            BeforeValidator(_test_set, json_schema_input_type=str | Source),
        ]
        | None
    ) = None
    order: Annotated[Literal["random", "selected"], one_of(("random", "selected"))] = "random"

    @property
    def folds(self) -> int:
        """The number of outer folds."""
        return self.splitting.fold_count

    @property
    def own_groups(self) -> Source | None:
        """Where the user's own groups are, if there are any."""
        return self.group if isinstance(self.group, Source) else None

    @property
    def test_marks(self) -> Source | None:
        """What marks the user's own test rows among the others, if anything does."""
        return self.test if isinstance(self.test, Source) else None

    @property
    def splitting(self) -> Splitting:
        grouping = self.group if isinstance(self.group, str) else "column"
        return Splitting(self.outer, self.seed, grouping, self.holdout, self.larger_than, own_test=bool(self.test))

    @model_validator(mode="after")
    def _one_split(self) -> Self:
        if self.larger_than and self.holdout:
            raise ValueError("give either `holdout` or `larger_than`")
        if self.test and (self.larger_than or self.holdout):
            raise ValueError("`test` is the one test set, so give neither `holdout` nor `larger_than`")
        return self


class Goal(Section):
    """The `error` to reach, in the study's unit, what one value of each level `costs`, and the `molecules` wanted.

    `of` says which error counts: that of the values, or of the differences within groups.
    """

    error: PositiveFloat | None = None
    of: Annotated[Literal["absolute", "relative"], one_of(("absolute", "relative"))] = "absolute"
    costs: dict[LevelName, NonNegativeFloat] = Field(default={})
    molecules: PositiveInt = 10_000

    @property
    def column(self) -> str:
        """The error that counts, in `learning_curves.csv`."""
        return "mae_relative" if self.of == "relative" else "mae"


class Screen(Section):
    """How many labelled molecules to `train` on, before ranking all others."""

    train: Annotated[int, Field(ge=10)] | None = None


class Study(Section):
    """A whole study file."""

    name: Annotated[str, AfterValidator(_folder_name)]
    molecules: Molecules
    reactions: Reactions | None = None
    geometry: Geometry = "as_given"
    unit: Unit = "kcal/mol"
    levels: dict[Annotated[str, AfterValidator(_level_name)], Level] = Field(default={})
    targets: Annotated[tuple[LevelName, ...], Listed, Distinct] = ()
    baselines: Annotated[tuple[Baseline, ...], Field(min_length=1), Listed, Distinct] = ((),)
    models: Annotated[tuple[ModelName, ...], Field(min_length=1), Listed, Distinct] = ("local",)
    features: Annotated[tuple[str, ...], Listed, Distinct] = ()
    sizes: Annotated[tuple[Annotated[int, Field(ge=2)], ...], Listed, Distinct] = ()
    validation: Validation = Validation()
    goal: Goal = Goal()
    screen: Screen | None = None
    explore: Explore | None = None
    memory: Annotated[ByteSize, Field(gt=0), BeforeValidator(_bytes, json_schema_input_type=PositiveFloat | str)] = (
        ByteSize(DEFAULT_MEMORY)
    )
    timeout: PositiveFloat | None = None
    cache: Path = Path("results/.cache")

    _feature_methods = field_validator("features")(feature_methods)

    @model_validator(mode="before")
    @classmethod
    def _surface_for_forces(cls, keys: Any) -> Any:
        """Where a level has `forces`, the default model is the one that learns from them."""
        if not isinstance(keys, dict) or keys.get("models") or not isinstance(keys.get("levels"), dict):
            return keys
        has_forces = any(isinstance(level, dict) and level.get("forces") for level in keys["levels"].values())
        return keys | {"models": ["surface"]} if has_forces else keys

    @property
    def goal_error(self) -> float:
        """In the study's unit. By default it is chemical accuracy, 1 kcal/mol."""
        return self.goal.error or 1 / ENERGY[self.unit]

    @property
    def protocol(self) -> Protocol:
        return Protocol(self.geometry, self.timeout, any(model_named(name).differentiable for name in self.models))

    @cached_property
    def declared(self) -> dict[str, Level]:
        """The data set's levels and the study's own."""
        built_in = DATASETS[self.molecules.dataset].levels if self.molecules.dataset else {}
        return {name: Level.model_validate(level) for name, level in built_in.items()} | self.levels

    @property
    def differences(self) -> Kind | None:
        """The targets' kind, if their values are differences. Without targets, `reactions` say so."""
        if not self.targets:
            return "reaction" if self.reactions else None
        kind = self.declared[self.targets[0]].own_kind()
        return kind if kind in DIFFERENCES else None

    @cached_property
    def columns(self) -> dict[str, Level]:
        """Every level as `molecules.csv` shows it: where it is open, following the first target."""
        if not self.targets:
            return self.declared
        first_target = self.declared[self.targets[0]]
        first_target = self.declared.get(first_target.absolute or "", first_target)
        return {
            name: level if name in self.targets else level.following(first_target)
            for name, level in self.declared.items()
        }

    def recipe(self, target: str, baselines: tuple[str, ...], model: str) -> Recipe:
        """How the study would predict any of its levels from any others."""
        names = filter(None, (target, self.declared[target].absolute, *baselines))
        return Recipe(
            levels={name: self.declared[name] for name in names},
            target=target,
            baselines=baselines,
            model=model,
            features=self.features,
            geometry=self.geometry,
            timeout=self.timeout,
            unit=self.unit,
            charge=self.molecules.charge,
            multiplicity=self.molecules.multiplicity,
        )

    @cached_property
    def recipes(self) -> list[Recipe]:
        """Each target, with each baseline that can be compared with it, with each model."""
        recipes = [self.recipe(*choice) for choice in product(self.targets, self.baselines, self.models)]
        return [recipe for recipe in recipes if recipe.comparable]

    @property
    def explored(self) -> Description:
        """What `explore` and `screen` work on: the last model, with the last baseline's features."""
        return self.recipes[-1].description if self.recipes else self._with_last_baseline(self.models[-1])

    @property
    def selecting(self) -> Description:
        """What molecules are selected on: `surface` if it is a model, else `local` with the last baseline."""
        return self._with_last_baseline("surface" if "surface" in self.models else "local")

    @cached_property
    def descriptions(self) -> list[Description]:
        """Every set of descriptors that the study needs."""
        descriptions = [recipe.description for recipe in self.recipes]
        if self.explore:
            descriptions.append(self.explored)
        if self.validation.order == "selected":
            descriptions.append(self.selecting)
        return list(dict.fromkeys(descriptions))

    @cached_property
    def requirements(self) -> Requirements:
        """What a run of the whole study reads and computes."""
        features = dict.fromkeys(method for description in self.descriptions for method in description.features)
        return Requirements(
            self.protocol,
            self.columns,
            self.targets,
            tuple(self.recipes),
            tuple(features),
            groups=self.validation.own_groups,
            classes=self.explore.classes if self.explore else None,
            differences=self.differences,
            test=self.validation.test,
            needs_values=bool(self.explore or self.screen),
        )

    def selecting_requirements(self) -> Requirements:
        """What `select` takes: the features, and the last target's labels. One that we would compute has none yet."""
        targets = tuple(name for name in self.targets[-1:] if not self.declared[name].compute)
        levels = {name: self.declared[name] for name in targets}
        groups = self.validation.own_groups if self.differences == "relative" else None
        return Requirements(
            self.protocol,
            levels,
            targets,
            features=self.selecting.features,
            groups=groups,
            differences=self.differences,
            test=self.validation.test_marks,
            may_lack_labels=True,
        )

    def _with_last_baseline(self, model: str) -> Description:
        return Description.of(model, [self.declared[name] for name in self.baselines[-1]], self.features)
