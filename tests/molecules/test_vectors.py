"""Per-atom arrays from extended XYZ files and from Python."""

import lzma
from itertools import islice

import ase.io
import numpy as np
import pytest
from ase.build import molecule as g2_atoms
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms
from numpy.testing import assert_array_equal
from support import g2

from deltaml import read_molecules
from deltaml.molecules.strain import strained
from deltaml.prediction.atoms import as_molecules, as_reactions

FORCES = np.arange(9.0).reshape(3, 3) - 4
NAN = np.nan


def hydrogen(tmp_path, properties, first, second, unit=None):
    path = tmp_path / "a.xyz"
    path.write_bytes(f"2\r\nProperties={properties}\r\n{first}\r\n{second}\r\n".encode())
    return read_molecules(path, unit=unit)[0]


@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("rmd17/ethanol-test", {"forces"}),
        ("acac/train_300K", {"forces"}),
        ("acac/test_H_transfer", set()),
        ("h2co-3-levels/frames", {"forces", "forces_mp2", "forces_b3lyp"}),
        ("small-molecule-forces/train", {"forces"}),
    ],
)
def test_real_files_read_as_in_ase(shared, tmp_path, name, names):
    path = tmp_path / "head.xyz"
    with lzma.open(shared / "data" / f"{name}.xyz.xz", "rt") as lines, path.open("w") as head:
        for count in islice(lines, 10):
            head.writelines([count, *islice(lines, int(count) + 1)])
    for molecule, atoms in zip(read_molecules(path), ase.io.read(path, ":"), strict=True):
        assert molecule.vectors.keys() == names
        for key, vectors in molecule.vectors.items():
            assert_array_equal(vectors, (atoms.arrays | atoms.calc.results)[key], strict=True)


def test_any_name_in_any_column_and_never_rescaled(tmp_path):
    properties = "REF_Forces:R:3:tags:I:3:pos:R:3:q:R:1:species:S:1:gradient:r:3"
    rows = "1 2 3 0 0 0 0 0 0 0.5 H 7 8 9", "4 5 6 0 0 0 0 0 1.4 0.5 H -7 -8 -9"
    vectors = hydrogen(tmp_path, properties, *rows, unit="bohr").vectors
    assert {name: array.tolist() for name, array in vectors.items()} == {
        "ref_forces": [[1, 2, 3], [4, 5, 6]],
        "gradient": [[7, 8, 9], [-7, -8, -9]],
    }


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("H 0 0 0.7 1.5D-1 −2 3*^1", [0.15, -2, 30]),
        ("H 0 0 0,7 0,15 -2 30", [0.15, -2, 30]),
        ("H,0,0,0.7,0.15,-2,30", [0.15, -2, 30]),
        ("H; 0; 0; 0.7; 0.15; -2; 30", [0.15, -2, 30]),
        ("H 0 0 0.7 ****** 2 None", [NAN, 2, NAN]),
        ("H 0 0 0.7 inf 2 nan", [NAN, 2, NAN]),
        ("H 0 0 0.7 1_0 2 3", [NAN, 2, 3]),
        ("H 0 0 0.7 1.0-2.0 3.0", [NAN] * 3),
        ("H 0 0 0.7", [NAN] * 3),
    ],
)
def test_spellings_and_values_that_are_no_number(tmp_path, row, expected):
    molecule = hydrogen(tmp_path, "species:S:1:pos:R:3:force:R:3", "H 0 0 0 1 2 3", row)
    assert_array_equal(molecule.vectors["force"], [[1, 2, 3], expected])


def test_names_that_differ_in_case_give_no_number(tmp_path):
    molecule = hydrogen(tmp_path, "species:S:1:pos:R:3:f:R:3:F:R:3", "H 0 0 0 1 2 3 4 5 6", "H 0 0 0.7 1 2 3 4 5 6")
    assert np.isnan(molecule.vectors["f"]).all()


@pytest.fixture
def water():
    atoms = g2_atoms("H2O")
    atoms.calc = SinglePointCalculator(atoms, energy=-1.5, forces=FORCES, stress=np.eye(3))
    return atoms


def test_atoms_give_their_arrays_and_unconstrained_results(water):
    water.arrays["REF_forces"] = 2 * FORCES.astype(np.float32)
    water.set_constraint(FixAtoms([0]))
    water.center(vacuum=5)
    (molecule,) = as_molecules([water])
    assert molecule.vectors.keys() == {"forces", "ref_forces"}
    assert_array_equal(molecule.vectors["forces"], FORCES)
    assert_array_equal(molecule.vectors["ref_forces"], 2 * FORCES, strict=True)
    assert molecule.info["energy"] == "-1.5"


def test_the_values_of_atoms_come_before_their_calculator(water):
    water.arrays["Forces"] = -FORCES
    water.info["Energy"] = 2.5
    (molecule,) = as_molecules([water])
    assert_array_equal(molecule.vectors["forces"], -FORCES)
    assert molecule.info["energy"] == "2.5"


@pytest.mark.parametrize(
    "change", [lambda atoms: atoms.rotate(30, "x"), lambda atoms: atoms.pop(), lambda atoms: EMT(atoms=atoms)]
)
def test_stale_results_and_live_calculators_give_nothing(water, change):
    change(water)
    (molecule,) = as_molecules([water])
    assert not molecule.vectors
    assert "energy" not in molecule.info


def test_molecules_keep_copies_of_their_vectors():
    given = g2("H2O", vectors={"Forces": FORCES, "listed": FORCES.tolist(), "ragged": [[1], [2, 3]]})
    for (molecule,) in (as_molecules([given]), as_reactions([[(1, given)]]).molecules):
        assert molecule.vectors.keys() == {"forces", "listed"}
        assert_array_equal(molecule.vectors["forces"], FORCES)
        assert not np.shares_memory(molecule.vectors["forces"], FORCES)


def test_a_distorted_copy_has_no_forces():
    assert not strained(g2("H2O", vectors={"forces": FORCES}), np.random.default_rng(0)).structure.vectors
