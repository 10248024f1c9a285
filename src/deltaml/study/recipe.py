"""How one target is predicted: from which baselines and features, at which geometry, and with which model.

Cross-validation, `train`, `predict` and the estimator all prepare molecules from a recipe's `requirements`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import PositiveFloat, ValidationInfo, field_validator

from deltaml.fits.model import Model
from deltaml.levels.calculation import AS_GIVEN, Calculation, relaxation
from deltaml.levels.calculators import Task
from deltaml.levels.calculators.builtin import BUILT_IN
from deltaml.levels.kinds import DIFFERENCES, ENERGIES, Kind
from deltaml.models import model_named
from deltaml.study.fields import Distinct, Geometry, Listed, ModelName, Section, Unit, nearest
from deltaml.study.level import Level, Source, State

FEATURE_METHODS = [method for method, calculator in BUILT_IN.items() if calculator.feature_prefix]

PAIRING = (
    "a level is not its own baseline, an intensive level goes only with intensive ones, differences that are read "
    "serve only a target of their kind, an interaction energy's baseline is computed or of that kind, a baseline of "
    "`surface` is computed or has both `column` and `forces`, and only `surface` learns from forces alone"
)
"""Why a recipe may not be `comparable`."""


class Protocol(NamedTuple):
    """The `geometry` at which molecules are computed and described, and the seconds that one calculation may take.

    With `gradients`, levels are read and computed with their forces.
    """

    geometry: str = AS_GIVEN
    timeout: float | None = None
    gradients: bool = False

    @property
    def relaxation(self) -> Calculation | None:
        return relaxation(self.geometry, self.timeout)

    def calculation(self, level: Level) -> Calculation:
        """What a computed level asks of its calculator. It may have a geometry of its own."""
        task: Task = "gradient" if self.gradients and level.has_gradients else level.property or "energy"
        return Calculation(level.calculator(), task, level.geometry or self.geometry, self.timeout)

    def feature_run(self, method: str) -> Calculation:
        """The run that gives a method's electronic features."""
        return Calculation.of(method, "energy", self.geometry, self.timeout)


class Description(NamedTuple):
    """What a set of descriptors and kernels is for: a model, and the methods whose electronic `features` it sees."""

    model: str
    features: tuple[str, ...]

    @classmethod
    def of(cls, model: str, baselines: Iterable[Level], extra_features: Iterable[str]) -> Description:
        """Of the baselines and the extra methods, the first method of each calculator that gives features."""
        if not model_named(model).electronic:
            return cls(model, ())
        by_prefix: dict[str, str] = {}
        for method in (*(level.compute for level in baselines), *extra_features):
            if method in FEATURE_METHODS:
                by_prefix.setdefault(BUILT_IN[method].feature_prefix, method)
        return cls(model, tuple(sorted(by_prefix.values())))


def feature_methods(names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    """Validates `features`, where a level's name stands for its method."""
    if "levels" not in info.data:  # they have problems of their own
        return names
    levels = info.data["levels"]
    methods = tuple((name in levels and levels[name].compute) or name.lower() for name in names)
    for name, method in zip(names, methods, strict=True):
        if method not in FEATURE_METHODS:
            raise ValueError(f"`{name}` gives no electronic features. {nearest(name, FEATURE_METHODS)}")
    return methods


class Recipe(Section):
    """`levels` holds the target and the baselines, each with where its values come from.

    `charge` and `multiplicity` say where training found those, and `unit` is that of the predictions.
    """

    levels: dict[str, Level]
    target: str
    baselines: tuple[str, ...] = ()
    model: ModelName = "local"
    features: Annotated[tuple[str, ...], Listed, Distinct] = ()
    geometry: Geometry = AS_GIVEN
    timeout: PositiveFloat | None = None
    unit: Unit = "kcal/mol"
    charge: State | None = None
    multiplicity: State | None = None

    _feature_methods = field_validator("features")(feature_methods)

    @property
    def target_level(self) -> Level:
        return self.levels[self.target]

    @cached_property
    def baseline_levels(self) -> dict[str, Level]:
        """Each baseline, following the target where it leaves its property or kind open."""
        leading = self.levels[self.target_level.absolute or self.target]
        return {name: self.levels[name].following(leading) for name in self.baselines}

    @property
    def baseline_label(self) -> str:
        """The baselines as tables name them."""
        return "+".join(self.baselines) or "none"

    @property
    def kind(self) -> Kind:
        return self.target_level.own_kind()

    @property
    def differences(self) -> Kind | None:
        """The target's kind, if its values are differences."""
        return self.kind if self.kind in DIFFERENCES else None

    @property
    def has_absolute_labels(self) -> bool:
        """Whether any label is the value of one molecule."""
        return not self.differences or bool(self.target_level.absolute)

    @property
    def site_kind(self) -> Kind:
        """The kind that the values of single molecules are brought to. Differences leave them as they come."""
        absolute = self.target_level.absolute
        return self.levels[absolute].own_kind() if absolute else self.kind

    @property
    def differentiable(self) -> bool:
        """Whether its model learns from forces, and gives them."""
        return self.load_model().differentiable

    @property
    def intensive(self) -> bool:
        return self.kind == "intensive"

    @cached_property
    def elementwise(self) -> bool:
        """Whether the shift is one offset for each element, as total energies need. Differences determine none."""
        if self.site_kind == "total" or not self.has_absolute_labels:
            return True
        return bool(self.baselines) and self.baseline_levels[self.baselines[0]].reaches(self.site_kind) == "total"

    @property
    def comparable(self) -> bool:
        """Whether the baselines can serve: a level is not its own baseline, and a gap is none for an energy."""
        if not (self.target_level.has_values or self.differentiable):
            return False
        own = (self.target, self.target_level.absolute)
        return all(name not in own and self._can_correct(level) for name, level in self.baseline_levels.items())

    def _can_correct(self, baseline: Level) -> bool:
        if not baseline.has_values or (self.differentiable and not baseline.has_gradients):
            return False
        if not baseline.compute and baseline.kind in DIFFERENCES:
            return baseline.kind == self.kind and not self.has_absolute_labels
        if self.kind == "interaction" and not baseline.compute:  # nothing is read for fragments
            return False
        if self.differences:
            return baseline.native_kind() in (*ENERGIES, "extensive")
        return (baseline.own_kind() == "intensive") == self.intensive

    @property
    def protocol(self) -> Protocol:
        return Protocol(self.geometry, self.timeout, self.differentiable)

    @cached_property
    def description(self) -> Description:
        return Description.of(self.model, self.baseline_levels.values(), self.features)

    def load_model(self) -> Model:
        """The model that `model` names."""
        return model_named(self.model)

    def training_requirements(self, groups: Source | None = None, test: Source | Path | None = None) -> Requirements:
        """What training takes, with the user's own `groups` and `test` set if there are any."""
        levels = {self.target: self.target_level} | self.levels | self.baseline_levels
        features = self.description.features
        return Requirements(
            self.protocol, levels, (self.target,), (self,), features, groups, differences=self.differences, test=test
        )

    def prediction_requirements(self) -> Requirements:
        """What is computed for a new molecule. Its label never is, and supplied baselines come with it."""
        computed = {name: level for name, level in self.baseline_levels.items() if level.compute}
        return Requirements(self.protocol, computed, features=self.description.features)


@dataclass(frozen=True)
class Requirements:
    """What a `Dataset` must read and compute for some purpose, and so which faults drop a molecule."""

    protocol: Protocol
    levels: Mapping[str, Level]
    targets: tuple[str, ...] = ()  # a molecule that lacks one is unlabelled
    recipes: tuple[Recipe, ...] = ()  # a labelled molecule that lacks one of their baselines is dropped
    features: tuple[str, ...] = ()  # methods
    groups: Source | None = None
    classes: Source | None = None
    differences: Kind | None = None  # the targets' kind, if their values are differences
    test: Source | Path | None = None  # what marks the user's own test rows, or where further molecules to test on are
    may_lack_labels: bool = False  # whether it is no mistake if no molecule stores a target yet
    needs_values: bool = False  # whether something besides the recipes reads the targets' values

    @property
    def forces_suffice(self) -> bool:
        """Whether a molecule with a target's forces but not its energy is labelled."""
        all_differentiable = all(recipe.differentiable for recipe in self.recipes)
        return self.protocol.gradients and all_differentiable and not self.needs_values

    @property
    def given_levels(self) -> dict[str, Level]:
        """Those that are read, and not computed."""
        return {name: level for name, level in self.levels.items() if not level.compute}

    @cached_property
    def calculations(self) -> dict[Calculation, str]:
        """Every single point, with the name of a level or method that asks for it."""
        calculations = {self.protocol.feature_run(method): method for method in self.features}
        return calculations | {self.protocol.calculation(use.level): use.name for use in self._computed_uses}

    @cached_property
    def relaxations(self) -> list[Calculation]:
        """The protocol's relaxation, and those of levels with a geometry of their own."""
        found = [self.protocol.relaxation, *(calculation.relaxation for calculation in self.calculations)]
        return [step for step in dict.fromkeys(found) if step]

    @property
    def steps(self) -> list[Calculation]:
        """The relaxations, then the single points."""
        return [*self.relaxations, *self.calculations]

    @cached_property
    def with_free_atoms(self) -> set[Calculation]:
        """The calculations that are also run on free atoms."""
        uses = [use for use in self._computed_uses if use.level.needs_free_atoms(use.kind)]
        return {self.protocol.calculation(use.level) for use in uses}

    @cached_property
    def _computed_uses(self) -> list[_Use]:
        uses = [_Use(name, level, level.own_kind()) for name, level in self.levels.items()]
        for recipe in self.recipes:
            uses += [_Use(name, level, recipe.site_kind) for name, level in recipe.baseline_levels.items()]
        return [use for use in uses if use.level.compute]


class _Use(NamedTuple):
    """A level, and the kind that it is brought to."""

    name: str
    level: Level
    kind: Kind
