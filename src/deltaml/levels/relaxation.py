"""Whether a relaxation gave the structure that it was given, or turned a point that is no minimum into another one.

A minimum of one level is seldom quite a minimum of another, and its soft torsions may turn far. So no distance alone
tells a transition state, a scan point or a trajectory frame from an ordinary structure: the energies decide.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from deltaml.molecules.graphs import graph_labels, sorted_distances, stretch
from deltaml.molecules.internals import Internals
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten

Energies = Callable[[Sequence[Molecule]], Sequence[float]]
"""Single points of the relaxing method, in kcal/mol. NaN stands for a failure."""

_TWIST = 20.0  # degrees
_BARRIER = 8.0  # kcal/mol. Minima of DFT and of force fields seldom lose as much by twisting
_PURE_BARRIER = 5.0  # enough, if bond lengths and angles explain none of it
_LOW_BARRIER = 2.5  # enough, if it ends where another structure of the set does

_PARTIAL_BOND = 1.55  # times the sum of the covalent radii
_PARTING = 1.25  # the factor by which a partial bond grows as it breaks
_PARTING_FALL = 5.0  # kcal/mol

_THERMAL_FALL = 0.2  # kcal/mol a vibration. kT/2 is 0.3 at 300 K

_SAME_STRUCTURE = 0.1  # Å, between sorted distances
_OTHER_BOND = 0.04  # Å


@dataclass
class Relaxed:
    """A structure as `given`, and the `minimum` that it was relaxed to. `audit` fills in the energies that it needs."""

    given: Molecule
    minimum: Molecule
    fall: float = np.nan  # the energy lost
    twisting_fall: float = np.nan  # the part that is left when bond lengths and angles are those of the minimum

    @cached_property
    def internals(self) -> Internals:
        return Internals(self.given)

    @cached_property
    def twist(self) -> float:
        return self.internals.largest_twist(self.given.positions, self.minimum.positions)

    @cached_property
    def parts(self) -> bool:
        """Whether two atoms that were partly bonded have moved apart."""
        before = stretch(self.given.numbers, self.given.positions)
        after = stretch(self.given.numbers, self.minimum.positions)
        return bool(np.any((before < _PARTIAL_BOND) & ~self.internals.bonded & (after > _PARTING * before)))

    @property
    def hot(self) -> bool:
        vibrations = max(3 * len(self.given.numbers) - 6, 1)
        return self.internals.vibrates and self.fall > _THERMAL_FALL * vibrations

    def slid(self, barrier: float, share: float = 0.75) -> bool:
        """Whether it lost more than `barrier`, and at least this `share` of that by twisting."""
        return self.twist > _TWIST and self.fall > barrier and self.twisting_fall > share * self.fall


def refusal(method: str, cause: str) -> str:
    """The status of a structure for which `audit` or `merged` found this cause."""
    return f"{method} relaxation changed the structure: {cause}. To keep it as it is, use `geometry: as_given`"


def audit(relaxed: Sequence[Relaxed], energies: Energies) -> list[str]:
    """For each structure, why its minimum cannot stand for it; or nothing."""
    _measure(relaxed, energies)
    causes = [_cause(each) for each in relaxed]
    for family in _families(relaxed):
        members = [relaxed[index] for index in family]
        if 2 * sum(each.hot for each in members) >= len(members) > 2:
            for index in family:
                causes[index] = causes[index] or "it is a frame of a trajectory, as the others of this molecule show"
        elif sum(each.slid(_BARRIER) for each in members) > 2:
            for index in family:
                if relaxed[index].twist > _TWIST:
                    causes[index] = causes[index] or "it is a point of a scan, as the others of this molecule show"
        elif any(each.slid(_LOW_BARRIER) for each in members):
            for place, other in _merged_in_family(members):
                if members[place].slid(_LOW_BARRIER) or members[other].slid(_LOW_BARRIER):
                    causes[family[place]] = causes[family[place]] or _became(members[other])
    return causes


def merged(relaxed: Sequence[Relaxed]) -> dict[int, str]:
    """The structures that relaxation moved onto another one of the set, each with that cause.

    Their difference would be zero by construction, however slight the barrier between them.
    """
    causes: dict[int, str] = {}
    for family in _families(relaxed):
        members = [relaxed[index] for index in family]
        for place, other in _merged_in_family(members):
            causes.setdefault(family[place], _became(members[other]))
    return causes


def _measure(relaxed: Sequence[Relaxed], energies: Energies) -> None:
    suspects = [each for each in relaxed if each.twist > _TWIST or each.parts or each.internals.vibrates]
    ends = [molecule for each in suspects for molecule in (each.given, each.minimum)]
    given, lowest = np.reshape(energies(ends), (-1, 2)).T
    for each, fall in zip(suspects, (given - lowest).tolist(), strict=True):
        each.fall = fall

    twisted = [place for place, each in enumerate(suspects) if each.twist > _TWIST and each.fall > _LOW_BARRIER]
    halfway = [
        replace(each.given, positions=each.internals.with_frame_of(each.minimum.positions))
        for each in map(suspects.__getitem__, twisted)
    ]
    for place, energy in zip(twisted, energies(halfway), strict=True):
        suspects[place].twisting_fall = energy - lowest[place]


def _cause(each: Relaxed) -> str:
    fall = f"fell by {each.fall:.1f} kcal/mol"
    if each.parts and each.fall > _PARTING_FALL:
        return f"it {fall} as a partial bond broke, like a transition state"
    if each.slid(_BARRIER) or each.slid(_PURE_BARRIER, share=1.0):
        return f"it {fall} as it twisted by {each.twist:.0f}°, like a transition state or a scan point"
    if each.hot:
        return f"it {fall} as its vibrations came to rest, like a frame of a trajectory"
    return ""


def _became(other: Relaxed) -> str:
    return f"it became the same structure as `{other.given.id}`"


def _families(relaxed: Sequence[Relaxed]) -> list[list[int]]:
    """The places of structures that share a bond graph and a state, where there are several."""
    if not relaxed:
        return []
    graphs = graph_labels(flatten([each.minimum for each in relaxed])).tolist()
    families = defaultdict(list)
    for index, (each, graph) in enumerate(zip(relaxed, graphs, strict=True)):
        families[graph, len(each.given.numbers), each.given.charge, each.given.multiplicity].append(index)
    return [family for family in families.values() if len(family) > 1]


def _merged_in_family(members: Sequence[Relaxed]) -> Iterator[tuple[int, int]]:
    """The place of each member that moved to the minimum of an unlike member, and the place of that one."""
    starts = sorted_distances([each.given for each in members])
    ends = sorted_distances([each.minimum for each in members])
    moved = np.abs(starts - ends).max(axis=1)
    waiting = np.argsort(moved, kind="stable")
    while len(waiting):
        together = np.abs(ends[waiting] - ends[waiting[0]]).max(axis=1) < _SAME_STRUCTURE
        (nearest, *others), waiting = waiting[together].tolist(), waiting[~together]
        for other in others:
            apart = np.abs(starts[other] - starts[nearest]).max() > _SAME_STRUCTURE
            reshaped = apart and (members[other].twist > _TWIST or moved[other] > _SAME_STRUCTURE)
            if reshaped or _bonds_differ(members[other], members[nearest]):
                yield other, nearest
            moved_alike = moved[nearest] > max(_SAME_STRUCTURE, 0.75 * moved[other])  # so neither is the minimum
            if reshaped and (members[nearest].twist > _TWIST or moved_alike):
                yield nearest, other


def _bonds_differ(one: Relaxed, other: Relaxed) -> bool:
    first, second = (np.sort(each.internals.lengths(each.given.positions)) for each in (one, other))
    return first.shape == second.shape and bool(np.abs(first - second).max(initial=0) > _OTHER_BOND)
