import h5py
import numpy as np
import pytest
from support import calculated, edit_study, g2, small_molecules, write_study, write_xyz

from deltaml.descriptors.features import FeatureSet, atom_features
from deltaml.errors import Refusal
from deltaml.molecules.packing import flatten
from deltaml.prediction import file
from deltaml.prediction.upgrades import _features_1
from deltaml.storage import hdf

COMMON = """format version written_by units seen_elements transposed study elements weights root
calibration.misses calibration.deviations calibration.rarities calibration.familiar calibration.usable
calibration.isomers
molecules.offsets molecules.numbers molecules.positions molecules.states molecules.ids molecules.digest
task.train.places task.train.baselines task.train.counts task.train.states task.labels task.groups task.inner
task.elementwise task.intensive prior.shift prior.offsets prior.known prior.noise notes.calculators notes.validated
notes.probes notes.conditions task.noise_classes prior.noise_ratios notes.outliers task.train.exactly_zero"""
LAYOUTS = {
    2: {
        "tabled": "basis.tie_distance descriptors.vectors prior.sigma",
        "computed": """basis.elements basis.centres basis.scales basis.axes basis.linear_axes basis.fchl basis.families
        basis.features descriptors.offsets descriptors.numbers descriptors.vectors descriptors.sums
        prior.weights prior.terms prior.intensive prior.exact_zeros""",
    }
}


@pytest.mark.parametrize("model", ["tabled", "computed"])
def test_a_new_layout_needs_a_new_version(request, model):
    """If this fails, add a version to `upgrades.py`, give its layout above, and update docs/model-file.md."""
    record = hdf.read(request.getfixturevalue(model) / "model.h5")
    assert set(record) == {*COMMON.split(), *LAYOUTS[file.VERSION][model].split()}


def test_a_new_meaning_of_the_features_needs_a_new_version():
    """Stored bases and descriptors are of use only while features mean what they did. These sums are of version 1."""
    ethanol = g2("CH3CH2OH")
    runs = {"mopac": [calculated("pm7", ethanol)], "xtb": [calculated("gfn2", ethanol)]}
    values = atom_features(flatten([ethanol]), runs, FeatureSet(names=_features_1(["pm7", "gfn2"]))).values.sum(axis=0)
    weighted = np.tanh(values) * np.cos(np.arange(len(values)))
    assert [file.VERSION, len(values), weighted[:560].sum(), weighted[560:].sum()] == pytest.approx(
        [2, 788, 1.3029, -9.4175], abs=2e-3
    )


def test_a_model_past_its_memory_budget_keeps_its_predictions(tmp_path, deltaml_in):
    study = write_study(tmp_path, 260, models=["local"])
    write_xyz(tmp_path / "molecules.xyz", small_molecules(260)[:200])
    write_xyz(tmp_path / "new.xyz", small_molecules(260)[200:])
    found = []
    for memory in ("1 GB", "200 kB"):
        edit_study(study, memory=memory)
        deltaml_in(tmp_path, "train", study, "-o", "model.h5")
        found.append(deltaml_in(tmp_path, "predict", "model.h5", "new.xyz", "--table", "energies.csv", "-o", "out.csv"))
    assert file.load(tmp_path / "model.h5").posterior.inverse_cholesky.matrix.shape == (100, 100)
    exact, large = (table.query("status == 'ok'") for table in found)
    assert large["predicted"].tolist() == pytest.approx(exact["predicted"].tolist(), abs=0.1)
    assert 0.5 < np.median((large["upper"] - large["lower"]) / (exact["upper"] - exact["lower"])) < 2


def test_a_binary_file_in_a_folder_costs_only_its_own_row(tabled, tmp_path, deltaml_in):
    (tmp_path / "new").mkdir()
    (tmp_path / "new/a.xyz").write_bytes(b"3\nwater\n\0\0")
    write_xyz(tmp_path / "new/b.xyz", small_molecules(80)[70:71])
    found = deltaml_in(
        tmp_path, "predict", tabled / "model.h5", "new", "--table", tabled / "energies.csv", "-o", "o.csv"
    )
    assert "a.xyz, line 3: binary" in found["status"][0]
    assert found["status"][1] == "ok"


def test_a_loaded_model_saves_as_it_was(computed, tmp_path):
    trained = file.load(computed / "model.h5")
    inverse = trained.posterior.inverse_cholesky.matrix
    assert inverse.flags.f_contiguous and not np.triu(inverse, 1).any()
    file.save(trained, tmp_path / "again.h5")
    np.testing.assert_equal(hdf.read(tmp_path / "again.h5"), hdf.read(computed / "model.h5"))
    assert trained.notes["calculators"]["pm7"].startswith("mopactools ")


def test_the_file_opens_in_h5py_and_names_no_folder(tabled):
    assert tabled.name.encode() not in (tabled / "model.h5").read_bytes()
    with h5py.File(tabled / "model.h5") as opened:
        assert opened["weights"].shape == (60,)


def test_unusable_files_are_refused(tabled, tmp_path):
    data, record, path = (tabled / "model.h5").read_bytes(), hdf.read(tabled / "model.h5"), tmp_path / "m.h5"
    for content, cause in [(data[:-9], "damaged"), (data[:99], "damaged"), (b"", "not a model"), (b"x" * 999, "not a")]:
        path.write_bytes(content)
        with pytest.raises(Refusal, match=cause):
            file.load(path)
    short = {name: value for name, value in record.items() if name != "weights"}
    for content, cause in [({}, "not a model"), (record | {"version": 99}, "Upgrade"), (short, "`weights` is missing")]:
        hdf.write(path, content)
        with pytest.raises(Refusal, match=cause):
            file.load(path)


def test_training_takes_the_chosen_pair_and_nothing_else(tmp_path, deltaml_in):
    study = write_study(tmp_path, 20, sizes=[1000])
    levels = {name: {"table": "energies.csv", "column": name} for name in ("low", "high")}
    edit_study(study, levels=levels | {"absent": {"column": "absent"}, "slow": {"compute": "gfn2"}})
    deltaml_in(tmp_path, "train", "study.yaml", "-o", "m.h5", "--target", "low")
    trained = file.load(tmp_path / "m.h5")
    assert (list(trained.recipe.levels), trained.recipe.baseline_label, len(trained.molecules)) == (["low"], "none", 20)
    assert not (tmp_path / "results/.cache/levels").exists()
    for flags, cause in [
        (("--target", "hihg"), "`high`"),
        (("--model", "lokal"), "`local`"),
        (("--smiles",), "SMILES"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            deltaml_in(tmp_path, "train", "study.yaml", "-o", "m.h5", *flags)
    with pytest.raises(SystemExit, match="replace an input"):
        deltaml_in(tmp_path, "train", "study.yaml", "-o", "energies.csv")
