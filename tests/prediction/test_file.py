import h5py
import numpy as np
import pytest
from support import edit_study, write_study

from deltaml import hdf
from deltaml.errors import Refusal
from deltaml.prediction import file

COMMON = """format version written_by units seen_elements transposed study elements weights root misses deviations
molecules.offsets molecules.numbers molecules.positions molecules.states molecules.ids molecules.digest
task.train.places task.train.baselines task.train.counts task.train.states task.labels task.groups task.inner
task.elementwise task.intensive prior.shift prior.offsets prior.known prior.noise notes.calculators notes.validated
notes.probes"""
LAYOUTS = {
    1: {
        "tabled": "descriptors.vectors prior.sigma",
        "computed": """basis.elements basis.centres basis.scales basis.axes basis.linear_axes descriptors.offsets
        descriptors.numbers descriptors.vectors descriptors.sums prior.weights prior.terms prior.intensive""",
    }
}


@pytest.mark.parametrize("model", ["tabled", "computed"])
def test_a_new_layout_needs_a_new_version(request, model):
    """If this fails, raise `file.VERSION`, add its layout above, and update docs/model-file.md."""
    record = hdf.read(request.getfixturevalue(model) / "model.h5")
    assert set(record) == {*COMMON.split(), *LAYOUTS[file.VERSION][model].split()}


def test_a_loaded_model_saves_as_it_was(computed, tmp_path):
    trained = file.load(computed / "model.h5")
    assert trained.root.flags.f_contiguous and not np.triu(trained.root, 1).any()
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
    assert (list(trained.study.levels), trained.study.pairs[0].label, len(trained.molecules)) == (["low"], "none", 20)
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
