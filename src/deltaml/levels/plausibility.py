"""Refusal of values that cannot be of their declared unit and kind.

Two rough rules set the scale. A bonded molecule's atomization energy is near minus its atoms' heats of formation,
and an all-electron total energy is 0 to 7% below −Σ Z^2.4 / 2 hartree. Medians are used, so outliers refuse nothing.

Size can rule a unit and kind out, but seldom proves one: a total of valence electrons in hartree is as large as an
atomization energy in eV. So one is named only if the values also vary with the formula as that kind does.
"""

from typing import NamedTuple

import numpy as np

from deltaml.errors import Refusal
from deltaml.levels.kinds import ATOM_HEATS, ENERGIES, Kind
from deltaml.molecules.graphs import bonds
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.units import ENERGY, HARTREE

_ENOUGH = 500
_LARGEST_SCATTER = 0.25  # of atomization energies about their estimate
_CLEARLY_LESS = 0.7  # A scatter is clearly less than another if it is below this share of it.


class Reading(NamedTuple):
    """What a column of numbers is taken for."""

    unit: str
    kind: str


def _valence_shell(z: int) -> tuple[int, float]:
    """An atom's valence electrons, and their energy in hartree by Slater's rules. Rough beyond the main groups."""
    if z <= 2:
        return z, -0.5 * z * (0.7 * z + 0.3) ** 2
    # The core's electrons, the effective quantum number, and the effective charge less 0.65 for each valence electron
    shells = ((2, 2, 0.65), (10, 3, 1.55), (18, 3.7, 1.55), (28, 3.7, 3.05), (36, 4, 1.55), (46, 4, 3.05))
    core, quantum_number, offset = max(shell for shell in shells if shell[0] < z)
    electrons = min(z - core, 10)
    return electrons, -0.5 * electrons * ((offset + 0.65 * electrons) / quantum_number) ** 2


_VALENCE_ELECTRONS, _VALENCE_ENERGIES = np.transpose([_valence_shell(z) for z in range(len(ATOM_HEATS))])


def check_kind(values: np.ndarray, unit: str, kind: Kind, molecules: list[Molecule], place: str) -> None:
    """Refuse `values`, given in `unit`, that are far from any of their kind. The message says what would fit."""
    known = np.flatnonzero(np.isfinite(values))
    known = known[:: 1 + len(known) // _ENOUGH]
    if kind not in ENERGIES or not len(known):
        return
    scales = Scales([molecules[index] for index in known])
    values = values[known]
    if scales.allow(kind, values, unit):
        return
    remedy = _remedy(scales, values, Reading(unit, kind))
    raise Refusal(f"{place}: values such as {np.median(values):.6g} cannot be {kind} energies in {unit}. {remedy}")


def _remedy(scales: Scales, values: np.ndarray, declared: Reading) -> str:
    if evident := scales.evident_reading(values):
        changes = [f"`{key}: {value}`" for key, value in evident._asdict().items() if value != getattr(declared, key)]
        if changes:
            return f"They are probably {evident.kind} energies in {evident.unit}: declare {' and '.join(changes)}"
    if scales.evident_reading(-values) == declared:
        return "Bound molecules are negative here: declare `negate: true`"
    return (
        "Their size does not tell what they are. Check the `unit`, the sign (`negate: true` if bound molecules are "
        "positive) and the `kind`: `total` (also of valence electrons alone), `atomization`, `formation`, "
        "`interaction` (of a complex), `relative` (of conformers), `reaction`, `extensive` (such as a solvation "
        "energy) or `intensive` (such as a gap)"
    )


def check_scale(target: np.ndarray, baseline: np.ndarray, names: tuple[str, str]) -> None:
    """Refuse a baseline of its target's kind whose size differs from the target's as two units do."""
    both = np.isfinite(target) & np.isfinite(baseline) & (target != 0) & (baseline != 0)
    if both.sum() < 3:
        return
    low, middle, high = np.percentile(np.abs(target[both] / baseline[both]), [25, 50, 75])
    factor = max(middle, 1 / middle)
    if factor > 12 or (3.7 < factor < 4.7 and high < 1.25 * low):
        smaller, larger = names if middle < 1 else names[::-1]
        raise Refusal(f"level `{smaller}` is about {factor:.3g} times smaller than `{larger}`: check each one's `unit`")


def _scatter(values: np.ndarray, estimates: np.ndarray) -> float:
    """How far four values in five are, at most, from a common multiple of their estimates, as a share of it."""
    ratios = values / estimates
    middle = np.median(ratios)
    return float(np.percentile(np.abs(ratios / middle - 1), 80)) if middle else np.inf


class Scales:
    """Rough energies of each kind for some molecules, in kcal/mol."""

    def __init__(self, molecules: list[Molecule]) -> None:
        flat = flatten(molecules)
        self.sizes = np.diff(flat.offsets)
        self.electrons = -flat.totals(0.5 * HARTREE * flat.numbers**2.4)
        self.binding = -flat.totals(ATOM_HEATS[flat.numbers])
        self.valence = HARTREE * flat.totals(_VALENCE_ENERGIES[flat.numbers]) + np.nan_to_num(self.binding)
        self.tight_binding = -0.5 * HARTREE * flat.totals(_VALENCE_ELECTRONS[flat.numbers])
        loose = np.bincount(bonds(flat)[0], minlength=len(flat.numbers)) == 0
        neutral = np.array([molecule.charge == 0 for molecule in molecules])
        self.ordinary = (flat.totals(loose.astype(int)) == 0) & (self.binding < 0) & neutral

    def _bound(self, values: np.ndarray) -> float:
        """The share of the usual atomization energy, in neutral molecules whose atoms are all bonded; else NaN."""
        return float(np.median(values[self.ordinary] / self.binding[self.ordinary])) if self.ordinary.any() else np.nan

    def evident_reading(self, values: np.ndarray) -> Reading | None:
        """The unit and kind of the values, if nothing else would explain them as well."""
        if total_unit := self._all_electron_unit(values):
            return Reading(total_unit, "total")
        for unit, factor in ENERGY.items():
            if 0.75 < self._bound(values * factor) < 1.3 and self._follow_atomization(values):
                return Reading(unit, "atomization")
        return None

    def _all_electron_unit(self, values: np.ndarray) -> str | None:
        """The unit in which the values are all-electron totals, unless they may be smaller energies in another."""
        unit = next((unit for unit, factor in ENERGY.items() if self.resemble("total", values * factor)), None)
        if unit is None:
            return None
        totals = 1.022 * self.electrons + np.nan_to_num(self.binding)  # within 1% for compounds of H to F
        scatter = _scatter(values, totals)
        if scatter < 0.01 and abs(np.median(values * ENERGY[unit] / totals) - 1) < 0.01:
            return unit
        rival_scatters = []
        for factor in (factor for other, factor in ENERGY.items() if other != unit):
            if 0.85 < self._bound(values * factor) < 1.3:
                rival_scatters.append(_scatter(values[self.ordinary], self.binding[self.ordinary]))
            if 0.9 < np.median(values * factor / self.valence) < 1.1:
                rival_scatters.append(_scatter(values, self.valence))
        return unit if all(scatter + 0.01 < _CLEARLY_LESS * rival for rival in rival_scatters) else None

    def _follow_atomization(self, values: np.ndarray) -> bool:
        """Whether the values follow atomization energies clearly better than a constant or a total of their size."""
        rivals = [np.ones(len(values))]
        # Pseudopotentials give 1.0 of the valence estimate and MOPAC's methods 0.7. DFTB gives 0.9 of the other.
        for totals, lowest, highest in ((self.valence, 0.6, 1.15), (self.tight_binding, 0.7, 1.5)):
            shares = [np.median(values * factor / totals) for factor in ENERGY.values()]
            if any(lowest < share < highest for share in shares):
                rivals.append(totals)
        bonded = values[self.ordinary]
        scatter = _scatter(bonded, self.binding[self.ordinary])
        least_rival = min(_scatter(bonded, rival[self.ordinary]) for rival in rivals)
        return scatter < _LARGEST_SCATTER and scatter < _CLEARLY_LESS * least_rival

    def resemble(self, kind: str, values: np.ndarray) -> bool:
        if kind == "total":
            return bool(np.mean(np.abs(values / self.electrons - 1.035) < 0.045) > 0.8)
        return kind == "atomization" and 0.55 < self._bound(values) < 1.7

    def allow(self, kind: str, values: np.ndarray, unit: str) -> bool:
        energies = values * ENERGY[unit]
        if total_unit := self._all_electron_unit(values):
            if kind == "total":
                return unit == total_unit
            if not self.resemble("atomization", energies) or np.mean(self.ordinary) < 0.5:
                return False
        if kind == "total":
            return bool(np.median(energies / self.electrons) < 1.2 and np.median(energies / self.sizes) < -200)
        bound = self._bound(energies)
        if np.isnan(bound):
            return bool(np.median(energies / self.sizes) > -600)
        if kind == "atomization":
            return 0.2 < bound < 2.5
        return abs(bound) < 3 and not (0.85 < bound < 1.25 and np.median(self.sizes) > 6)
