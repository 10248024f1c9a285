"""The programs that compute levels.

A calculator is a module with `run(molecule, calculation)`, which returns named arrays or raises `Failure`:
`value` in kcal/mol for the tasks `energy` and `gap`, and `positions` for `relax`. It is imported only in workers.
"""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

from deltaml.cache import digest

Task = Literal["energy", "gap", "relax"]


class Failure(Exception):
    """This molecule has no result, and trying again would not give one."""


@dataclass(frozen=True)
class Program:
    """A calculator. Raise `revision` with any edit that changes its results: they are cached under it."""

    module: str
    package: str
    kind: Literal["total", "formation"]
    seconds: float  # one core's time for a molecule of about 20 atoms; sizes the chunks
    revision: int = 1


_MOPAC = Program("deltaml.levels.calculators.mopac", "mopactools", "formation", 0.004)

METHODS = dict.fromkeys(("pm7", "pm6", "pm6-d3h4", "pm6-org", "am1", "rm1"), _MOPAC)

_RELAXATION_STEPS = 25


@dataclass(frozen=True)
class Calculation:
    """What to compute for each molecule, after relaxing it with the method that `geometry` names, if any."""

    method: str
    task: Task = "energy"
    geometry: str = "as_given"
    timeout: float = 600

    @property
    def program(self) -> Program:
        return METHODS[self.method]

    @property
    def relaxation(self) -> "Calculation | None":
        """The calculation that gives this one its geometries."""
        return relaxation(self.geometry, self.timeout)

    @property
    def seconds(self) -> float:
        """A rough time for one molecule."""
        return self.program.seconds * (_RELAXATION_STEPS if self.task == "relax" else 1)

    @property
    def settings(self) -> dict[str, object]:
        """All that a result depends on, besides the molecule."""
        program = self.program
        release = f"{program.package} {version(program.package)}"
        return {"method": self.method, "task": self.task, "program": release, "revision": program.revision}

    @property
    def name(self) -> str:
        """A folder name for the results."""
        return f"{''.join(filter(str.isalnum, self.method))}-{self.task}-{digest(self.settings)[:12]}"


def relaxation(geometry: str, timeout: float) -> Calculation | None:
    """The calculation behind a `geometry` setting."""
    return None if geometry == "as_given" else Calculation(geometry, "relax", timeout=timeout)
