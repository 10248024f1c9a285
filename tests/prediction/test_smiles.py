import sys

import numpy as np
import pytest
from support import g2

from deltaml.errors import Refusal
from deltaml.prediction import file, smiles
from deltaml.prediction.predictor import Predictor

pytest.importorskip("rdkit")


def built(text):
    return smiles.build(smiles.Smiles("name", text, "place"), lambda _: "")


def test_a_structure_depends_on_the_molecule_and_not_its_spelling():
    assert np.array_equal(built("OCC").positions, built("C(C)O").positions)
    assert smiles.perceive(built("C[C@H](N)O")) == "C[C@H](N)O"
    cage = "C#C[C@@H]1[C@H]2C[C@@H]1[C@@H]2OC"
    assert smiles.perceive(built(cage)) == cage
    assert smiles.perceive(g2("CH3CH2OH")) == "CCO"
    assert [(m.charge, m.multiplicity) for m in map(built, ["[NH4+]", "[CH3]"])] == [(1, 1), (0, 2)]


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.smi", "SMILES Name\n# note\n\nCCO ethanol\nC#N\n"), ("a.csv", "SMILES;id\nCCO;ethanol\nC#N;\n")],
)
def test_lists_and_tables(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert [entry[:2] for entry in smiles.read_smiles(tmp_path / name)] == [("ethanol", "CCO"), ("C#N", "C#N")]


def test_the_route_has_its_own_intervals(computed, deltaml_in, tmp_path, capsys):
    (tmp_path / "new.smi").write_text("CCCCO\nC1CC\nCCS\nO.O\n*C\n")
    deltaml_in(computed, "train", "study.yaml", "-o", tmp_path / "m.h5", "--smiles")
    found = deltaml_in(tmp_path, "predict", "m.h5", "new.smi", "-o", "out.csv")
    assert "Measuring" not in capsys.readouterr().err
    assert found["predicted"].notna().tolist() == [True, False, False, False, False]
    trained = file.load(tmp_path / "m.h5")
    with Predictor(trained) as predictor:
        [[case]] = predictor.batches([built("CCCCO")])
    scores = np.sort(trained.notes["smiles"]["scores"])
    half = scores[int(np.ceil(0.9 * (len(scores) + 1))) - 1] * case.deviation / 23.060547830619
    assert found["upper"][0] - found["predicted"][0] == pytest.approx(half)
    assert found.equals(deltaml_in(tmp_path, "predict", computed / "model.h5", "new.smi", "-o", "out.csv"))
    assert "Measuring" in capsys.readouterr().err


def test_a_tabled_baseline_refuses_smiles(tabled, deltaml_in, tmp_path):
    (tmp_path / "new.smi").write_text("CCO\n")
    with pytest.raises(SystemExit, match="needs structures"):
        deltaml_in(tabled, "predict", "model.h5", tmp_path / "new.smi", "-o", "out.csv")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit", None)
    with pytest.raises(Refusal, match="pip install rdkit"):
        smiles.rdkit.__wrapped__()
