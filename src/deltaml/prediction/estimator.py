"""The model as a scikit-learn regressor."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from ase import Atoms
from numpy.typing import ArrayLike
from pydantic import ValidationError
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from deltaml.errors import Refusal
from deltaml.levels.calculators import METHODS
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.reading import Unreadable
from deltaml.pipeline.inputs import read_inputs
from deltaml.pipeline.pipeline import usable
from deltaml.prediction import file
from deltaml.prediction.atoms import as_molecules
from deltaml.prediction.predictor import OK, Predictor
from deltaml.prediction.trained import stretch
from deltaml.prediction.training import enrolled, train_all
from deltaml.study.schema import Study
from deltaml.units import ENERGY

_TARGET = "target"
# The parameter behind each key of the study that the estimator makes
_PARAMETERS = {"levels": "baseline", "baselines": "baseline", "models": "model"}
Structures = Iterable[Atoms | Molecule]


class DeltaRegressor(RegressorMixin, BaseEstimator):
    """Δ-learning of y, in `unit`, on ASE `Atoms` or `Molecule`s. Charge and spin are read as from a file.

    `baseline` is None, a name, or several. A method such as "pm7" is computed; any other name is a key of
    `atoms.info`, in y's unit and kind. A mapping gives each name's keys as under a study's `levels`. `kind` is y's
    kind, or "gap". `model`, `features` and `geometry` are a study's keys. `cache` is a folder that keeps calculations
    from one fit to the next.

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

        One whose calculation fails, or whose charge is in doubt, is left out with a warning.
        """
        items = as_molecules(X)
        labels = _one_each(y, "y", len(items))
        molecules = []
        for item, label in zip(items, labels.tolist(), strict=True):
            if isinstance(item, Unreadable):
                raise Refusal(item.reason)
            item.info[_TARGET] = repr(label)
            molecules.append(item)
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            study = self._study(Path(self.cache or folder))
            user = f"DeltaRegressor {self.model} from {study.pairs[0].label}"
            with enrolled(study, Path(), user, read_inputs(study, molecules)) as pipeline:
                usable(pipeline.levels)
                if pipeline.levels.drops:
                    warnings.warn(pipeline.levels.summary(10).removesuffix(", in tables/dropped.csv"), stacklevel=2)
                self.trained_ = train_all(pipeline)
        return self

    def predict(self, X: Structures) -> np.ndarray:
        """Of shape (n,), with NaN and a warning for a molecule that gets no number."""
        return self._predicted(X)[0]

    def predict_interval(self, X: Structures, confidence: float = 0.9) -> np.ndarray:
        """Lower and upper bounds, of shape (n, 2)."""
        check_is_fitted(self)
        if not 0 < confidence < 1:
            raise Refusal(f"confidence must lie between 0 and 1, such as 0.9, not {confidence}")
        half = stretch(self.trained_.scores, confidence)
        values, deviations = self._predicted(X)
        return values[:, None] + np.outer(deviations, (-half, half))

    def score(self, X: Structures, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² over the molecules that have a label and get a number."""
        values = self.predict(X)
        labels = _one_each(y, "y", len(values))
        known = np.isfinite(values + labels)
        if not known.any():
            raise Refusal("no molecule has both a label and a prediction")
        weights = None if sample_weight is None else _one_each(sample_weight, "sample_weight", len(values))[known]
        return float(r2_score(labels[known], values[known], sample_weight=weights))

    @property
    def validated_mae_(self) -> float:
        return float(np.abs(self.trained_.misses).mean() / ENERGY[self.trained_.study.unit])

    def save(self, path: str | Path) -> None:
        """Write the file that `deltaml predict` reads."""
        check_is_fitted(self)
        file.save(self.trained_, Path(path))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A fitted estimator from a file of `save` or of `deltaml train`."""
        trained = file.load(Path(path))
        study, pair = trained.study, trained.study.pairs[0]
        estimator = cls(
            tuple(pair.members),
            model=study.models[0],
            features=study.features,
            geometry=study.geometry,
            kind="gap" if study.declared[pair.target].property == "gap" else pair.kind,
            unit=study.unit,
        )
        tabled = {"table", "id_column", "sheet"}
        levels = {name: study.levels[name].model_dump(exclude_unset=True, exclude=tabled) for name in pair.members}
        if levels != estimator._baselines():
            estimator.baseline = levels
        estimator.trained_ = trained
        return estimator

    def _stored(self, key: str) -> dict[str, Any]:
        return {"column": key, "unit": self.unit} | ({"property": "gap"} if self.kind == "gap" else {"kind": self.kind})

    def _baselines(self) -> dict[str, Any]:
        if isinstance(self.baseline, Mapping):
            return dict(self.baseline)
        names = self.baseline.split("+") if isinstance(self.baseline, str) else self.baseline or ()
        if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
            raise Refusal(f"baseline: give None, a name, a list of names or a mapping, not {self.baseline!r}")
        names = [name for name in names if name.lower() != "none"]
        return {name: {"compute": name} if name.lower() in METHODS else self._stored(name) for name in names}

    def _study(self, cache: Path) -> Study:
        levels = self._baselines()
        keys = {
            "name": "estimator",
            "molecules": {"path": "."},
            "levels": levels | {_TARGET: self._stored(_TARGET)},
            "targets": [_TARGET],
            "baselines": [list(levels)],
            "models": [self.model],
            "features": self.features,
            "geometry": self.geometry,
            "unit": self.unit,
            "cache": cache,
        }
        try:
            study = Study.model_validate(keys, context={"folder": Path(), "levels": [*levels, _TARGET]})
        except ValidationError as error:
            raise Refusal(_parameter_problems(error)) from None
        if not study.pairs:
            raise Refusal(f'{list(levels)} cannot be a baseline for {self.kind} values. For a gap, set kind="gap"')
        return study

    def _predicted(self, X: Structures) -> np.ndarray:
        """Values and deviations, of shape (2, n)."""
        check_is_fitted(self)
        found, failures = [], []
        with Predictor(self.trained_) as predictor:
            for cases in predictor.batches(as_molecules(X)):
                found += [(case.value, case.deviation) for case in cases]
                failures += [f"`{case.id}`: {case.status}" for case in cases if case.status != OK]
        if failures:
            warnings.warn(f"{len(failures)} molecules get no number. {'; '.join(failures[:3])}", stacklevel=3)
        return np.reshape(found, (-1, 2)).T / ENERGY[self.trained_.study.unit]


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
    """The study's problems, each under the name of the parameter that caused it."""
    problems = []
    for problem in error.errors():
        steps = [step for step in problem["loc"] if isinstance(step, str) and "[" not in step]
        if steps[:2] == ["levels", _TARGET]:
            steps = steps[2:]
        if steps:
            steps[0] = _PARAMETERS.get(steps[0], steps[0])
        problems.append(f"{'.'.join(steps) or 'parameters'}: {problem['msg'].removeprefix('Value error, ')}")
    return "\n".join(dict.fromkeys(problems))
