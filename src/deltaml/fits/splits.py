"""Outer folds, the rank of each training molecule, and inner folds. None of them looks at a label."""

from collections.abc import Sequence

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules.families import family_labels
from deltaml.molecules.graphs import geometry_labels, graph_labels
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.molecules.sampling import lots
from deltaml.storage.hdf import Record
from deltaml.study.schema import Validation

_CLUSTERS_A_FOLD = 4


def split(molecules: Sequence[Molecule], validation: Validation, named: Sequence[str] | None = None) -> Record:
    """For each molecule: its `groups` number, and the one of the outer `folds` that tests it (−1 for none).

    `named` are the user's own groups. `ranking` lists the molecules in the order in which training sets take them,
    and `grouping` says what was kept together. If some fold would be empty, the `count` of folds is 0.
    """
    ids = [molecule.id for molecule in molecules]
    shuffled = np.argsort(lots(ids, validation.seed, "folds"))
    grouping = validation.group if isinstance(validation.group, str) else "column"
    groups = _groups(molecules, grouping, named, validation)
    folds = _dealt(groups, shuffled, validation.outer)
    if grouping == "graph" and np.bincount(folds, minlength=validation.outer).min() < len(ids) / validation.outer / 5:
        grouping, groups = "geometry", _groups(molecules, "geometry", None, validation)
        folds = _dealt(groups, shuffled, validation.outer)
    if validation.holdout:
        count = validation.holdout if validation.holdout >= 1 else round(validation.holdout * len(ids))
        names, first, sizes = np.unique(groups[shuffled], return_index=True, return_counts=True)
        order = np.argsort(first)
        folds = np.where(np.isin(groups, names[order][np.cumsum(sizes[order]) - sizes[order] < count]), 0, -1)
    if validation.larger_than:
        flat = flatten(molecules)
        larger = flat.totals((flat.numbers > 1).astype(int)) > validation.larger_than
        folds = np.where(np.isin(groups, groups[larger]), 0, -1)
    return {
        "groups": groups,
        "folds": folds,
        "count": validation.folds if len(np.unique(folds)) == max(2, validation.folds) else 0,
        "ranking": np.argsort(lots(ids, validation.seed, "rank")),
        "grouping": grouping,
    }


def _groups(
    molecules: Sequence[Molecule], grouping: str, named: Sequence[str] | None, validation: Validation
) -> np.ndarray:
    if grouping == "graph":
        labels = graph_labels(flatten(molecules))
    elif grouping == "geometry":
        labels = geometry_labels(molecules)
    elif grouping == "cluster":
        labels = family_labels(flatten(molecules), _CLUSTERS_A_FOLD * validation.outer, validation.seed)
    else:
        labels = np.array(named or [molecule.formula for molecule in molecules])
    return np.unique(labels, return_inverse=True)[1]


def members(splits: Record, fold: int) -> tuple[np.ndarray, np.ndarray]:
    """A fold's training molecules in order of rank, and its test molecules."""
    ranking, folds = splits["ranking"], splits["folds"]
    return ranking[folds[ranking] != fold], np.flatnonzero(folds == fold)


def check_sizes(splits: Record, sizes: Sequence[int]) -> None:
    """Refuse sizes that some fold cannot supply."""
    most = min((len(members(splits, fold)[0]) for fold in range(splits["count"])), default=0)
    if too_large := [size for size in sizes if size > most]:
        raise Refusal(
            f"sizes: {', '.join(map(str, too_large))} cannot be supplied. The {len(splits['folds'])} usable molecules "
            f"({splits['groups'].max() + 1} distinct) give every fold at most {most} to train on. "
            "Lower the size, add molecules, or change `validation`"
        )


def inner_folds(groups: np.ndarray, count: int) -> np.ndarray:
    """The inner fold of each molecule of a training set in rank order. A single group is split by molecule."""
    order = np.arange(len(groups))
    return _dealt(groups if len(set(groups.tolist())) > 1 else order, order, count)


def _dealt(groups: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """Deal whole groups, as they first appear in `order`, each to the fold that is smallest so far.

    Groups large enough to unbalance the folds go first.
    """
    _, first, inverse, sizes = np.unique(groups[order], return_index=True, return_inverse=True, return_counts=True)
    loads = [0] * count
    homes = np.empty(len(sizes), dtype=int)
    large = np.where(sizes > max(1, len(groups) / count / 20), sizes, 0)
    for group in np.lexsort((first, -large)).tolist():
        homes[group] = home = loads.index(min(loads))
        loads[home] += sizes[group]
    folds = np.empty(len(groups), dtype=int)
    folds[order] = homes[inverse]
    return folds
