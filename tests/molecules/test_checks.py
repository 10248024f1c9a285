import numpy as np
import pytest
from ase.collections import g2
from hypothesis import given
from hypothesis import strategies as st

from deltaml.molecules.checks import BOHR, Frame, checked


def frame(numbers, positions, unit=None):
    lines = range(3, 3 + len(numbers))
    return Frame(1, unit=unit, numbers=np.array(numbers), positions=np.array(positions, float), atom_lines=lines)


def pair(z, distance, unit=None):
    return frame([z, z], [[0, 0, 0], [distance, 0, 0]], unit)


def test_ordinary_molecules_are_told_from_the_same_in_bohr():
    molecules = [atoms for atoms in g2 if len(atoms) > 1]
    for scale in (1, 1 / BOHR):
        frames = list(checked((frame(atoms.numbers, atoms.positions * scale) for atoms in molecules), None))
        assert [(item.fault, item.like_bohr) for item in frames] == [(None, scale > 1)] * len(molecules)


@pytest.mark.parametrize(("z", "distance"), [(18, 3.76), (2, 2.97), (12, 3.89), (1, 1.06), (1, 0.3), (1, 5), (7, 1.7)])
def test_dimers_and_stretched_bonds_are_ordinary(z, distance):
    (item,) = checked([pair(z, distance)], None)
    assert (item.fault, item.like_bohr) == (None, False)


def test_declared_unit_wins():
    (long,), (short,) = checked([pair(1, 1.4)], "angstrom"), checked([pair(1, 1.4, "bohr")], None)
    assert (long.like_bohr, long.positions[1, 0]) == (False, 1.4)
    assert short.positions[1, 0] == pytest.approx(0.740848)
    (both,) = checked([pair(1, 1.4, "bohr")], "angstrom")
    assert "declares bohr" in both.fault[1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300])
def test_wild_coordinate_faults_its_frame_alone(value):
    bad, good = checked([pair(1, value), pair(1, 0.74)], None)
    assert (bad.fault[0], good.fault, good.bonded) == (4, None, True)


@given(st.lists(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=5), max_size=8))
def test_coincident_atoms_are_found_in_any_batch(geometries):
    frames = checked((frame([6] * len(points), np.array(points) + 1234.5) for points in geometries), None)
    assert [bool(item.fault) for item in frames] == [len(set(points)) < len(points) for points in geometries]
