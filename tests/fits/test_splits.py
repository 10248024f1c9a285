import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import g2, moved, small_molecules

from deltaml.fits.splits import Splitting, inner_folds, split
from deltaml.molecules.molecule import Molecule


def conformers(count, copies):
    molecules = [moved(molecule, copy) for copy in range(copies) for molecule in small_molecules(count, copy)]
    for index, molecule in enumerate(molecules):
        molecule.id = str(index)
    return molecules


@given(st.integers(0, 1000), st.integers(2, 6))
def test_conformers_share_outer_and_inner_folds(seed, outer):
    splits = split(conformers(20, 3), Splitting(outer=outer, seed=seed))
    assert splits.grouping == "graph"
    assert len(set(splits.groups)) == 20
    assert (splits.folds.reshape(3, 20) == splits.folds[:20]).all()
    train, test = splits.members(0)
    assert sorted([*train, *test]) == list(range(60))
    groups = splits.groups[train]
    assert len(set(zip(groups, inner_folds(groups, 4), strict=True))) == len(set(groups))


def test_folds_do_not_depend_on_the_order_of_the_file():
    molecules = small_molecules(40)
    forward, backward = split(molecules, Splitting()), split(molecules[::-1], Splitting())
    assert (forward.folds == backward.folds[::-1]).all()
    assert (forward.ranking == 39 - backward.ranking).all()


def test_a_scan_keeps_only_identical_geometries_together():
    water = g2("H2O")
    scan = [Molecule(str(i), water.numbers, water.positions * (1 + 0.005 * (i % 20))) for i in range(40)]
    splits = split([moved(molecule, seed) for seed, molecule in enumerate(scan)], Splitting())
    assert splits.grouping == "geometry"
    assert (splits.folds[:20] == splits.folds[20:]).all()
    assert np.bincount(splits.folds).tolist() == [8] * 5
