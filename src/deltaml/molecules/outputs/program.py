"""What the module of a program provides, and the logic that the programs share."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from deltaml.molecules.outputs.geometry import Geometry

# Two prints of one energy may differ by this much, in hartree. Thermochemistry is printed with six decimals.
ROUNDING = Decimal("5e-6")
_KCAL_PER_HARTREE = Decimal("627.509474")

Values = dict[str, Decimal | None]


class NoEnergy(Exception):
    """Why a job that ended normally gives no energy that can be trusted."""


class Failure(NamedTuple):
    """A job failed with `cause` if the pattern `sign` occurs, and the pattern `undone` does not follow it."""

    cause: str
    sign: str
    undone: str = r"\A"


class State(NamedTuple):
    charge: int
    multiplicity: int


class Result(NamedTuple):
    """`method` names all that is compared between outputs. `values` have the keys of docs/outputs.md."""

    method: str
    values: Values


@dataclass(frozen=True)
class Program:
    """How to read one program. Each function takes the text of the output.

    `undisplaced` removes the displaced points of numerical derivatives, and the other functions get what is left.
    It and `result` may raise `NoEnergy`.
    `forces` also takes the geometry's positions, and is called only if there is an energy. It gives minus the
    derivative of that energy at those positions, in hartree/bohr, or None.
    """

    name: str
    banner: str
    failures: tuple[Failure, ...]
    geometry: Callable[[str], Geometry | None]
    state: Callable[[str], State | None]
    result: Callable[[str], Result]
    forces: Callable[[str, np.ndarray], np.ndarray | None] | None = None
    undisplaced: Callable[[str], str] = str
    without_geometry: str = "none was printed"


def not_understood(job: str) -> NoEnergy:
    """The error for a kind of job whose energy is not plainly that of the molecule as printed."""
    return NoEnergy(f"the energy of {job} is not read. Give the value that you want in a table")


def refuse_jobs(signs: dict[str, str], text: str) -> None:
    """Raise `NoEnergy` for the first kind of job whose pattern occurs."""
    for job, sign in signs.items():
        if re.search(sign, text):
            raise not_understood(job)


def confirm(energy: Decimal | None, other: Decimal | None, source: str) -> None:
    """Raise `NoEnergy` if the output gives the energy a second time, in `source`, and differently."""
    if energy is not None and other is not None and abs(energy - other) > ROUNDING:
        raise NoEnergy(f"the final energy is {energy:f}, but {source} gives {other:f}. Run a single point")


def method_name(words: Iterable[str], basis: str = "") -> str:
    """Such as `B3LYP D3BJ/6-31G(D)`. Empty words are left out."""
    level = " ".join(word for word in words if word)
    basis = basis.upper().replace("**", "(D,P)").replace("*", "(D)")
    return f"{level}/{basis}" if basis else level


def frontier(occupied: Iterable[Decimal], virtual: Iterable[Decimal]) -> Values:
    """HOMO, LUMO and gap, from the orbital energies of both spins."""
    homo = max(occupied, default=None)
    lumo = min(virtual, default=None)
    gap = None if homo is None or lumo is None else lumo - homo
    levels = {"homo": homo, "lumo": lumo, "gap": gap}
    return {key: Decimal(f"{level:.6f}") for key, level in levels.items() if level is not None}


def from_kcal(energy: Decimal | None) -> Decimal | None:
    """kcal/mol as hartree."""
    return None if energy is None else Decimal(f"{energy / _KCAL_PER_HARTREE:.8f}")


def thermochemistry(
    energy: Decimal | None,
    *,
    zpve: Decimal | None,
    enthalpy: Decimal | None,
    entropy: Decimal | None,
    temperature: Decimal | None,
) -> Values:
    """Totals from corrections: `zpve` and `enthalpy` in hartree, and `entropy` in cal/(mol K)."""
    if energy is None or zpve is None:
        return {}
    totals: Values = {"zpve": zpve, "u0": energy + zpve}
    if enthalpy is not None and entropy is not None and temperature is not None:
        entropy_term = from_kcal(temperature * entropy / 1000) or 0
        totals |= {"h": energy + enthalpy, "g": energy + enthalpy - entropy_term, "temperature": temperature}
    return totals
