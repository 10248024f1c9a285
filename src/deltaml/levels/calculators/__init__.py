"""The programs that compute levels.

A calculator is a module with `run(molecule, calculation)`, which returns named arrays or raises `Failure`:
`value` in kcal/mol for the tasks `energy` and `gap`, and `positions` for `relax`. If it takes options, it also has
`check(method, options)`, which raises ValueError for bad ones when the study is read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import Any, Literal

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules.molecule import Molecule
from deltaml.storage.cache import digest

Task = Literal["energy", "gap", "relax"]
Electronic = Mapping[str, Sequence[Mapping[str, np.ndarray]]]
"""For each program that gives features, its arrays for each molecule."""


class Failure(Exception):
    """This molecule has no result, and trying again would not give one."""


@dataclass(frozen=True, eq=False)
class Program:
    """A calculator. Its results are cached under a revision, to be raised with any edit that changes them.

    An edit that changes one task alone raises its entry in `task_revisions`, so that other stored results stay valid.
    """

    module: str
    package: str
    kind: Literal["total", "formation"]
    seconds: float  # one core's time for a molecule of about 20 atoms; sizes the chunks
    timeout: float = 600
    options: dict[str, Any] = field(default_factory=dict)  # the level keys that it takes, with their defaults
    fast: bool = False  # whether it relaxes, and gives electronic features
    memory: float = 90e6  # bytes of one process
    revision: int = 1
    task_revisions: Mapping[Task, int] = field(default_factory=dict)  # added to `revision`

    @property
    def name(self) -> str:
        return self.module.rpartition(".")[2]


def _pyscf(seconds: float, memory: float = 2e9) -> Program:
    options = {"basis": None, "frozen_core": False, "cartesian": False, "dispersion": None, "density_fit": False}
    module = "deltaml.levels.calculators.abinitio"
    return Program(module, "pyscf", "total", seconds, 7 * 86400, options, memory=memory, revision=2)


_MOPAC = Program(
    "deltaml.levels.calculators.mopac",
    "mopactools",
    "formation",
    0.004,
    fast=True,
    revision=2,
    task_revisions={"relax": 1},
)
_FUNCTIONAL = _pyscf(20)
_GRID = {"xc": "lda", "spacing": 0.08, "margin": 4.0}

METHODS = {
    **dict.fromkeys(("pm7", "pm6", "pm6-d3h4", "pm6-org", "am1", "rm1"), _MOPAC),
    "gfn2": Program("deltaml.levels.calculators.xtb", "tblite", "total", 0.006, fast=True, revision=2),
    **dict.fromkeys(("hf", "mp2"), _pyscf(5)),
    **dict.fromkeys(("ccsd", "ccsd(t)"), _pyscf(200, 4e9)),
    "realspace": Program("deltaml.levels.calculators.realspace", "pyscf", "total", 100, 86400, _GRID, memory=2e9),
}

_RELAXATION_STEPS = 25
_COPPER = 29
_CONDA_PACKAGES = {"tblite": "tblite-python"}
_release = cache(version)


def absence(method: str) -> str:
    """Why a method's program cannot run here, with the cure, or nothing."""
    program = program_of(method)
    package = program.package
    try:
        import_module(package)
        import_module(program.module)
        _release(package)
    except Exception as error:  # a binding whose library is missing or too old can raise anything
        if isinstance(error, ModuleNotFoundError) and error.name == package:
            return f"{method} needs {package}, which is not installed: pip install {package}"
        cause = " ".join(str(error).split()).rstrip(".")
        return (
            f"{method} needs {package}, which does not load ({cause}). Install it again: pip install "
            f"--force-reinstall {package}, or conda install -c conda-forge {_CONDA_PACKAGES.get(package, package)}"
        )
    return ""


def dispersion_of(method: str, options: Mapping[str, Any]) -> str | None:
    """A level's `dispersion` as PySCF must be given it. To D4, `wb97x` means ωB97X-V without its VV10."""
    dispersion = options.get("dispersion")
    if method == "wb97x" and dispersion in ("d4", "d4atm", "d42b"):
        return f"{dispersion}:wb97x-2008"
    return dispersion


def program_of(method: str) -> Program:
    """The program that runs a method. Any name that is not in `METHODS` is a density functional."""
    return METHODS.get(method, _FUNCTIONAL)


@dataclass(frozen=True)
class Calculation:
    """What to compute for each molecule, after relaxing it with the method that `geometry` names, if any."""

    method: str
    task: Task = "energy"
    geometry: str = "as_given"
    timeout: float | None = None
    options: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def program(self) -> Program:
        return program_of(self.method)

    @property
    def limit(self) -> float:
        """The seconds after which one molecule is given up."""
        return self.timeout or self.program.timeout

    @property
    def relaxation(self) -> "Calculation | None":
        """The calculation that gives this one its geometries."""
        return relaxation(self.geometry, self.timeout)

    @property
    def seconds(self) -> float:
        """A rough time for one molecule."""
        return self.program.seconds * (_RELAXATION_STEPS if self.task == "relax" else 1)

    @property
    def revision(self) -> int:
        """The revision under which the results are cached."""
        own_parameters = dispersion_of(self.method, self.options) != self.options.get("dispersion")
        revised_dispersion = own_parameters and self.task == "energy"
        return self.program.revision + self.program.task_revisions.get(self.task, 0) + int(revised_dispersion)

    def revision_for(self, molecule: Molecule) -> int:
        """A molecule's own revision, which is 0 unless an edit changed the results of such molecules alone."""
        free_atom = self.program.name == "abinitio" and len(molecule.numbers) == 1
        unfitted_copper = self.method == "pm6-org" and _COPPER in molecule.numbers
        return int(free_atom or unfitted_copper)

    @property
    def settings(self) -> dict[str, object]:
        """All that a result depends on, besides the molecule. A program that cannot run here is refused."""
        if reason := absence(self.method):
            raise Refusal(reason)
        program = self.program
        release = f"{program.package} {_release(program.package)}"
        return {
            "method": self.method,
            "task": self.task,
            **self.options,
            "program": release,
            "revision": self.revision,
        }

    @property
    def name(self) -> str:
        """A folder name for the results."""
        return f"{''.join(filter(str.isalnum, self.method))}-{self.task}-{digest(self.settings)[:12]}"


def relaxation(geometry: str, timeout: float | None) -> Calculation | None:
    """The calculation behind a `geometry` setting."""
    return None if geometry == "as_given" else Calculation(geometry, "relax", timeout=timeout)
