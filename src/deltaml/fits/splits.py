"""Outer folds, the rank of each training molecule, and inner folds. None of them looks at a label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules.families import family_labels
from deltaml.molecules.graphs import components, geometry_labels, graph_labels
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.molecules.sampling import lots
from deltaml.molecules.trajectories import correlation_lag

_CLUSTERS_A_FOLD = 4
_STRETCHES_A_FOLD = 2
_NEVER_TESTED = -1


class Splitting(NamedTuple):
    """How to split. `grouping` is graph, geometry, formula, cluster, trajectory, or column for the user's own."""

    outer: int = 5
    seed: int = 0
    grouping: str = "graph"
    holdout: float | None = None  # a count or a share
    larger_than: int | None = None  # heavy atoms
    whole_groups: bool = False  # whether a label means nothing apart from its group
    own_test: bool = False  # whether the user says which molecules are tested

    @property
    def fold_count(self) -> int:
        """A test set of any kind is a single split."""
        return 1 if self.larger_than or self.holdout or self.own_test else self.outer


class Members(NamedTuple):
    """One fold's molecules, by their places among those that were split."""

    training: np.ndarray  # in order of rank
    test: np.ndarray


@dataclass(frozen=True)
class Splits:
    """The folds of n molecules."""

    groups: np.ndarray  # (n,)
    folds: np.ndarray  # (n,) the outer fold that tests each molecule, or −1
    ranking: np.ndarray  # the molecules in the order in which training sets take them
    fold_count: int  # 0 if some fold would be empty
    grouping: str  # what was kept together
    gap: int = 0  # in a trajectory, so many frames to each side of a tested one are not trained on

    def members(self, fold: int) -> Members:
        tested = self.folds == fold
        excluded = np.convolve(tested, np.ones(2 * self.gap + 1))[self.gap :][: len(tested)] > 0
        return Members(self.ranking[~excluded[self.ranking]], np.flatnonzero(tested))

    @property
    def largest_size(self) -> int:
        """The most training molecules that every fold can supply."""
        return min((len(self.members(fold).training) for fold in range(self.fold_count)), default=0)

    def check_sizes(self, sizes: Sequence[int]) -> None:
        """Refuse sizes that some fold cannot supply."""
        most = self.largest_size
        if sizes and (self.folds == _NEVER_TESTED).all():
            raise Refusal("validation: no molecule of the test set is usable and has a label")
        if too_large := [size for size in sizes if size > most]:
            raise Refusal(
                f"sizes: {', '.join(map(str, too_large))} cannot be supplied. The {len(self.folds)} usable labels "
                f"({self.groups.max() + 1} distinct) give every fold at most {most} to train on. "
                "Labels of one group, reactions that share a species, and neighbouring frames stay on one side. "
                "Lower the size, add labels, or change `validation`"
            )


def split(
    molecules: Sequence[Molecule],
    splitting: Splitting,
    own_groups: Sequence[str] | None = None,
    links: Sequence[Sequence[int]] = (),
    tested: np.ndarray | None = None,
) -> Splits:
    """Deal whole groups into folds. Where bond graphs would leave a fold almost empty, geometries are the groups.

    If those are the frames of a trajectory, stretches of it are. The molecules at the places of each of the `links`
    join their groups. `tested` is a mask of the user's own test set.
    """
    ids = [molecule.id for molecule in molecules]
    shuffled = np.argsort(lots(ids, splitting.seed, "folds"))
    groups = _linked(_groups(molecules, splitting, own_groups), links)
    if splitting.whole_groups and not own_groups:  # an ion does not share its neutral molecule's zero
        states = [(molecule.charge, molecule.multiplicity) for molecule in molecules]
        _, groups = np.unique(np.column_stack([groups, states]), axis=0, return_inverse=True)
    folds = _dealt(groups, shuffled, splitting.outer)
    smallest_fold = np.bincount(folds, minlength=splitting.outer).min()
    may_regroup = splitting.grouping == "graph" and not splitting.whole_groups
    if may_regroup and smallest_fold < len(ids) / splitting.outer / 5:
        return _regrouped(molecules, splitting, links, tested)
    if splitting.holdout:
        folds = np.where(_held_out(groups, shuffled, splitting.holdout), 0, _NEVER_TESTED)
    if splitting.larger_than:
        flat = flatten(molecules)
        larger = flat.totals((flat.numbers > 1).astype(int)) > splitting.larger_than
        folds = np.where(np.isin(groups, groups[larger]), 0, _NEVER_TESTED)
    complete = len(np.unique(folds)) == max(2, splitting.fold_count)
    ranking = np.argsort(lots(ids, splitting.seed, "rank"))
    if tested is not None:
        folds = np.where(tested, 0, _NEVER_TESTED)
        complete = bool(tested.any() and not tested.all())
        ranking = ranking[~_gives_away(molecules, tested, links)[ranking]]
    if splitting.whole_groups:
        _, first_ranks, group_of = np.unique(groups[ranking], return_index=True, return_inverse=True)
        ranking = ranking[np.argsort(first_ranks[group_of], kind="stable")]
    return Splits(groups, folds, ranking, splitting.fold_count if complete else 0, splitting.grouping)


def inner_folds(groups: np.ndarray, count: int) -> np.ndarray:
    """The inner fold of each label of a training set in rank order. A single group is split by label."""
    order = np.arange(len(groups))
    several_groups = len(set(groups.tolist())) > 1
    return _dealt(groups if several_groups else order, order, count)


def _regrouped(
    molecules: Sequence[Molecule], splitting: Splitting, links: Sequence[Sequence[int]], tested: np.ndarray | None
) -> Splits:
    """By geometry, or in stretches of a trajectory. A gap takes at most a third of a stretch."""
    stretch = len(molecules) // (_STRETCHES_A_FOLD * splitting.outer)
    lag = correlation_lag(molecules, max(1, stretch // 3)) if stretch and not links else 0
    if not lag:
        return split(molecules, splitting._replace(grouping="geometry"), links=links, tested=tested)
    stretches = np.arange(len(molecules)) * _STRETCHES_A_FOLD * splitting.outer // len(molecules)
    geometries = geometry_labels(molecules)
    _, first_frames = np.unique(geometries, return_index=True)
    names = stretches[first_frames[geometries - geometries.min()]].astype(str).tolist()
    splits = split(molecules, splitting._replace(grouping="trajectory"), names, tested=tested)
    return replace(splits, gap=lag if tested is None else 0)


def _gives_away(molecules: Sequence[Molecule], tested: np.ndarray, links: Sequence[Sequence[int]]) -> np.ndarray:
    """A mask of the tested molecules and, unless they stand for reactions, of any with the same structure."""
    if links:
        return tested
    states = [(molecule.charge, molecule.multiplicity) for molecule in molecules]
    _, structures = np.unique(np.column_stack([geometry_labels(molecules), states]), axis=0, return_inverse=True)
    return np.isin(structures, structures[tested])


def _groups(molecules: Sequence[Molecule], splitting: Splitting, own_groups: Sequence[str] | None) -> np.ndarray:
    if splitting.grouping == "graph":
        names = graph_labels(flatten(molecules))
    elif splitting.grouping == "geometry":
        names = geometry_labels(molecules)
    elif splitting.grouping == "cluster":
        names = family_labels(flatten(molecules), _CLUSTERS_A_FOLD * splitting.outer, splitting.seed)
    elif splitting.grouping == "formula":
        names = np.array([molecule.formula for molecule in molecules])
    else:
        names = np.array(own_groups)
    _, groups = np.unique(names, return_inverse=True)
    return groups


def _linked(groups: np.ndarray, links: Sequence[Sequence[int]]) -> np.ndarray:
    if not links:
        return groups
    first = [link[0] for link in links for _ in link]
    second = [place for link in links for place in link]
    return components(groups.max() + 1, groups[first], groups[second]).astype(int)[groups]


def _held_out(groups: np.ndarray, order: np.ndarray, holdout: float) -> np.ndarray:
    """Whole groups, as they first appear in `order`, until they hold that count or share of the molecules."""
    count = holdout if holdout >= 1 else round(holdout * len(groups))
    names, first_places, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    by_appearance = np.argsort(first_places)
    taken_before = np.cumsum(sizes[by_appearance]) - sizes[by_appearance]
    return np.isin(groups, names[by_appearance][taken_before < count])


def _dealt(groups: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """Deal whole groups, as they first appear in `order`, each to the fold that is smallest so far.

    Groups large enough to unbalance the folds go first.
    """
    _, first_places, group_of, sizes = np.unique(
        groups[order], return_index=True, return_inverse=True, return_counts=True
    )
    priority = np.where(sizes > max(1, len(groups) / count / 20), sizes, 0)
    fold_sizes = [0] * count
    fold_of_group = np.empty(len(sizes), dtype=int)
    for group in np.lexsort((first_places, -priority)).tolist():
        smallest = fold_sizes.index(min(fold_sizes))
        fold_of_group[group] = smallest
        fold_sizes[smallest] += sizes[group]
    folds = np.empty(len(groups), dtype=int)
    folds[order] = fold_of_group[group_of]
    return folds
