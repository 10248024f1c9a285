"""One new molecule on its way to a prediction."""

from dataclasses import dataclass, field

import numpy as np

from deltaml.molecules.molecule import Molecule

OK = "ok"

_NO_ATOMS = Molecule("", np.empty(0, int), np.empty((0, 3)))


@dataclass(slots=True, eq=False)
class Case:
    """Values are in kcal/mol. Unless `status` is `ok`, it gets no `value`."""

    id: str
    status: str
    molecule: Molecule = _NO_ATOMS  # as given
    structure: Molecule = _NO_ATOMS  # at the model's geometry
    baselines: np.ndarray = field(default_factory=lambda: np.empty(0))
    electronic: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    label: float = np.nan
    value: float = np.nan
    deviation: float = np.nan
    shifted: float = np.nan  # the first baseline plus its training shift
    in_domain: bool = False
    nearest: tuple[str, ...] = ()  # the ids of the closest training molecules
    # For a model that gives forces, in kcal/mol/Å:
    baseline_gradients: np.ndarray = field(default_factory=lambda: np.empty((0, 0, 3)))  # (baselines, atoms, 3)
    gradient: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    force_errors: np.ndarray = field(default_factory=lambda: np.empty(0))  # that are expected, for each atom

    @property
    def first_baseline(self) -> float:
        """Uncorrected."""
        return float(self.baselines[0]) if len(self.baselines) else np.nan
