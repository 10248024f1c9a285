"""The model as a scikit-learn regressor."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from deltaml.errors import Refusal
from deltaml.levels.calculators.registry import is_method
from deltaml.molecules.reading import Unreadable
from deltaml.pipeline.joining import Joiner
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction import file
from deltaml.prediction.atoms import Species, as_molecules, as_reactions
from deltaml.prediction.calibration import conformal_quantile
from deltaml.prediction.case import OK, Case
from deltaml.prediction.differences import Difference, differences
from deltaml.prediction.interactions import as_interactions
from deltaml.prediction.predictor import Predictor
from deltaml.prediction.ranking import group_names, ranked
from deltaml.prediction.reactions import reaction_energies
from deltaml.prediction.training import outliers_in_words, train
from deltaml.storage.housekeeping import using
from deltaml.study.recipe import Recipe
from deltaml.study.surfaces import surface_problems
from deltaml.units import ENERGY

_TARGET = "target"
_TABLE_KEYS = {"table", "id_column", "sheet"}
Structures = Iterable[Any]
"""`Atoms` or `Molecule`s, or for reaction energies lists of (coefficient, structure)."""


class _Predicted(NamedTuple):
    """In y's unit."""

    values: np.ndarray
    deviations: np.ndarray


class DeltaRegressor(RegressorMixin, BaseEstimator):
    """Δ-learning of y, in `unit`, on ASE `Atoms` or `Molecule`s. Charge and spin are read as from a file.

    `baseline` is None, a name, or several. A method such as "pm7" is computed; any other name is a key of
    `atoms.info`, in y's unit and kind. A mapping gives each name's keys as under a study's `levels`. `kind` is y's
    kind, or "gap". `model`, `features` and `geometry` are a study's keys. `cache` is a folder that keeps calculations
    from one fit to the next.

    With the kind "reaction", each item of X is a list of (coefficient, structure). With "interaction" it is a complex.
    With "relative" it is a conformer, and `predict` gives the energy above the lowest in X with its bond graph.

    The model "surface" also learns from the `forces` that the structures hold, in y's unit for each ångström. Those of
    a stored baseline NAME are under `forces_NAME`.

    After `fit`, `validated_mae_` is the leave-one-group-out error, and `trained_` the model.
    """

    def __init__(
        self,
        baseline: str | Sequence[str] | Mapping[str, Mapping[str, Any]] | None = ("pm7", "gfn2"),
        *,
        model: str = "local",
        features: Sequence[str] = (),
        geometry: str = "as_given",
        kind: str = "atomization",
        unit: str = "kcal/mol",
        cache: str | Path | None = None,
    ) -> None:
        self.baseline = baseline
        self.model = model
        self.features = features
        self.geometry = geometry
        self.kind = kind
        self.unit = unit
        self.cache = cache

    def fit(self, X: Structures, y: ArrayLike) -> Self:
        """Train on the molecules whose y is not NaN.

        One whose calculation fails, or whose charge is in doubt, is left out with a warning. A warning also names
        the labels that the others contradict.
        """
        items, reactions = self._items(X)
        labels = _one_each(y, "y", len(reactions or items))
        molecules = []
        for item in items:
            if isinstance(item, Unreadable):
                raise Refusal(item.reason)
            molecules.append(item)
        recipe = self._recipe(has_forces=any("forces" in molecule.vectors for molecule in molecules))
        requirements = recipe.training_requirements()
        inputs = Joiner(molecules).inputs(requirements, states={}, arrays={_TARGET: labels}, reactions=reactions)
        if not isinstance(self.cache, str | PathLike | None):
            raise Refusal(f"cache: give None or a folder, not {self.cache!r}")
        user = f"DeltaRegressor {recipe.model} from {recipe.baseline_label}"
        with (
            TemporaryDirectory(ignore_cleanup_errors=True) as temporary,
            using(Path(self.cache or temporary), Path(), user) as cache,
        ):
            pipeline = Pipeline(inputs, requirements, cache)
            pipeline.dataset.check_usable()
            if pipeline.dataset.drops:
                warnings.warn(pipeline.dataset.summary(10), stacklevel=2)
            self.trained_ = train(pipeline, recipe, name="estimator")
        if self.trained_.notes["outliers"]:
            warnings.warn(outliers_in_words(self.trained_), stacklevel=2)
        return self

    def predict(self, X: Structures) -> np.ndarray:
        """Of shape (n,), with NaN and a warning for a molecule that gets no number."""
        return self._predicted(X).values

    def predict_forces(self, X: Structures) -> list[np.ndarray]:
        """For the model "surface": an array of shape (atoms, 3) for each molecule, NaN if it gets no number."""
        check_is_fitted(self)
        if not self.trained_.surface:
            raise Refusal('only model="surface" gives forces')
        structures = list(X)
        with Predictor(self.trained_) as predictor:
            cases = [case for batch in predictor.batches(as_molecules(structures)) for case in batch]
        _warn_of_failures([(case.id, case.status) for case in cases], "molecules", stacklevel=3)
        unit = ENERGY[self.trained_.recipe.unit]
        return [
            -case.gradient / unit if case.status == OK else np.full(np.shape(structure.positions), np.nan)
            for case, structure in zip(cases, structures, strict=True)
        ]

    def predict_interval(self, X: Structures, confidence: float = 0.9) -> np.ndarray:
        """Lower and upper bounds, of shape (n, 2)."""
        check_is_fitted(self)
        if not 0 < confidence < 1:
            raise Refusal(f"confidence must lie between 0 and 1, such as 0.9, not {confidence}")
        quantile = conformal_quantile(self.trained_.calibration.scores, confidence)
        predicted = self._predicted(X)
        return predicted.values[:, None] + np.outer(predicted.deviations, (-quantile, quantile))

    def score(self, X: Structures, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² over the molecules that have a label and get a number."""
        values = self.predict(X)
        labels = _one_each(y, "y", len(values))
        if self.kind == "relative":
            raise Refusal("R² means nothing for relative energies, whose zeros are arbitrary. Use `validated_mae_`")
        known = np.isfinite(values + labels)
        if not known.any():
            raise Refusal("no molecule has both a label and a prediction")
        weights = None if sample_weight is None else _one_each(sample_weight, "sample_weight", len(values))[known]
        return float(r2_score(labels[known], values[known], sample_weight=weights))

    @property
    def validated_mae_(self) -> float:
        return float(np.abs(self.trained_.calibration.residuals).mean() / ENERGY[self.trained_.recipe.unit])

    def save(self, path: str | Path) -> None:
        """Write the file that `deltaml predict` reads."""
        check_is_fitted(self)
        file.save(self.trained_, Path(path))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A fitted estimator from a file of `save` or of `deltaml train`."""
        trained = file.load(Path(path))
        recipe = trained.recipe
        estimator = cls(
            recipe.baselines,
            model=recipe.model,
            features=recipe.features,
            geometry=recipe.geometry,
            kind="gap" if recipe.target_level.property == "gap" else recipe.kind,
            unit=recipe.unit,
        )
        levels = {
            name: recipe.levels[name].model_dump(exclude_unset=True, exclude=_TABLE_KEYS) for name in recipe.baselines
        }
        if levels != estimator._baselines():
            estimator.baseline = levels
        estimator.trained_ = trained
        return estimator

    def _stored(self, key: str) -> dict[str, Any]:
        """For reactions, a value that is stored with their structures is a total energy."""
        kind = "total" if self.kind == "reaction" and key != _TARGET else self.kind
        level = {"column": key, "unit": self.unit} | ({"property": "gap"} if kind == "gap" else {"kind": kind})
        return level | {"forces": f"forces_{key}"} if self.model == "surface" and key != _TARGET else level

    def _baselines(self) -> dict[str, Any]:
        if isinstance(self.baseline, Mapping):
            return dict(self.baseline)
        names = self.baseline.split("+") if isinstance(self.baseline, str) else self.baseline or ()
        if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
            raise Refusal(f"baseline: give None, a name, a list of names or a mapping, not {self.baseline!r}")
        names = [name for name in names if name.lower() != "none"]
        return {name: {"compute": name} if is_method(name.lower()) else self._stored(name) for name in names}

    def _recipe(self, *, has_forces: bool) -> Recipe:
        baselines = self._baselines()
        forces = {"forces": "forces"} if has_forces and self.model == "surface" else {}
        keys = {
            "levels": baselines | {_TARGET: self._stored(_TARGET) | forces},
            "target": _TARGET,
            "baselines": list(baselines),
            "model": self.model,
            "features": self.features,
            "geometry": self.geometry,
            "unit": self.unit,
        }
        try:
            recipe = Recipe.model_validate(keys, context={"folder": Path()})
        except ValidationError as error:
            raise Refusal(_parameter_problems(error)) from None
        if recipe.kind == "interaction" and recipe.prediction_requirements().relaxations:
            raise Refusal('geometry: an interaction energy belongs to its structure, so give "as_given"')
        if problem := next(surface_problems(recipe), None):
            raise Refusal(problem)
        if not recipe.comparable:
            raise Refusal(f'{list(baselines)} cannot be a baseline for {self.kind} values. For a gap, set kind="gap"')
        return recipe

    def _predicted(self, X: Structures) -> _Predicted:
        check_is_fitted(self)
        if not self.trained_.has_zero:
            raise Refusal("this model saw only forces, so its energies have no zero. Use `predict_forces`")
        with Predictor(self.trained_) as predictor:
            rows = self._rows(predictor, X)
        noun = "reactions" if self.kind == "reaction" else "molecules"
        _warn_of_failures([(name, row.status) for name, row in rows], noun, stacklevel=4)
        unit = ENERGY[self.trained_.recipe.unit]
        values, deviations = np.reshape([(row.value, row.deviation) for _, row in rows], (-1, 2)).T
        return _Predicted(values / unit, deviations / unit)

    def _items(self, X: Structures) -> Species:
        return as_reactions(X) if self.kind == "reaction" else Species(as_molecules(X), [])

    def _rows(self, predictor: Predictor, X: Structures) -> list[tuple[str, Difference]]:
        """The id and the prediction of each item."""
        items, reactions = self._items(X)
        batches = predictor.batches(items)
        if self.kind == "reaction":
            species = {case.id: case for cases in batches for case in cases}
            energies = reaction_energies(predictor, reactions, species)
            return [(reaction.id, energy) for reaction, energy in zip(reactions, energies, strict=True)]
        if self.kind == "relative":
            return _above_the_lowest(predictor, [case for cases in batches for case in cases])
        if self.kind == "interaction":
            batches = as_interactions(predictor, batches)
        return [(case.id, Difference(case.status, case.value, case.deviation)) for cases in batches for case in cases]


def _warn_of_failures(statuses: list[tuple[str, str]], noun: str, stacklevel: int) -> None:
    if failures := [f"`{name}`: {status}" for name, status in statuses if status != OK]:
        warnings.warn(f"{len(failures)} {noun} get no number. {'; '.join(failures[:3])}", stacklevel=stacklevel)


def _above_the_lowest(predictor: Predictor, cases: list[Case]) -> list[tuple[str, Difference]]:
    numbered = [replace(case, id=str(place)) for place, case in enumerate(cases)]
    members = sorted(ranked(numbered, group_names(numbered, "graph")), key=lambda member: int(member.id))
    energies = differences(predictor, (member.terms for member in members))
    return [(case.id, energy) for case, energy in zip(cases, energies, strict=True)]


def _one_each(values: ArrayLike, name: str, count: int) -> np.ndarray:
    """A number for each of `count` molecules, from a row or from a single column."""
    needs = f"{name} needs a finite number or NaN for each of the {count} molecules"
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise Refusal(f"{needs}: {error}") from None
    if not count or numbers.shape not in ((count,), (count, 1)) or np.isinf(numbers).any():
        raise Refusal(f"{needs}: got shape {numbers.shape}")
    return numbers.ravel()


def _parameter_problems(error: ValidationError) -> str:
    """The recipe's problems, each under the name of the parameter that caused it."""
    problems = []
    for problem in error.errors():
        steps = [step for step in problem["loc"] if isinstance(step, str) and "[" not in step]
        if steps[:2] == ["levels", _TARGET]:
            steps = steps[2:]
        elif steps[:1] == ["levels"]:
            steps[0] = "baseline"
        problems.append(f"{'.'.join(steps) or 'parameters'}: {problem['msg'].removeprefix('Value error, ')}")
    return "\n".join(dict.fromkeys(problems))
