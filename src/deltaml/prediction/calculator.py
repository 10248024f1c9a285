"""A trained surface as an ASE calculator."""

import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from ase import Atoms
from ase.calculators.calculator import CalculationFailed, Calculator, all_changes
from ase.data import chemical_symbols

from deltaml.errors import Refusal
from deltaml.fits.observations import Observations
from deltaml.levels.calculation import Calculation
from deltaml.levels.calculators import Failure
from deltaml.levels.calculators.base import Arrays
from deltaml.molecules.declarations import meaning
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Packed
from deltaml.molecules.reading import Unreadable
from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.inputs import Inputs
from deltaml.prediction import file
from deltaml.prediction.atoms import as_molecules
from deltaml.prediction.calibration import scores_needed
from deltaml.prediction.predictor import Predictor
from deltaml.prediction.runs import Runs
from deltaml.prediction.states import States
from deltaml.prediction.surface import Evaluated
from deltaml.prediction.trained import Trained
from deltaml.runtime.threads import serial_blas
from deltaml.units import ENERGY

_EV = ENERGY["eV"]
_ONE_SIGMA = 0.683


class OutsideDomain(CalculationFailed):
    """A structure at which the correction is no more trustworthy than the bare baseline."""


class DeltaCalculator(Calculator):
    """The energy and forces of a `surface` model, from its file, in eV and Å. Charge and spin are read as from a file.

    Each step also gives the `uncertainty` of the energy, the `force_uncertainty` of each atom's components, and whether
    the structure is `in_domain`. One that is not raises `OutsideDomain`. With `stop_outside=False` the calculator goes
    on, and far from the data gives the baseline.
    """

    implemented_properties: ClassVar[list[str]] = [  # type: ignore[misc]
        "energy",
        "free_energy",
        "forces",
        "uncertainty",
        "force_uncertainty",
        "in_domain",
    ]

    def __init__(self, model: str | Path, *, stop_outside: bool = True) -> None:
        self.stop_outside = stop_outside
        self._model = Path(model).absolute()
        self._trained = file.load(Path(model))
        recipe = self._trained.recipe
        if not self._trained.surface:
            raise Refusal(f"{model}: the model `{recipe.model}` gives no forces. Train one with `models: [surface]`")
        for name, level in recipe.baseline_levels.items():
            if not level.compute:
                raise Refusal(f"{model}: the baseline `{name}` came from files, so it cannot follow moving atoms")
        with Predictor(self._trained) as predictor:  # which refuses programs that are missing or have changed
            for warning in predictor.given.warnings:
                warnings.warn(warning, stacklevel=2)
        scores = self._trained.calibration.scores
        self._score = float(np.quantile(scores, _ONE_SIGMA)) if len(scores) >= scores_needed(_ONE_SIGMA) else np.nan
        self._runs = Runs()
        weakref.finalize(self, self._runs.close)
        self._path: _Path | None = None
        super().__init__()

    def __reduce__(self) -> tuple[Callable[[], DeltaCalculator], tuple[()]]:
        """A copy opens the file again, and shares no running program."""
        return partial(type(self), self._model, stop_outside=self.stop_outside), ()

    def set(self, **parameters: Any) -> dict[str, Any]:
        """It has no parameters."""
        if parameters:
            raise Refusal(f"DeltaCalculator takes no `{min(parameters)}`. Give charge and multiplicity in `atoms.info`")
        return {}

    def check_state(self, atoms: Atoms, tol: float = 1e-15) -> list[str]:
        """A charge or spin in `atoms.info` counts too."""
        changes = list(super().check_state(atoms, tol))
        if self.atoms is not None and _stated(self.atoms) != _stated(atoms):
            changes.append("info")
        return changes

    def calculate(
        self, atoms: Atoms | None = None, properties: Sequence[str] = (), system_changes: Sequence[str] = all_changes
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        assert self.atoms is not None
        self.results = {}
        if self._path is None or any(change != "positions" for change in system_changes):
            self._path = None  # a refusal must not leave the last molecule's
            self._path = _Path(self._trained, self.atoms, self._runs)
        evaluated = self._path.evaluate(self.atoms.positions)
        (gradient,), (novelties,) = evaluated.gradients, evaluated.novelties
        if not np.isfinite(gradient).all():
            raise CalculationFailed("the forces are not finite. Do two atoms coincide?")
        if self.stop_outside and not evaluated.in_domain[0]:
            atom = int(np.argmax(novelties * evaluated.outside[0]))
            raise OutsideDomain(
                f"atom {atom} ({chemical_symbols[self.atoms.numbers[atom]]}) is in surroundings so unlike the training "
                "set's that the correction is no better than the baseline. Label structures like this one and train "
                "again, or give stop_outside=False to fall back to the baseline"
            )
        assert self._trained.surface
        energy = float(evaluated.values[0]) / _EV
        self.results = {
            "energy": energy,
            "free_energy": energy,
            "forces": -gradient / _EV,
            "uncertainty": self._score * float(self._path.deviation(evaluated)) / _EV,
            "force_uncertainty": self._trained.surface.force_errors(novelties) / _EV,
            "in_domain": bool(evaluated.in_domain[0]),
        }


class _Path:
    """One molecule at changing positions, with each baseline's calculator alive."""

    def __init__(self, trained: Trained, atoms: Atoms, runs: Runs) -> None:
        recipe = trained.recipe
        (item,) = as_molecules([atoms])
        molecule = States(recipe, None, {}).settled(item)
        if isinstance(molecule, Unreadable):
            raise Refusal(molecule.reason.removeprefix("X[0]: "))
        if objection := trained.objection(molecule):
            raise Refusal(f"the model cannot take {molecule.formula}: {objection}")
        self._trained = trained
        self._molecule = molecule
        self._steps = []
        zeros = []  # what brings each baseline to the target's kind
        dataset = Dataset(Inputs(Packed.of([molecule])), recipe.prediction_requirements(), runs)
        for level in recipe.baseline_levels.values():
            calculation = recipe.protocol.calculation(level)
            self._steps.append(_follow(calculation, molecule, runs))
            free_atoms = partial(dataset.free_atoms, calculation)
            zeros.append(level.converted(np.zeros(1), recipe.site_kind, dataset.inputs.flat, free_atoms))
        self._sites = trained.sites_of([molecule], np.reshape(zeros, (1, -1)))
        (self._variance_factor,) = trained.calibration.variance_factors(Observations.of(self._sites))

    def evaluate(self, positions: np.ndarray) -> Evaluated:
        try:
            results = [step(positions) for step in self._steps]
        except Failure as failure:
            raise CalculationFailed(f"the baseline failed: {failure}") from None
        sites = replace(self._sites, baselines=self._sites.baselines + [result["value"] for result in results])
        gradients = np.reshape([result["gradient"] for result in results], (-1, *positions.shape))
        with serial_blas():
            descriptors = self._trained.representation.describe([replace(self._molecule, positions=positions)], {})
            return self._trained.evaluate(descriptors, sites, [gradients])

    def deviation(self, evaluated: Evaluated) -> float:
        """Of the energy, on the scale of the calibration's scores."""
        return np.sqrt(self._variance_factor * evaluated.variances[0])


def _follow(calculation: Calculation, molecule: Molecule, runs: Runs) -> Callable[[np.ndarray], Arrays]:
    """In this process, unless the program might take it down."""

    def in_a_worker(positions: np.ndarray) -> Arrays:
        (outcome,) = runs(calculation, [replace(molecule, positions=positions)])
        if outcome.failure:
            raise Failure(outcome.failure)
        return outcome.arrays

    if calculation.calculator.may_crash(molecule):
        return in_a_worker
    try:
        return calculation.calculator.follow(molecule)
    except Failure as failure:
        raise CalculationFailed(f"the baseline failed: {failure}") from None


def _stated(atoms: Atoms) -> dict[str, str]:
    return {key: str(value) for key, value in atoms.info.items() if meaning(str(key).lower())}
