"""Baselines, charges and spins that come with new molecules are found where training found them, and are checked."""

import numpy as np
import pandas as pd
import pytest
import yaml
from support import small_molecules, write_xyz

from deltaml import DeltaRegressor, Refusal, read_molecules
from deltaml.levels.vetting import Vetter
from deltaml.molecules import qm9
from deltaml.prediction import predictor
from deltaml.units import ENERGY, HARTREE


@pytest.fixture(scope="module")
def cases(shared):
    return shared / "cases/predictions"


@pytest.fixture(scope="module", params=["paper", "local"])
def models(request, cases, tmp_path_factory, deltaml_in):
    folder = tmp_path_factory.mktemp("supplied")
    for name in ("stored_energy", "baseline_unit"):
        deltaml_in(folder, "train", cases / name / "study.yaml", "--model", request.param, "-o", f"{name}.h5")
    return folder


def error_of(found, answers):
    reference = pd.read_csv(answers).set_index("id")["ref"][found["id"]].to_numpy()
    return np.abs(found["predicted"].to_numpy() - reference).mean()


def test_a_stored_energy_never_stands_in_for_a_column(models, cases, deltaml_in, tmp_path):
    folder = cases / "stored_energy"
    for name in ("new_el.xyz", "new_wb.xyz"):
        with pytest.raises(SystemExit, match=r"`dft` cannot be computed.*--table"):
            deltaml_in(models, "predict", "stored_energy.h5", folder / name, "-o", "out.csv")
    flags = "--table", folder / "dft_new.csv", "-o", "out.csv"
    tabled = deltaml_in(models, "predict", "stored_energy.h5", folder / "new_el.xyz", *flags)
    assert error_of(tabled, folder / "answers.csv") < 1.8

    text = (folder / "new.xyz").read_text()
    for row in pd.read_csv(folder / "dft_new.csv").itertuples():
        text = text.replace(f"id={row.id}", f"id={row.id} dft={row.energy} energy=-1.0")
    (tmp_path / "named.xyz").write_text(text)
    named = deltaml_in(models, "predict", "stored_energy.h5", tmp_path / "named.xyz", "-o", "out.csv")
    assert named["predicted"].tolist() == pytest.approx(tabled["predicted"].tolist(), abs=1e-6)


def test_another_level_is_refused(models, cases, deltaml_in):
    folder = cases / "stored_energy"
    flags = "--table", folder / "g4_new.csv", "-o", "out.csv"
    with pytest.raises(SystemExit, match=r"typically 22\d\.\d kcal/mol above.*another level"):
        deltaml_in(models, "predict", "stored_energy.h5", folder / "new.xyz", *flags)


def test_another_unit_or_sign_is_refused_by_name(models, cases, deltaml_in, tmp_path):
    folder = cases / "baseline_unit"
    arguments = "predict", "baseline_unit.h5", folder / "new.xyz", "-o", "out.csv", "--table"
    assert error_of(deltaml_in(models, *arguments, folder / "new_kcal.csv"), folder / "answers.csv") < 1.8
    with pytest.raises(SystemExit, match="in kJ/mol"):
        deltaml_in(models, *arguments, folder / "new_kj.csv")
    table = pd.read_csv(folder / "new_kcal.csv")
    table.assign(b3lyp=-table["b3lyp"]).to_csv(tmp_path / "negated.csv", index=False)
    with pytest.raises(SystemExit, match="opposite sign"):
        deltaml_in(models, *arguments, tmp_path / "negated.csv")


def test_a_wrong_value_costs_its_row_in_any_batch(models, cases, deltaml_in, tmp_path, monkeypatch):
    monkeypatch.setattr(predictor, "BATCH", 10)
    folder = cases / "stored_energy"
    table, target = pd.read_csv(folder / "dft_new.csv"), pd.read_csv(folder / "g4_new.csv")
    table.loc[0, "energy"] = 0.0
    table.loc[13, "energy"] *= 27.211386
    table.loc[24, "energy"] *= -1
    table.loc[[35, *range(40, 50)], "energy"] = target["energy"]
    table.to_csv(tmp_path / "mixed.csv", index=False)
    flags = "--table", tmp_path / "mixed.csv", "-o", "out.csv"
    found = deltaml_in(models, "predict", "stored_energy.h5", folder / "new.xyz", *flags)
    assert np.flatnonzero(found["predicted"].isna()).tolist() == [0, 13, 24, 35, *range(40, 50)]
    for row, cause in {0: "exactly zero", 13: "in eV", 24: "opposite sign", 35: "another level"}.items():
        assert cause in found["status"][row]


@pytest.mark.parametrize("labels", [25, 300])
def test_sound_values_pass(labels):
    ids, parse = qm9.load(None)
    molecules = [parse(index) for index in np.random.default_rng(7).choice(len(ids), labels + 400, replace=False)]
    molecules = [molecule for molecule in molecules if 9 not in molecule.numbers]
    for key, kind in (("u0", "total"), ("gap", "intensive")):
        read = np.array([float(molecule.info[key]) for molecule in molecules])
        training = read[:labels] * HARTREE
        training[3] = 0  # a failed job among the training values blunts nothing
        vetter = Vetter(molecules[:labels], training, kind)
        verdict = vetter.judge(molecules[labels:], read[labels:] * HARTREE, read[labels:], "hartree")
        assert not verdict.batch and np.mean([bool(row) for row in verdict.rows]) <= 0.01
        if kind == "total":
            shifted = read[labels:] + 0.25
            assert vetter.judge(molecules[labels:], shifted * HARTREE, shifted, "hartree").batch


def test_strain_excuses_no_batch_of_minima(shared):
    conformers = read_molecules(shared / "data/conformers-9-levels/conformers.xyz.xz")
    training = conformers[:500:5]
    elements = {number for molecule in training for number in molecule.numbers}
    new = [each for each in conformers[500::5] if set(each.numbers) <= elements and not each.charge][:50]

    def values(level, molecules):
        return np.array([float(molecule.info[level]) for molecule in molecules])

    vetter = Vetter(training, values("pbe_svp", training) * ENERGY["eV"], "total")
    right, wrong = (vetter.judge(new, values(k, new) * ENERGY["eV"], values(k, new), "eV") for k in ("pbe_svp", "mp2"))
    assert not any(right.objections)
    assert "another level" in wrong.batch


def test_charges_come_from_the_table_as_in_training(cases, deltaml_in, tmp_path):
    folder = cases / "charge_table"
    deltaml_in(tmp_path, "train", folder / "study.yaml", "-o", "m.h5")
    arguments = "predict", "m.h5", folder / "new.xyz", "-o", "out.csv"
    tabled = deltaml_in(tmp_path, *arguments, "--table", folder / "new.csv")
    flagged = deltaml_in(tmp_path, *arguments, "--charge", "1")
    assert tabled["predicted"].tolist() == pytest.approx(flagged["predicted"].tolist(), abs=1e-6)
    assert np.abs(tabled["predicted"] - pd.read_csv(folder / "new.csv")["g4mp2"] * HARTREE).mean() < 3.5
    with pytest.raises(SystemExit, match=r"column `charge` of data\.csv"):
        deltaml_in(tmp_path, *arguments)

    model = DeltaRegressor.load(tmp_path / "m.h5")
    with pytest.raises(Refusal, match=r"column `charge` of data\.csv"):
        model.predict(read_molecules(folder / "new.xyz"))
    stated = model.predict(read_molecules(folder / "new.xyz", charge=1))
    assert stated == pytest.approx(flagged["predicted"].to_numpy(), abs=1e-6)


@pytest.mark.parametrize("setting", ["q", 2])
def test_a_stored_or_constant_charge_is_remembered(setting, deltaml_in, tmp_path):
    molecules = small_molecules(24)[3:]
    write_xyz(tmp_path / "train.xyz", molecules[:15], lambda m: f"id={m.id} q=2 y={len(m.numbers)}")
    study = {
        "molecules": {"path": "train.xyz", "charge": setting},
        "levels": {"y": {"column": "y", "kind": "extensive"}},
        "targets": ["y"],
        "models": ["paper"],
    }
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    deltaml_in(tmp_path, "train", "study.yaml", "-o", "m.h5")
    comments = ["id=stored q=2", "id=own charge=2", "id=silent", "id=neutral charge=0", "id=clash q=2 charge=0"]
    write_xyz(tmp_path / "new.xyz", molecules[15:20], lambda _: comments.pop(0))
    status = deltaml_in(tmp_path, "predict", "m.h5", "new.xyz", "-o", "out.csv")["status"].tolist()
    assert status[:2] == ["ok", "ok"] and "has charge 0" in status[3]
    if setting == "q":
        assert "no charge is given" in status[2] and "has charge 2, but 0" in status[4]
    else:
        assert status[2] == "ok"


def test_an_enthalpy_at_another_temperature_gets_no_number(deltaml_in, tmp_path):
    molecules = small_molecules(30)

    def comment(molecule, temperature=298.15):
        return (
            f"id={molecule.id} method=B3LYP temperature={temperature} h={molecule.info['h']} u0={molecule.info['u0']}"
        )

    write_xyz(tmp_path / "train.xyz", molecules, comment)
    levels = {name: {"column": name, "unit": "hartree", "kind": "total"} for name in ("h", "u0")}
    study = {"molecules": {"path": "train.xyz"}, "levels": levels, "targets": "u0", "baselines": "h", "models": "paper"}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    deltaml_in(tmp_path, "train", "study.yaml", "-o", "m.h5")
    temperatures = [298.15, 400]
    write_xyz(tmp_path / "new.xyz", molecules[10:12], lambda molecule: comment(molecule, temperatures.pop(0)))
    usual, hot = deltaml_in(tmp_path, "predict", "m.h5", "new.xyz", "-o", "out.csv")["status"]
    assert usual == "ok"
    assert "at 400 K, and the model's values are at 298.15 K" in hot
