"""A stated charge or spin reaches the molecule, and an unstated one is never guessed into a number."""

import ase.io
import numpy as np
import pytest
from ase.build import molecule as g2_atoms
from ase.calculators.singlepoint import SinglePointCalculator
from hypothesis import given, settings
from hypothesis import strategies as st
from support import g2, write_xyz

from deltaml import Refusal, read_molecules
from deltaml.molecules.smiles_charge import smiles_charge
from deltaml.molecules.states import settle
from deltaml.prediction.atoms import as_molecules
from deltaml.prediction.states import States
from deltaml.study.recipe import Recipe


def state(molecule):
    return molecule.charge, molecule.multiplicity


def from_python(structures):
    """The structures as a model takes them whose study said nothing of their state."""
    states = States(Recipe(levels={"y": {"column": "y"}}, target="y"), None, {})
    return [states.settled(item) for item in as_molecules(structures)]


@pytest.fixture
def read(tmp_path):
    def read(name, *comments, **keywords):
        remaining = iter(comments)
        write_xyz(tmp_path / "a.xyz", [g2(name)] * len(comments), lambda _: next(remaining))
        return read_molecules(tmp_path / "a.xyz", ids="frame", **keywords)

    return read


@pytest.mark.parametrize(
    ("name", "comment", "expected"),
    [
        ("O2", "total_spin: 3", (0, 3)),
        ("O2", "net_charge: 2", (2, 1)),
        ("O2", "uhf: 2", (0, 3)),
        ("O2", "charge 0 multiplicity 3", (0, 3)),
        ("O2", "oxygen, charge -2", (-2, 1)),
        ("O2", "total_magmom=2.0", (0, 3)),
        ("O2", "state=triplet", (0, 3)),
        ("H2O", "isomeric_smiles=[OH2+2]", (2, 1)),
        ("O2", "spin=0", (0, 1)),
        ("O2", "spin=1", (0, 1)),
        ("O2", "spin=2", (0, 3)),
        ("O2", "total_spin=3.0", (0, 3)),
        ("O2", "Spin: triplet", (0, 3)),
        ("O2", "spin=1 mult=3", (0, 3)),
        ("O2", "2S+1=3", (0, 3)),
        ("O2", "n_unpaired=2", (0, 3)),
        ("O2", "magmom=1.9998", (0, 3)),
        ("O2", "spin=unrestricted", (0, 1)),
        ("O2", "spin=1 NetCharge=-1", (-1, 2)),
        ("CH3", "spin=0.5", (0, 2)),
        ("CH3", "spin=1", (0, 2)),
        ("CH3", "spin=2", (0, 2)),
        ("CH3", "spin=1.5", (0, 4)),
        ("CH3", "charge=0", (0, 2)),
        ("CH3", "mult=2", (0, 2)),
        ("CH3", "[CH3+]", (1, 1)),
        ("CH3O", "C[O-] methoxide", (-1, 1)),
        ("CH3O", 'id=a smiles="C[O-]"', (-1, 1)),
        ("CH3O", "charge=0 smiles=C[O-]", (0, 2)),
        ("CH3CO", "[CH2-]C=O", (-1, 1)),
        ("CH3OH", "C[O-]", (0, 1)),
        ("N", "atom", (0, 4)),
    ],
)
def test_stated_state(read, name, comment, expected):
    (molecule,) = read(name, comment)
    assert (state(molecule), molecule.guessed_state) == (expected, None)


@pytest.mark.parametrize(
    ("comments", "cause"),
    [
        (["spin=0.5"], "cannot give multiplicity 2"),
        (["spin=0.3"], "not a whole number"),
        (["spin=2 multiplicity=1"], "declared as 1 and as 2 or 3"),
        (["charge=1 Charge=0"], "two values"),
        (["spin=1", "spin=0"], "multiplicity 1 or 3"),
        (["spin=2", "spin=0.5 charge=1"], "multiplicity 3 or 5"),
    ],
)
def test_impossible_or_ambiguous_spin(read, comments, cause):
    with pytest.raises(Refusal, match=cause):
        read("O2", *comments)


def test_counts_of_unpaired_electrons_in_one_file(read):
    found = read("O2", "spin=0", "spin=2", "spin=1 charge=1")
    assert [molecule.multiplicity for molecule in found] == [1, 3, 2]


def test_a_charge_given_later_decides_what_spin_means(read):
    assert state(read("O2", "spin=2", charge=1)[0]) == (1, 2)


@pytest.mark.parametrize(
    ("name", "comment", "cure"), [("CH3", "methyl", "charge: 0"), ("O2", "ion_charge=2", "`ion_charge` is 2")]
)
def test_a_state_in_doubt_is_marked_and_refused_with_its_cure(read, name, comment, cure):
    (molecule,) = read(name, comment)
    assert molecule.guessed_state == state(molecule)
    assert cure in from_python([molecule])[0].reason
    with pytest.raises(Refusal, match=cure):
        settle(molecule)
    assert state(from_python(read(name, comment, charge=0))[0]) == state(molecule)
    molecule.charge, molecule.multiplicity = 2, molecule.multiplicity
    assert from_python([molecule])[0].charge == 2


def water(charges=(0, 0, 0), moments=(0, 0, 0), **info):
    atoms = g2_atoms("H2O")
    atoms.set_initial_charges(charges)
    atoms.set_initial_magnetic_moments(None)
    atoms.set_initial_magnetic_moments(moments)
    atoms.info |= info
    return atoms


def computed_cation():
    atoms = water()
    atoms.calc = SinglePointCalculator(atoms, charges=[0.2, 0.4, 0.4])
    return atoms


@pytest.mark.parametrize(
    ("atoms", "expected"),
    [
        (water(), (0, 1)),
        (water(charge=1, multiplicity=2), (1, 2)),
        (water([1, 0, 0], [1, 0, 0]), (1, 2)),
        (water([-0.834, 0.417, 0.417]), (0, 1)),
        (water([-0.33, -0.33, -0.33]), (-1, 2)),
        (water(moments=[-2, 0, 0]), (0, 3)),
        (water(moments=[0, 1, -1]), (0, 1)),
        (water(moments=[[0, 0, 0], [0, 1, 0], [0, 1, 0]]), (0, 3)),
        (water(moments=[0.5, 0, 0], multiplicity=3), (0, 3)),
        (water(spin=3), (0, 3)),
        (computed_cation(), (1, 2)),
        (water([0.5, 0, 0]), "sum to 0.5"),
        (water([1, 0, 0], charge=0), "declared as 0 and as 1"),
    ],
)
def test_atoms_and_the_file_that_ase_writes_agree(tmp_path, atoms, expected):
    ase.io.write(tmp_path / "a.xyz", atoms)
    (direct,) = from_python([atoms])
    if isinstance(expected, str):
        assert expected in direct.reason
        with pytest.raises(Refusal, match=expected):
            read_molecules(tmp_path / "a.xyz")
    else:
        assert state(direct) == state(read_molecules(tmp_path / "a.xyz")[0]) == expected


def test_zeros_do_not_make_a_radical():
    atoms = g2_atoms("CH3")
    assert state(from_python([atoms])[0]) == (0, 2)
    atoms.set_initial_magnetic_moments(np.zeros(4))
    atoms.set_initial_charges(np.zeros(4))
    assert "odd number of electrons" in from_python([atoms])[0].reason


PARTS = ["C", "C(=O)", "c1ccc(cc1)", "[NH2+]", "[N-]", "S(=O)(=O)", "C#C", "C(Cl)", "c2cc[n+](cc2)", "c3ccc(s3)"]
PARTS += ["[C@@H](F)", "C%11CC%11", "C=4CCC4", "P(=O)([O-])", "c5ccc([nH]5)", "[Mg+2].", "[13CH2]"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=6), st.sampled_from(["[O-]", "[NH3+]", "O"]))
def test_smiles_charge_agrees_with_rdkit(parts, end):
    chem = pytest.importorskip("rdkit.Chem")
    text = "".join(["C", *parts, end])
    graph = chem.AddHs(chem.MolFromSmiles(text))
    numbers = np.array([atom.GetAtomicNum() for atom in graph.GetAtoms()])
    assert smiles_charge(text, numbers) == chem.GetFormalCharge(graph)
    assert smiles_charge(text, numbers[:-1]) == 0


@settings(derandomize=True)
@given(st.text("CcNO[]()+-=#1%.H@", max_size=12))
def test_text_of_other_atoms_states_no_charge(text):
    assert smiles_charge(text + "[O-]", np.array([92])) == 0


@pytest.mark.parametrize(
    ("title", "fields", "expected"),
    [
        ("[OH-]", {}, (-1, 1)),
        ("hydroxide", {"Real charge": -1}, (-1, 1)),
        ("hydroxyl", {"Spin": 1}, (0, 2)),
        ("spin=2", {"PUBCHEM_TOTAL_CHARGE": 1}, (1, 3)),
    ],
)
def test_sdf_titles_and_fields(tmp_path, title, fields, expected):
    atoms = ["    0.0000    0.0000    0.0000 O   0  0", "    0.0000    0.0000    0.9700 H   0  0"]
    table = ["  2  1  0  0  0  0  0  0  0  0999 V2000", *atoms, "  1  2  1  0", "M  END"]
    data = [f"> <{name}>\n{value}\n" for name, value in fields.items()]
    (tmp_path / "a.sdf").write_text("\n".join([title, "", "", *table, *data, "$$$$"]))
    (molecule,) = read_molecules(tmp_path / "a.sdf")
    assert (state(molecule), molecule.guessed_state) == (expected, None)


def test_real_files(shared):
    cases = shared / "cases"
    assert [state(each) for each in read_molecules(cases / "xyz/stated_spin.xyz")] == [(0, 3)] * 3
    ions = read_molecules(cases / "predictions/ase_ions/ions.xyz")
    assert [state(each) for each in ions if each.id.endswith("_cat")] == [(1, 2)] * 20
    quinines = read_molecules(cases / "outputs/sdf_real_charge", ids="frame")
    assert [state(each) for each in quinines[:2]] == [(2, 3), (0, 1)]
