"""What is asked of a calculator, and what comes back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from deltaml.levels.calculators.base import Calculator, Task
from deltaml.levels.calculators.registry import calculator_type
from deltaml.molecules.molecule import Molecule
from deltaml.storage.cache import digest

AS_GIVEN = "as_given"

Electronic = Mapping[str, Sequence[Mapping[str, np.ndarray]]]
"""Electronic features: under each calculator's `feature_prefix`, its arrays for each molecule."""

_RELAXATION_STEPS = 25


@dataclass(frozen=True)
class Calculation:
    """What to compute for each molecule, after relaxing it with the method that `geometry` names, if any."""

    calculator: Calculator
    task: Task = "energy"
    geometry: str = AS_GIVEN
    timeout: float | None = None

    @classmethod
    def of(
        cls,
        method: str,
        task: Task = "energy",
        geometry: str = AS_GIVEN,
        timeout: float | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Self:
        """The calculation of a method, by its name."""
        calculator = calculator_type(method)(method=method, **options or {})
        return cls(calculator, task, geometry, timeout)

    @property
    def method(self) -> str:
        return self.calculator.method

    @property
    def time_limit(self) -> float:
        """The seconds after which one molecule is given up."""
        return self.timeout or self.calculator.cost().timeout

    @property
    def relaxation(self) -> Calculation | None:
        """The calculation that gives this one its geometries."""
        return relaxation(self.geometry, self.timeout)

    @property
    def seconds(self) -> float:
        """A rough time for one molecule."""
        steps = _RELAXATION_STEPS if self.task == "relax" else 1
        return steps * self.calculator.cost().seconds

    @property
    def fingerprint(self) -> dict[str, Any]:
        """All that a result depends on, besides the molecule. A program that is not installed is refused."""
        return self.calculator.fingerprint(self.task)

    @property
    def label(self) -> str:
        """The method and task, in letters and digits."""
        return f"{''.join(filter(str.isalnum, self.method))}-{self.task}"

    @property
    def name(self) -> str:
        """The folder of the results in the cache."""
        return f"{self.label}-{digest(self.fingerprint)[:12]}"


@dataclass(frozen=True, slots=True)
class Outcome:
    """A calculator's arrays, or the reason why there are none.

    After a crash or a time-out, `gave_up` holds the time limit, so that a run with a longer one tries again.
    """

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    failure: str = ""
    gave_up: float = 0

    @property
    def value(self) -> float:
        """In kcal/mol, or NaN if there is none."""
        return float(self.arrays.get("value", np.nan))


Calculate = Callable[[Calculation, Sequence[Molecule]], list[Outcome]]
"""Runs a calculation on structures as they stand, with or without a cache."""


def relaxation(geometry: str, timeout: float | None) -> Calculation | None:
    """The calculation behind a `geometry` setting."""
    return None if geometry == AS_GIVEN else Calculation.of(geometry, "relax", timeout=timeout)


def electronic_at(electronic: Electronic, places: Iterable[int]) -> Electronic:
    """The features of the molecules at these places."""
    chosen = list(places)
    return {prefix: [results[place] for place in chosen] for prefix, results in electronic.items()}
