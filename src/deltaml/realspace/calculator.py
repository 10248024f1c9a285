"""The ASE calculator, in ASE's units: Å and eV."""

import os
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, CalculatorSetupError, SCFError, all_changes
from ase.data import ground_state_magnetic_moments
from ase.units import Bohr, Hartree
from pyscf.lib import num_threads
from scipy.spatial.distance import pdist

from deltaml.realspace.forces import energy_gradient
from deltaml.realspace.grid import Grid
from deltaml.realspace.hamiltonian import Hamiltonian
from deltaml.realspace.hartree import far_waves
from deltaml.realspace.pseudo import pseudopotential
from deltaml.realspace.scf import Ground, Unconverged, carried, ground_state
from deltaml.realspace.slicing import eigenvalues_between
from deltaml.realspace.system import DIFFUSE, Atom, System
from deltaml.realspace.team import together
from deltaml.realspace.xc import FUNCTIONALS

_VECTOR_BYTES, _SPIN_BYTES = 12, 250  # for each point of the box
_WAVE_BYTES = 34
_RANGES = {
    "spacing": (0.02, 0.4),
    "margin": (2.5, 20),
    "tolerance": (1e-6, 0.1),
    "steps": (1, 10_000),
    "empty": (0, 1000),
    "charge": (-1000, 1000),
    "multiplicity": (1, 1000),
    "memory": (1, np.inf),
}
_WHOLE = ("steps", "empty")


def _check(name: str, value: Any) -> None:
    if not isinstance(value, Integral if name in _WHOLE else Real):
        raise CalculatorSetupError(f"`{name}` is a {'whole ' * (name in _WHOLE)}number, not {value!r}")
    if not _RANGES[name][0] <= float(value) <= _RANGES[name][1]:
        raise CalculatorSetupError("`{}` is between {} and {}, not {}".format(name, *_RANGES[name], value))


class RealSpace(Calculator):
    """Kohn-Sham DFT on a grid, for an isolated molecule. It gives energies, forces and levels.

    `xc` is lda or pbe. The grid has this `spacing`, and reaches at least `margin` past the atoms. The loop ends when
    the energy is within `tolerance` an atom, and fails after so many `steps`. It also converges so many `empty` levels.
    `charge` and `multiplicity` default to the atoms' `info`, and else to their initial charges and magnetic moments.
    Without any, a free atom or ion has the spin of its ground state, and a molecule the lowest.
    A grid that needs more bytes than `memory`, by default the machine's, raises MemoryError before any work.
    """

    implemented_properties: ClassVar[list[str]] = ["energy", "free_energy", "forces", "magmom"]  # type: ignore[misc]
    default_parameters: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "xc": "lda",
        "spacing": 0.08,
        "margin": 4.0,
        "charge": None,
        "multiplicity": None,
        "tolerance": 2e-4,
        "steps": 100,
        "empty": 0,
        "memory": None,
    }
    discard_results_on_any_change = True

    def set(self, **parameters: Any) -> dict[str, Any]:
        """Change parameters. An unknown or senseless one raises CalculatorSetupError."""
        for name, value in parameters.items():
            if name not in self.default_parameters:
                raise CalculatorSetupError(f"`{name}` is not one of {', '.join(self.default_parameters)}")
            if name in _RANGES and not (value is None and self.default_parameters[name] is None):
                _check(name, value)
            if name == "xc" and str(value).lower() not in FUNCTIONALS:
                raise CalculatorSetupError(f"`xc` is {' or '.join(FUNCTIONALS)}, not {value}")
        return super().set(**parameters)

    def check_state(self, atoms: Atoms, tol: float = 1e-15) -> list[str]:
        """ASE's own comparison overlooks `info`."""
        same = self.atoms is None or all(
            atoms.info.get(key) == self.atoms.info.get(key) for key in ("charge", "multiplicity")
        )
        return super().check_state(atoms, tol) + ["info"] * (not same)

    @together()
    def calculate(self, atoms: Atoms | None = None, properties: Any = None, system_changes: Any = all_changes) -> None:
        """Find the ground state, or raise SCFError. For forces, the loop goes on for longer."""
        super().calculate(atoms, properties, system_changes)
        self.results, given = {}, self.parameters
        system = self.system(self.atoms or Atoms())
        with_forces = "forces" in (properties or ())
        tolerance = given["tolerance"] / Hartree
        try:
            ground = ground_state(system, tolerance, given["steps"], given["empty"], for_forces=with_forces)
        except (Unconverged, np.linalg.LinAlgError) as error:
            raise SCFError(str(error)) from None
        if any((levels[:count] > 0).any() for levels, count in zip(ground.levels, system.filled, strict=True)):
            raise SCFError("an electron is not bound, so the energy would depend on the grid's margin")
        self._solved = system, ground
        energy = ground.energy * Hartree
        self.results = {"energy": energy, "free_energy": energy, "magmom": system.filled[0] - system.filled[-1]}
        if with_forces:
            self.results["forces"] = -energy_gradient(system, ground) * (Hartree / Bohr)

    def system(self, atoms: Atoms) -> System:
        """The atoms on their grid, if they make sense and fit in memory."""
        given, positions = self.parameters, atoms.positions / Bohr
        if atoms.pbc.any() or not len(atoms):
            raise CalculatorSetupError("RealSpace takes isolated molecules: at least one atom, and no `pbc`")
        if not np.isfinite(positions).all() or (pdist(positions) < 0.2).any():
            raise CalculatorSetupError("atoms overlap, or a position is not a number")
        functional, symbols = FUNCTIONALS[given["xc"].lower()], atoms.get_chemical_symbols()
        try:
            potentials = {symbol: pseudopotential(symbol, functional.table) for symbol in set(symbols)}
        except ValueError as error:
            raise CalculatorSetupError(str(error)) from None
        filled = self._filled(atoms, sum(potentials[symbol].charge for symbol in symbols))
        spacing, margin = given["spacing"] / Bohr, given["margin"] / Bohr
        placed = list(map(Atom, positions, map(potentials.__getitem__, symbols), strict=True))
        shape = Grid.extent(positions, spacing, np.array([atom.reach(margin) for atom in placed]))[1]
        vectors = max(sum(carried(count + given["empty"]) for count in filled), 2 * len(atoms))
        vectors += num_threads() + bool(given["empty"]) * (DIFFUSE + carried(filled[0] + given["empty"]) // 2)
        needed = shape.prod() * (_VECTOR_BYTES * vectors + _SPIN_BYTES * len(filled))
        needed += _WAVE_BYTES * far_waves(shape, spacing, margin)
        if needed > (room := self._room()):
            raise MemoryError(f"the grid needs {needed / 1e9:.3g} GB, of {room / 1e9:.3g} GB. Raise `spacing`")
        return System(placed, filled, functional.code, spacing, margin)

    def get_number_of_spins(self) -> int:
        """Two for an open shell."""
        return len(self._ground().levels)

    def get_eigenvalues(self, kpt: int = 0, spin: int = 0) -> np.ndarray:
        """A spin's filled levels, then its `empty` ones."""
        return self._ground(spin).levels[spin] * Hartree

    def get_occupation_numbers(self, kpt: int = 0, spin: int = 0) -> np.ndarray:
        """The electrons in each of those levels."""
        levels, system = self._ground(spin).levels[spin], self._solved[0]
        return system.occupation * (np.arange(len(levels)) < system.filled[spin]).astype(float)

    @together()
    def eigenvalues_between(self, low: float, high: float, spin: int = 0) -> np.ndarray:
        """Every level of the converged potential in this window, by spectrum slicing."""
        potential, system = self._ground(spin).potentials[spin], self._solved[0]
        hamiltonian = Hamiltonian(system.grid, system.projectors, np.float64)
        hamiltonian.set_potential(potential)
        try:
            return eigenvalues_between(hamiltonian, low / Hartree, high / Hartree, self._room()) * Hartree
        except Unconverged as error:
            raise SCFError(str(error)) from None

    def _room(self) -> float:
        return self.parameters["memory"] or os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")

    def _ground(self, spin: int = 0) -> Ground:
        if not self.results:
            raise CalculatorSetupError("ask for the energy first")
        if spin not in range(len(self._solved[1].levels)):
            raise CalculatorSetupError(f"`spin` is 0, or 1 in an open shell, not {spin}")
        return self._solved[1]

    def _filled(self, atoms: Atoms, valence: int) -> tuple[int, ...]:
        def stated(name: str, otherwise: float) -> float:
            for value in (self.parameters[name], atoms.info.get(name)):
                if value is not None:
                    _check(name, value)
                    return value
            return otherwise

        charge, moment = atoms.get_initial_charges().sum(), atoms.get_initial_magnetic_moments().sum()
        if not np.isfinite([charge, moment]).all():
            raise CalculatorSetupError("an initial charge or magnetic moment is not a number")
        electrons = valence - stated("charge", round(charge))
        if len(atoms) == 1 and not atoms.has("initial_magmoms"):
            like = int(atoms.numbers[0] + electrons - valence)  # the atom with as many electrons
            if electrons == valence or 0 < like <= 18:  # past argon, ions fill their shells in another order
                moment = ground_state_magnetic_moments[like]
        unpaired = stated("multiplicity", 1 + (round(abs(moment)) or electrons % 2)) - 1
        if electrons < 1 or electrons % 1 or not 0 <= unpaired <= electrons or (electrons - unpaired) % 2:
            raise CalculatorSetupError(f"{electrons:g} valence electrons cannot have the multiplicity {unpaired + 1:g}")
        up, down = int(electrons + unpaired) // 2, int(electrons - unpaired) // 2
        return (up, down) if unpaired else (up,)
