import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from support import g2, moved, plain_coulomb, small_molecules

from deltaml.descriptors.coulomb import coulomb_matrices
from deltaml.molecules.molecule import Molecule
from deltaml.units import BOHR

SYMMETRIC = ["CH3CH2OH", "CH4", "C6H6", "C2H6", "isobutane", "cyclobutane", "CO2", "C3H4_D2d", "C60", "H"]


def test_distances_are_those_of_the_full_matrices():
    molecules = small_molecules(80)
    expected = pdist([plain_coulomb(molecule, 25) for molecule in molecules], "cityblock")
    np.testing.assert_allclose(pdist(coulomb_matrices(molecules), "cityblock"), expected, rtol=1e-12)


@pytest.mark.parametrize("name", SYMMETRIC)
@given(seed=st.integers(0, 2**31))
def test_rotation_translation_and_renumbering_change_nothing(name, seed):
    before, after = coulomb_matrices([g2(name), moved(g2(name), seed)])
    np.testing.assert_allclose(after, before, atol=1e-3)


def test_a_cube_saved_with_eight_decimals_keeps_its_matrix():
    corners = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], dtype=float)
    cubane = Molecule("cubane", np.repeat([6, 1], 8), np.vstack([0.785 * corners, 1.415 * corners]))
    copies = [moved(cubane, seed) for seed in range(30)]
    for copy in copies:
        copy.positions = copy.positions.round(8)
    assert np.ptp(coulomb_matrices(copies), axis=0).max() < 1e-5


@given(st.sampled_from(["C6H6", "isobutane", "C3H8", "CH3CH2OH", "CH4"]), st.integers(0, 10_000))
def test_ties_survive_rounding_to_six_decimals(name, seed):
    copy = moved(g2(name), seed)
    copy.positions = copy.positions.round(6)
    before, after = coulomb_matrices([g2(name), copy])
    assert np.abs(before - after).max() < 1e-3


def rounded(molecule, decimals, unit=1.0):
    """The molecule as a file with so many decimals gives it back. `unit` is the file's, in Å."""
    return Molecule(molecule.id, molecule.numbers, (molecule.positions / unit).round(decimals) * unit)


@pytest.mark.parametrize("name", [name for name in SYMMETRIC if name != "C60"])  # ASE's C60 is distorted by 0.016 Å
@given(seed=st.integers(0, 2**31), decimals=st.integers(3, 5), unit=st.sampled_from([1.0, BOHR]))
def test_a_rounded_copy_differs_from_the_precise_one_by_its_rounding_alone(name, seed, decimals, unit):
    precise = g2(name)
    copy = rounded(moved(precise, seed), decimals, unit)
    before, after = coulomb_matrices([precise, copy])
    np.testing.assert_allclose(after, before, rtol=2 * 10.0**-decimals + 1e-5)


@given(st.sampled_from(SYMMETRIC), st.integers(0, 2**31), st.integers(3, 5))
def test_turning_a_rounded_molecule_exactly_keeps_its_matrix(name, seed, decimals):
    molecule = rounded(moved(g2(name), seed), decimals)
    before, after = coulomb_matrices([molecule, moved(molecule, seed + 1)])
    np.testing.assert_allclose(after, before, rtol=3e-5)


def test_a_basis_without_a_tie_distance_sorts_a_rounded_molecule_by_its_norms():
    """Models that were stored with such a basis keep their numbers."""
    molecule = rounded(moved(g2("isobutane"), 3), 3)
    plain = plain_coulomb(molecule, 14).reshape(14, 14)
    expected = (plain * (2 - np.eye(14)))[np.tril_indices(14)]
    np.testing.assert_allclose(coulomb_matrices([molecule], tie_distance=0.0)[0], expected, rtol=1e-9)
    assert np.abs(coulomb_matrices([molecule])[0] - expected).max() > 0.1
