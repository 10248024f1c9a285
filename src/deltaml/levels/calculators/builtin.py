"""Our own calculators. Each imports its program only when it is loaded, so that reading a study is quick."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from deltaml.levels.calculators.base import Arrays, Calculator, Cost, Task
from deltaml.molecules.molecule import Molecule

RESTARTED_RELAXATIONS = "restarted_relaxations"
STABLE_ATOMS = "stable_atoms"
WB97X_D4 = "wb97x_d4"
CORRECTIONS = (RESTARTED_RELAXATIONS, STABLE_ATOMS, WB97X_D4)
"""Corrections to some results of a program, which leave its revision as it is. A model lists those that it has."""

_COPPER = 29
_DAY = 86_400  # seconds


@dataclass(frozen=True, kw_only=True)
class Mopac(Calculator):
    """MOPAC's semi-empirical methods."""

    package = "mopactools"
    kind = "formation"
    tasks = ("energy", "gap", "relax", "gradient")
    feature_prefix = "mopac"
    revision = 2

    def load(self) -> None:
        self._driver()

    def run(self, molecule: Molecule, task: Task) -> Arrays:
        restart = RESTARTED_RELAXATIONS not in self.reverted
        return self._driver().run(molecule, self.method, task, restart=restart)

    def may_crash(self, molecule: Molecule) -> bool:
        return molecule.multiplicity > 1

    def cost(self) -> Cost:
        return Cost(seconds=0.004, bytes_per_atom=4, bytes_per_pair=4)

    def task_revision(self, task: Task) -> int:
        return self.revision + 1 if task == "relax" else self.revision

    def molecule_revision(self, molecule: Molecule) -> int:
        return int(self.method == "pm6-org" and _COPPER in molecule.numbers)

    def _driver(self) -> ModuleType:
        from deltaml.levels.calculators import mopac

        return mopac


@dataclass(frozen=True, kw_only=True)
class Xtb(Calculator):
    """GFN2-xTB."""

    package = "tblite"
    tasks = ("energy", "gap", "relax", "gradient")
    feature_prefix = "xtb"
    revision = 2

    def load(self) -> None:
        self._driver()

    def run(self, molecule: Molecule, task: Task) -> Arrays:
        return self._driver().run(molecule, task)

    def follow(self, molecule: Molecule) -> Callable[[np.ndarray], Arrays]:
        return self._driver().follow(molecule)

    def cost(self) -> Cost:
        return Cost(seconds=0.006, bytes_per_atom=144, bytes_per_pair=16)

    def _driver(self) -> ModuleType:
        from deltaml.levels.calculators import xtb

        return xtb


@dataclass(frozen=True, kw_only=True)
class PySCF(Calculator):
    """Hartree-Fock, MP2, coupled cluster, or the density functional that `method` names."""

    package = "pyscf"
    tasks = ("energy", "gap", "gradient")
    revision = 2

    basis: str | None = None
    frozen_core: bool = False
    cartesian: bool = False
    dispersion: str | None = None
    density_fit: bool = False

    def load(self) -> None:
        self._driver()

    def check(self) -> None:
        self._driver().check(self._settings())

    def run(self, molecule: Molecule, task: Task) -> Arrays:
        return self._driver().run(molecule, self._settings(), task, stabilise=STABLE_ATOMS not in self.reverted)

    def cost(self) -> Cost:
        if self.method in ("ccsd", "ccsd(t)"):
            return Cost(seconds=200, memory=4e9, timeout=7 * _DAY)
        return Cost(seconds=5 if self.method in ("hf", "mp2") else 20, memory=2e9, timeout=7 * _DAY)

    def task_revision(self, task: Task) -> int:
        return self.revision + 1 if self._wb97x_with_d4 and task == "energy" else self.revision

    def molecule_revision(self, molecule: Molecule) -> int:
        is_free_atom = len(molecule.numbers) == 1
        return int(is_free_atom)

    def absence(self) -> str:
        if not self.basis:  # a study is refused earlier, so this level is from a model's file
            return f"no installed calculator is named `{self.method}`. Install the package that provides it"
        return super().absence()

    @property
    def _wb97x_with_d4(self) -> bool:
        return self.method == "wb97x" and self.dispersion in ("d4", "d4atm", "d42b")

    def _settings(self) -> object:
        options = self.options
        if self._wb97x_with_d4:  # To D4, `wb97x` means ωB97X-V without its VV10.
            parameters = "wb97x" if WB97X_D4 in self.reverted else "wb97x-2008"
            options["dispersion"] = f"{self.dispersion}:{parameters}"
        return self._driver().Settings(method=self.method, memory=self.cost().memory, **options)

    def _driver(self) -> ModuleType:
        from deltaml.levels.calculators import abinitio

        return abinitio


@dataclass(frozen=True, kw_only=True)
class Grid(Calculator):
    """Our own Kohn-Sham DFT on a real-space grid. PySCF supplies its pseudopotentials."""

    package = "pyscf"
    tasks = ("energy", "gap", "gradient")

    xc: str = "lda"
    spacing: float = 0.08
    margin: float = 4.0

    def load(self) -> None:
        self._driver()

    def check(self) -> None:
        self._driver().check(self.options)

    def run(self, molecule: Molecule, task: Task) -> Arrays:
        return self._driver().run(molecule, self.options, task)

    def cost(self) -> Cost:
        return Cost(seconds=100, memory=2e9, timeout=_DAY)

    def _driver(self) -> ModuleType:
        from deltaml.levels.calculators import realspace

        return realspace


BUILT_IN: dict[str, type[Calculator]] = {
    **dict.fromkeys(("pm7", "pm6", "pm6-d3h4", "pm6-org", "am1", "rm1"), Mopac),
    "gfn2": Xtb,
    **dict.fromkeys(("hf", "mp2", "ccsd", "ccsd(t)"), PySCF),
    "realspace": Grid,
}
