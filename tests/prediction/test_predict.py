import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from support import g2, plain_coulomb, small_molecules, write_study, write_xyz

from deltaml.prediction import file, predictor
from deltaml.prediction.runs import Runs
from deltaml.storage import hdf
from deltaml.units import ENERGY


def holds():
    return np.array([np.isin((1, 6, 7, 8), molecule.numbers) for molecule in small_molecules(80)])


def widening(*places):
    """Of the interval of a sum over these new molecules, by how few training molecules hold their elements."""
    elements = holds()[60:][list(places)].any(axis=0)
    return np.sqrt(1 + elements @ (18 / holds()[:60].sum(axis=0) ** 2))


def plain(folder):
    """The textbook predictions for `new.xyz`, their covariance, and the 90% half-width in deviations."""
    prior, table = file.load(folder / "model.h5").posterior.prior, pd.read_csv(folder / "energies.csv")
    vectors = [plain_coulomb(molecule, 30) for molecule in small_molecules(80)]
    kernel = np.exp(-cdist(vectors, vectors, "cityblock") / prior.sigma) + prior.noise * np.eye(80)
    delta, inverse, across = (
        (table["high"] - table["low"]).to_numpy()[:60],
        np.linalg.inv(kernel[:60, :60]),
        kernel[60:, :60],
    )
    alpha = inverse @ (delta - delta.mean())
    holders = holds()[:60].sum(axis=0)
    rarity = 1 + holds()[:60] @ (18 / np.maximum(holders - 1, 1) ** 2)
    scores = np.sort(np.abs(alpha) / np.sqrt(inverse.diagonal() * rarity))
    values = table["low"].to_numpy()[60:] + delta.mean() + across @ alpha
    return values, kernel[60:, 60:] - across @ inverse @ across.T, scores[54]  # ⌈0.9 × 61⌉ = 55


def fitted_values(posterior):
    return posterior.training.values - posterior.prior.noise * posterior.weights


def test_values_and_intervals_are_the_textbook_ones(tabled, deltaml_in, monkeypatch, capsys):
    monkeypatch.setattr(predictor, "BATCH", 7)
    found = deltaml_in(tabled, "predict", "model.h5", "new.xyz", "--table", "energies.csv", "-o", "out.csv")
    values, covariance, half = plain(tabled)
    assert list(found) == ["id", "predicted", "lower", "upper", "in_domain", "status", "nearest"]
    assert found["predicted"].tolist() == pytest.approx(values, abs=1e-2)
    assert (found["upper"] - found["predicted"]).tolist() == pytest.approx(
        half * covariance.diagonal() ** 0.5 * [widening(place) for place in range(20)], rel=1e-2
    )
    error = np.abs(found["predicted"] - pd.read_csv(tabled / "energies.csv")["high"][60:].to_numpy()).mean()
    assert f"20 with labels: {error:.4g} kcal/mol; uncorrected baseline" in capsys.readouterr().err


def test_reactions_and_ranks_use_the_covariance(tabled, deltaml_in, tmp_path):
    values, covariance, half = plain(tabled)
    new = small_molecules(80)[60:]
    a, b = next((i, j) for i in range(20) for j in range(i) if new[i].formula == new[j].formula)
    other = next(m.id for m in new if m.formula != new[a].formula)
    lines = [f"2 {new[a].id} -> {new[b].id} + {new[b].id}", f"{new[a].id} -> {other}", f"{new[a].id} -> lost", "what"]
    pd.DataFrame({"id": list("wxyz"), "reaction": lines}).to_csv(tmp_path / "r.csv", index=False)
    flags = "--table", "energies.csv", "-o", "out.csv"
    found = deltaml_in(tabled, "reactions", "model.h5", "new.xyz", tmp_path / "r.csv", *flags)
    width = half * widening(a, b) * np.sqrt(covariance[a, a] + covariance[b, b] - 2 * covariance[a, b])
    assert found["predicted"][0] == pytest.approx(2 * (values[b] - values[a]), abs=2e-2)
    assert found["upper"][0] - found["predicted"][0] == pytest.approx(2 * width, rel=1e-2)
    high = pd.read_csv(tabled / "energies.csv")["high"][60:].to_numpy()
    assert found["reference"][0] == pytest.approx(2 * (high[b] - high[a]))
    assert [status[:9] for status in found["status"]] == ["ok", "not balan", "no molecu", "not a rea"]

    ranks = deltaml_in(tabled, "rank", "model.h5", "new.xyz", "--group", "formula", *flags).set_index("id")
    for formula, group in ranks.groupby("group"):
        places = sorted((i for i, m in enumerate(new) if m.formula == formula), key=values.__getitem__)
        assert group["rank"].tolist() == list(range(1, len(places) + 1))
        assert group["relative"].tolist() == pytest.approx(values[places] - values[places[0]], abs=2e-2)
        spread = covariance.diagonal()[places] + covariance[places[0], places[0]] - 2 * covariance[places[0], places]
        assert (group["upper"] - group["relative"]).tolist() == pytest.approx(
            half * widening(*places) * spread**0.5, rel=1e-2
        )
    assert set(deltaml_in(tabled, "rank", "model.h5", "new.xyz", *flags)["rank"]) == {1}
    with pytest.raises(SystemExit, match="`family` is not"):
        deltaml_in(tabled, "rank", "model.h5", "new.xyz", "--group", "family", *flags)


def test_a_bad_molecule_costs_its_own_row(tabled, deltaml_in, tmp_path):
    comments = ["id==ok low=-400", "id=none", "id=text low=x", "id=ion charge=1 low=-400", "id=spin mult=2 low=-400"]
    write_xyz(tmp_path / "a.xyz", [g2("CH4")] * 5, lambda _: comments.pop(0))
    write_xyz(tmp_path / "b.xyz", [g2("SH2")], lambda _: "id=sulfur low=-170")
    (tmp_path / "c.xyz").write_text("2\nid=torn\nH 0 0 0\nH 0 0\n")
    found = deltaml_in(tabled, "predict", "model.h5", tmp_path, "-o", "out.csv")
    causes = ["ok", "no value for the baseline", "not a number", "charge 1", "multiplicity 2", "has S", "c.xyz, line"]
    assert all(cause in status for cause, status in zip(causes, found["status"], strict=True))
    assert found["predicted"].notna().tolist() == [True] + [False] * 6
    assert found["id"][0] == "'=ok"


def test_refusals_leave_the_output_alone(tabled, deltaml_in, tmp_path):
    out = tmp_path / "out.csv"
    out.write_text("before")
    table = pd.read_csv(tabled / "energies.csv")
    table.assign(low=table["low"] / ENERGY["hartree"]).to_csv(tmp_path / "hartree.csv", index=False)
    for flags, cause in [
        ((), "`low` cannot be computed"),
        (("--table", tmp_path / "hartree.csv"), "takes `low` as atomization values in kcal/mol"),
        (("--table", "energies.csv", "--confidence", "0.999"), "needs 999 held-out errors"),
        (("--table", out), "replace an input"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            deltaml_in(tabled, "predict", "model.h5", "new.xyz", "-o", out, *flags)
    assert out.read_text() == "before" and len(list(tmp_path.iterdir())) == 2


def test_two_structures_cannot_share_a_row(tabled, deltaml_in, tmp_path):
    new = small_molecules(80)[60:63]
    new[1].id = new[0].id
    write_xyz(tmp_path / "new.xyz", new)
    found = deltaml_in(tabled, "predict", "model.h5", tmp_path / "new.xyz", "--table", "energies.csv", "-o", "out.csv")
    assert found["predicted"].notna().tolist() == [False, False, True]


def test_molecules_are_prepared_as_in_training(computed, deltaml_in):
    found = deltaml_in(computed, "predict", "model.h5", "molecules.xyz", "-o", "out.csv").set_index("id")
    trained = file.load(computed / "model.h5")
    fitted = fitted_values(trained.posterior) / ENERGY["eV"]
    assert found["predicted"][[m.id for m in trained.molecules]].tolist() == pytest.approx(fitted, abs=1e-3)


def test_a_tabled_baseline_is_not_recomputed(tmp_path, deltaml_in, monkeypatch):
    levels = {"pm7": {"compute": "pm7"}, "high": {"table": "energies.csv", "column": "high"}}
    write_study(tmp_path, 12, levels=levels, baselines=["pm7"])
    deltaml_in(tmp_path, "train", "study.yaml", "-o", "m.h5")
    trained = file.load(tmp_path / "m.h5")
    ids = [molecule.id for molecule in trained.molecules]
    pd.DataFrame({"id": ids, "pm7": trained.training_sites.first_baseline})[1:].to_csv(
        tmp_path / "pm7.csv", index=False
    )
    asked, run = [], Runs._run
    monkeypatch.setattr(Runs, "_run", lambda self, step, some: asked.extend(some) or run(self, step, some))
    found = deltaml_in(tmp_path, "predict", "m.h5", "molecules.xyz", "--table", "pm7.csv", "-o", "out.csv")
    fitted = fitted_values(trained.posterior)
    assert len(asked) == 1
    assert found.set_index("id")["predicted"][ids].tolist() == pytest.approx(fitted, abs=1e-3)


def test_another_calculator_version_must_give_the_same_baselines(computed, deltaml_in, tmp_path, capsys):
    record = hdf.read(computed / "model.h5") | {"notes.calculators": {"pm7": "mopactools 0.0, revision 1"}}
    arguments = "predict", "m.h5", "one.xyz", "-o", "out.csv"
    write_xyz(tmp_path / "one.xyz", [g2("SH2")])
    hdf.write(tmp_path / "m.h5", record)
    deltaml_in(tmp_path, *arguments)
    assert "keep their values" in capsys.readouterr().err
    probes = record["notes.probes"]
    probes = probes | {"energies": {"mopac": [energy + 0.5 for energy in probes["energies"]["mopac"]]}}
    for moved in ({"task.train.baselines": record["task.train.baselines"] + 0.5}, {"notes.probes": probes}):
        hdf.write(tmp_path / "m.h5", record | moved)
        with pytest.raises(SystemExit, match=r"was mopactools 0\.0.*moved by up to 0\.5"):
            deltaml_in(tmp_path, *arguments)


def test_help_loads_no_library():
    code = "import sys, deltaml.cli; deltaml.cli.arguments.build_parser(); assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_commands_without_a_result_table_do_not_import_pandas(tmp_path):
    write_study(tmp_path, 20, sizes=[10])
    table = pd.read_csv(tmp_path / "energies.csv")
    table.assign(high=table["high"][:18]).to_csv(tmp_path / "energies.csv", index=False)
    code = """
import sys
from deltaml.cli import main

for line in (
    "init molecules.xyz energies.csv --column high -o first.yaml",
    "check study.yaml",
    "select study.yaml -n 1",
    "train study.yaml -o model.h5",
    "predict model.h5 molecules.xyz --table energies.csv -o out.csv",
    "rank model.h5 molecules.xyz --table energies.csv -o out.csv",
    "cache",
):
    sys.argv[1:] = line.split()
    main()
    assert "pandas" not in sys.modules, line
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
