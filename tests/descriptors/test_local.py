import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from support import calculated, g2, moved, small_molecules

from deltaml.descriptors import local
from deltaml.descriptors.fchl import Settings, fchl19
from deltaml.descriptors.features import FeatureSet, atom_features
from deltaml.descriptors.neighbours import FAMILIES, family_of
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten


def features_of(molecule):
    runs = {"mopac": [calculated("pm7", molecule)], "xtb": [calculated("gfn2", molecule)]}
    return atom_features(flatten([molecule]), runs, FeatureSet())


@pytest.mark.parametrize("chosen", [Settings(), Settings(23, 22, 3.5, 0.27, 5.6, 2.78, 2.1, 60.1)])
def test_fchl19_equals_qmllibs(chosen):
    generate = pytest.importorskip("qmllib.representations").generate_fchl19
    n2, n3, cutoff, *rest = chosen
    names = ("eta2", "eta3", "two_body_decay", "three_body_decay", "three_body_weight")
    keys = dict(zip(names, rest, strict=True)) | {"nRs2": n2, "nRs3": n3, "rcut": cutoff, "acut": cutoff}
    molecules = [*small_molecules(300)[::6], g2("CF3CN")]
    theirs = np.vstack([generate(m.numbers, m.positions, elements=[1, 6, 7, 8, 9], **keys) for m in molecules])
    triples = theirs[:, 5 * n2 :].reshape(-1, 15, n3, 2).swapaxes(2, 3).reshape(len(theirs), -1)
    flat = flatten(molecules)
    ours = fchl19(flat, family_of(flat.numbers, FAMILIES), 5, chosen)
    assert np.abs(ours - np.hstack([theirs[:, : 5 * n2], triples])).max() < 1e-6 * theirs.max()


@settings(max_examples=12)
@given(st.sampled_from(["C6H6", "CH3CH2OH", "C2H2", "cyclobutane", "SO2", "CCl4"]), st.integers(0, 1000))
def test_features_survive_rotation_and_renumbering(name, seed):
    before, after = (np.sort(features_of(molecule).values, axis=0) for molecule in (g2(name), moved(g2(name), seed)))
    assert np.allclose(before, after, atol=1e-3, rtol=1e-4)


def test_rings_and_torsions_count_what_they_say():
    def first_carbon(name, group):
        values, groups, _ = atom_features(flatten([g2(name)]), {}, FeatureSet())
        return values[np.argmax(g2(name).numbers == 6), groups.index(f"shape.{group}")]

    assert [first_carbon("cyclobutane", f"ring{n}") for n in (3, 4)] == pytest.approx([0, 2], abs=0.1)
    assert [first_carbon("C6H6", f"ring{n}") for n in (4, 5, 6)] == pytest.approx([0, 0, 2], abs=0.1)
    staggered = -9 * np.sin(np.radians(111.2)) ** 6  # less a little, as no bond has quite the full strength
    assert first_carbon("C2H6", "torsion3") == pytest.approx(staggered, rel=0.04)


def test_the_size_is_the_same_for_any_elements():
    exotic = [g2(name) for name in ("SiCl4", "PF3", "NaCl", "LiF", "AlCl3", "BF3", "SO2", "BeH")]
    sizes = {local.describe(some, {}, local.basis_of(some, {})).vectors.shape[2] for some in (exotic, [g2("CH4")])}
    assert sizes == {64}


def test_an_atom_outside_the_basis_keeps_its_distance():
    pairs = [Molecule("N2", np.array([7, 7]), np.array([[0, 0, 0], [0, 0, r]])) for r in (1.1, 1.12, 1.6)]
    basis = local.basis_of(pairs[:2], {})
    scaled = atom_features(flatten(pairs), {}, FeatureSet()).values * basis.scales[0, 1]
    assert pdist(local.describe(pairs, {}, basis).vectors[1, ::2]) == pytest.approx(pdist(scaled[::2]), rel=0.06)
