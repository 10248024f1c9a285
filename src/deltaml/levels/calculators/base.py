"""What every calculator is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules.molecule import Molecule

Task = Literal["energy", "gap", "relax", "gradient"]
Arrays = dict[str, np.ndarray]

_CONDA_PACKAGES = {"tblite": "tblite-python"}


class Failure(Exception):
    """This molecule has no result, and trying again would not give one."""


class Cost(NamedTuple):
    """What a single point takes. It sizes jobs, and changes no result."""

    seconds: float = 1  # of one core, for a molecule of about 20 atoms
    memory: float = 90e6  # bytes of one worker
    timeout: float = 600  # seconds after which a molecule is given up, unless the study sets its own
    bytes_per_atom: float = 0  # of the result
    bytes_per_pair: float = 0  # of the result, for each pair of atoms


@dataclass(frozen=True, kw_only=True)
class Calculator(ABC):
    """One method with its options. One instance lives in each worker process.

    A subclass is a frozen dataclass. Its own fields are the options that a level may give, and have defaults.
    """

    package: ClassVar[str]
    """The distribution whose version keys the cache."""
    kind: ClassVar[Literal["total", "formation"]] = "total"
    """What the task `energy` gives."""
    tasks: ClassVar[tuple[Task, ...]] = ("energy",)
    feature_prefix: ClassVar[str] = ""
    """If an `energy` run also gives electronic features, the name that they have in `descriptors/scales.csv`."""
    revision: ClassVar[int] = 1
    """Raise it with any edit that changes results."""

    method: str
    reverted: frozenset[str] = field(default=frozenset(), repr=False)
    """Corrections to leave out, for a stored model that was trained without them. Such results are never cached."""

    @abstractmethod
    def run(self, molecule: Molecule, task: Task) -> Arrays:
        """`value` in kcal/mol for `energy` and `gap`, or `positions` in Å for `relax`. Raises `Failure`.

        `gradient` gives the `value` of `energy`, and its `gradient` in kcal/mol/Å with a row for each atom.
        """

    def follow(self, molecule: Molecule) -> Callable[[np.ndarray], Arrays]:
        """The task `gradient` as a function of this molecule's positions in Å, for steps within one process."""
        return lambda positions: self.run(replace(molecule, positions=positions), "gradient")

    def may_crash(self, molecule: Molecule) -> bool:
        """Whether the program is known to take its process down on such a molecule. It then stays in a worker."""
        return False

    def load(self) -> None:  # noqa: B027 (it is optional)
        """Import the program. Each worker calls this once, before its first molecule."""

    def check(self) -> None:  # noqa: B027 (it is optional)
        """Raise ValueError for options that cannot work. This is called when a study is read."""

    def cost(self) -> Cost:
        """A rough cost."""
        return Cost()

    def task_revision(self, task: Task) -> int:
        """The revision of one task's results. An edit to one task leaves the others' stored results valid."""
        return self.revision

    def molecule_revision(self, molecule: Molecule) -> int:
        """0, unless an edit changed the results of such molecules alone."""
        return 0

    @classmethod
    def option_names(cls) -> list[str]:
        """The keys that a level may give."""
        own_fields = fields(cls)[len(fields(Calculator)) :]
        return [option.name for option in own_fields]

    @property
    def options(self) -> dict[str, Any]:
        """Every option, with defaults filled in."""
        return {name: getattr(self, name) for name in self.option_names()}

    @property
    def installed(self) -> bool:
        """Whether the package is there. This imports nothing, so it may yet fail to load."""
        return _installed_version(self.package) is not None

    @property
    def release(self) -> str:
        """The package and its version. One that is not installed is refused."""
        if not self.installed:
            raise Refusal(self.absence())
        return f"{self.package} {_installed_version(self.package)}"

    def fingerprint(self, task: Task) -> dict[str, Any]:
        """All that a result depends on, besides the molecule."""
        return {
            "method": self.method,
            "task": task,
            **self.options,
            "program": self.release,
            "revision": self.task_revision(task),
        }

    def absence(self) -> str:
        """Why the program cannot run here, with the cure, or nothing."""
        package = self.package
        not_installed = f"{self.method} needs {package}, which is not installed: pip install {package}"
        try:
            self.load()
        except Exception as error:  # a binding whose library is missing or too old can raise anything
            if isinstance(error, ModuleNotFoundError) and str(error.name).partition(".")[0] == package:
                return not_installed
            cause = " ".join(str(error).split()).rstrip(".")
            return (
                f"{self.method} needs {package}, which does not load ({cause}). Install it again: pip install "
                f"--force-reinstall {package}, or conda install -c conda-forge {_CONDA_PACKAGES.get(package, package)}"
            )
        return "" if self.installed else not_installed


@cache
def _installed_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
