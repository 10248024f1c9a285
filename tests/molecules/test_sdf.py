import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltaml import read_molecules
from deltaml.errors import Refusal
from deltaml.molecules import sdf
from deltaml.molecules.checks import checked

WATER = [("O", 0, 0, 0), ("H", 0.96, 0, 0), ("H", -0.24, 0.93, 0)]
ETHENE = [("C", x, 0, 0) for x in (-0.665, 0.665)] + [("H", x, y, 0) for x in (-1.23, 1.23) for y in (-0.92, 0.92)]
V3000 = """hydroxide


  0  0  0     0  0            999 V3000
M  V30 BEGIN CTAB
M  V30 COUNTS 2 1 0 0 0
M  V30 BEGIN ATOM
M  V30 7 O 0 0 0 0 CH-
M  V30 G=-1
M  V30 3 H 0 0 0.96 0
M  V30 END ATOM
M  V30 BEGIN BOND
M  V30 1 1 7 3
M  V30 END BOND
M  V30 END CTAB
M  END
"""


def record(atoms=WATER, bonds=None, *, title="water", label="3D", extra="", code=0, **fields):
    bonds = [(1, n) for n in range(2, len(atoms) + 1)] if bonds is None else bonds
    lines = [title, f"{'':20}{label}", "", f"{len(atoms):3}{len(bonds):3}  0  0  0  0  0  0  0  0999 V2000"]
    lines += [f"{x:10.4f}{y:10.4f}{z:10.4f} {s:3} 0{code * (s != 'H'):3}  0  0" for s, x, y, z in atoms]
    lines += [f"{a:3}{b:3}  1  0" for a, b in bonds]
    data = "".join(f">  <{key}>  (1)\n{value}\n\n" for key, value in fields.items())
    return "\n".join(lines) + f"\n{extra}M  END\n{data}$$$$\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="file.sdf"):
        (tmp_path / name).write_text(text)
        return read_molecules(tmp_path / name)

    return read


@pytest.mark.parametrize(("title", "expected"), [("other", "other"), ("", "2")])
def test_joined_files_without_final_newlines(read, title, expected):
    molecules = read(record(e=1).rstrip() + record(title=title, e=2).rstrip())
    assert [(item.id, item.info["e"]) for item in molecules] == [("water", "1"), (expected, "2")]


def test_records_with_their_fields(read):
    first, second = read(record(B3LYP=-76.4, Note="a\nb") + record(title="other") + "\n")
    assert (first.id, first.formula, first.info) == ("water", "H2O", {"b3lyp": "-76.4", "note": "a\nb"})
    assert first.positions.tolist() == [list(atom[1:]) for atom in WATER]
    assert (second.id, second.info) == ("other", {})


@pytest.mark.parametrize(
    "text", [record(title="none"), record(title=""), record(title="")[1:], "\n" + record(title="")]
)
@pytest.mark.parametrize("suffix", ["sd", "MOL"])
def test_the_file_names_an_untitled_record(read, text, suffix):
    assert [molecule.id for molecule in read(text, f"007.{suffix}")] == ["007"]


@pytest.mark.parametrize(
    ("text", "info"),
    [
        (record(WATER[:2], code=5), {"charge": "-1"}),
        (record(WATER[:2], code=4), {"multiplicity": "2"}),
        (record(WATER[:2], code=3, extra="M  CHG  1   1  -1\n"), {"charge": "-1"}),
        (record(WATER[:2], extra="M  RAD  1   1   2\n"), {"multiplicity": "2"}),
        (record(WATER[:1], extra="M  RAD  1   1   3\n"), {"multiplicity": "3"}),
        (record(WATER[:1], extra="M  RAD  1   1   3\n", Multiplicity=1), {"multiplicity": "1"}),
        (record(WATER[:2], multiplicity=2), {"multiplicity": "2"}),
        (record(WATER[:2], charge=-1), {"charge": "-1"}),
        (record(WATER[:2], code=5, charge=1), {"charge": "1"}),
        (V3000, {"charge": "-1"}),
        (record(label=""), {}),
        (record(bonds=[]), {}),
        (record(ETHENE, [(1, 2), (1, 3), (1, 4), (2, 5), (2, 6)]), {}),
    ],
)
def test_only_what_is_stated_is_stored(read, text, info):
    assert read(text)[0].info == info


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (record(label="2D"), "line 1: a 2D drawing"),
        (record([("O", 0, 0, 0), ("H", 1.5, 0, 0), ("H", 0, 1.5, 0)], label=""), "line 1: a 2D drawing"),
        (record(WATER[:2]), "line 5: hydrogens are left implicit: this O lacks 1"),
        (record(WATER[:1]), "line 5: hydrogens .* lacks 2"),
        (record(ETHENE[:2]), "line 5: hydrogens"),
        (record(WATER[:1], extra="M  RAD  1   1   2\n"), "line 5: hydrogens"),
        (record().replace(" O ", " R#"), "line 5: unknown element"),
        (record().replace("  3  2  0", "  4  2  0"), "line 4: 4 atoms"),
        (record().replace("  3  2  0", "  3  1  0"), "line 9: a line beyond"),
        (record(bonds=[(1, 2), (1, 9)]), "line 9: a bond between atoms 1 and 9"),
        (record(extra="M  CHG  1   9   1\n"), "line 10: expected a count"),
        (record()[:150], "line 6: .* cut short"),
        (record().replace("$$$$\n", "") * 2, "line 20: a second molecule"),
        (record(e=1, E=2), "line 14: the field 'e' is given twice"),
        (V3000.replace("COUNTS 2", "COUNTS 3"), "line 6: 3 atoms"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(Refusal, match=f"file.sdf, {message}"):
        read(text)


@pytest.mark.parametrize("v3000", [False, True])
@pytest.mark.parametrize("kekulize", [False, True])
@pytest.mark.parametrize(
    "smiles", ["c1ccsc1", "c1cc[nH]c1", "CS(=O)(=O)[O-]", "C[N+](=O)[O-]", "[NH4+]", "C[CH2]", "CP(C)C", "C" * 35]
)
def test_agrees_with_rdkit(read, smiles, v3000, kekulize):
    chem = pytest.importorskip("rdkit.Chem.AllChem")
    molecule = chem.AddHs(chem.MolFromSmiles(smiles))
    chem.EmbedMolecule(molecule, randomSeed=1, useRandomCoords=True)
    (ours,) = read(chem.MolToMolBlock(molecule, forceV3000=v3000, kekulize=kekulize))
    assert ours.numbers.tolist() == [atom.GetAtomicNum() for atom in molecule.GetAtoms()]
    np.testing.assert_allclose(ours.positions, molecule.GetConformer().GetPositions(), atol=1e-4)
    assert ours.charge == chem.GetFormalCharge(molecule)
    assert ours.multiplicity == 1 + sum(atom.GetNumRadicalElectrons() for atom in molecule.GetAtoms())
    with pytest.raises(Refusal, match="hydrogens are left implicit"):
        read(chem.MolToMolBlock(chem.RemoveHs(molecule), forceV3000=v3000, kekulize=kekulize))
    chem.Compute2DCoords(molecule)
    with pytest.raises(Refusal, match="2D drawing"):
        read(chem.MolToMolBlock(molecule, forceV3000=v3000))


def test_real_sets(shared):
    isomers = read_molecules(shared / "data/c7h10o2-g4mp2/qm9-C7O2H10.tar.xz")
    assert (len(isomers), isomers[0].id, {m.formula for m in isomers}) == (6095, "dsC7O2H10nsd_0001", {"C7H10O2"})
    amons = read_molecules(shared / "data/qmc-amons/amons-ni5-qmc.tar.xz")
    assert (len(amons), amons[0].id, amons[0].info["hf"]) == (1175, "frag_00001", "-25234.23864905582")
    assert all({"hf", "pbe", "b3lyp", "mp2", "qmc_b3lyp"} <= m.info.keys() and m.multiplicity == 1 for m in amons)


@settings(max_examples=400)
@given(st.sampled_from([V3000, record(label="", extra="M  RAD  1   1   2\n", charge=0)]), st.data())
def test_damage_raises_nothing(text, data):
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        patch = data.draw(st.sampled_from(["9" * 30, "1e308", "-", "\n", "²"]) | st.text(" \n0129-.MH", max_size=4))
        text = text[:start] + patch + text[start + data.draw(st.integers(0, 30)) :]
    for frame in checked(sdf.parse(text.split("\n")), None):
        assert frame.fault or frame.positions.shape == (len(frame.numbers), 3)
