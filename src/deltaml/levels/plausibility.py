"""Refusal of values that cannot be of their declared unit and kind.

Two rough rules set the scale. A bonded molecule's atomization energy is near minus its atoms' heats of formation,
and an all-electron total energy is 0 to 7% below −Σ Z^2.4 / 2 hartree. Medians are used, so outliers refuse nothing.
"""

import numpy as np

from deltaml.errors import Refusal
from deltaml.levels.kinds import ATOM_HEATS, Kind
from deltaml.molecules.graphs import bonds
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.units import ENERGY, HARTREE

_ENOUGH = 500


def check_kind(values: np.ndarray, unit: str, kind: Kind, molecules: list[Molecule], place: str) -> None:
    """Refuse `values`, given in `unit`, that are far from any of their kind. The message says what would fit."""
    known = np.flatnonzero(np.isfinite(values))
    known = known[:: 1 + len(known) // _ENOUGH]
    if kind in ("extensive", "intensive") or not len(known):
        return
    scales = Scales([molecules[index] for index in known])
    values = values[known]
    if scales.allow(kind, values, unit):
        return
    readings = [(kind, other) for other in ENERGY] + [(k, u) for k in ("total", "atomization") for u in (unit, *ENERGY)]
    fitting = next(((k, u) for k, u in readings if scales.resemble(k, values * ENERGY[u])), None)
    if fitting:
        changes = [f"`unit: {fitting[1]}`"] * (fitting[1] != unit) + [f"`kind: {fitting[0]}`"] * (fitting[0] != kind)
        remedy = f"They are probably {fitting[0]} energies in {fitting[1]}: declare {' and '.join(changes)}"
    elif scales.resemble(kind, -values * ENERGY[unit]):
        remedy = "Bound molecules are negative here: declare `negate: true`"
    elif scales.allow("total", values, unit):
        remedy = "They could be total energies of valence electrons: declare `kind: total`"
    else:
        remedy = "Check the unit, or declare `kind: formation`, `extensive`, or `intensive` (for a gap), as fits"
    raise Refusal(f"{place}: values such as {np.median(values):.6g} cannot be {kind} energies in {unit}. {remedy}")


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


class Scales:
    def __init__(self, molecules: list[Molecule]) -> None:
        flat = flatten(molecules)
        self.sizes = np.diff(flat.offsets)
        self.electrons = -flat.totals(0.5 * HARTREE * flat.numbers**2.4)
        self.binding = -flat.totals(ATOM_HEATS[flat.numbers])
        loose = np.bincount(bonds(flat)[0], minlength=len(flat.numbers)) == 0
        neutral = np.array([molecule.charge == 0 for molecule in molecules])
        self.ordinary = (flat.totals(loose.astype(int)) == 0) & (self.binding < 0) & neutral

    def _bound(self, values: np.ndarray) -> float:
        """The share of the usual atomization energy, in neutral molecules whose atoms are all bonded; else NaN."""
        return float(np.median(values[self.ordinary] / self.binding[self.ordinary])) if self.ordinary.any() else np.nan

    def resemble(self, kind: str, values: np.ndarray) -> bool:
        if kind == "total":
            return bool(np.mean(np.abs(values / self.electrons - 1.035) < 0.045) > 0.8)
        return kind == "atomization" and 0.55 < self._bound(values) < 1.7

    def allow(self, kind: str, values: np.ndarray, unit: str) -> bool:
        energies = values * ENERGY[unit]
        if any(self.resemble("total", values * ENERGY[other]) for other in ENERGY):
            if kind == "total":
                return self.resemble("total", energies)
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
