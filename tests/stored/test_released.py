"""Model files and computed levels that a release wrote. `write_files.py` made each archive."""

import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from support import command, tables_of

from deltaml import DeltaRegressor, read_molecules
from deltaml.levels import store

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("model", ["computed", "relaxed", "supplied"])
def test_a_stored_model_predicts_what_it_did(released, model):
    table = ["--table", "values.csv"] if model == "supplied" else []
    command(released, "predict", f"{model}.h5", "new.xyz", *table, "-o", f"{model}-now.csv")
    then = pd.read_csv(released / f"{model}.csv")
    now = pd.read_csv(released / f"{model}-now.csv")
    assert then["status"].eq("ok").all()
    pd.testing.assert_frame_equal(now[then.columns], then, check_exact=False, rtol=0, atol=0.01)


def test_a_stored_model_can_be_saved_in_the_current_format(released):
    DeltaRegressor.load(released / "computed.h5").save(released / "again.h5")
    predicted = DeltaRegressor.load(released / "again.h5").predict(read_molecules(released / "new.xyz"))
    assert predicted == pytest.approx(pd.read_csv(released / "computed.csv")["predicted"].to_numpy(), abs=0.01)


def test_stored_levels_are_not_computed_again(released, tmp_path, monkeypatch):
    shutil.copytree(released, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(store, "Workers", lambda calculation, _: pytest.fail(f"{calculation} was computed again"))
    then = pd.read_csv("values.csv")
    now = tables_of(Path("all.yaml"))["molecules"]
    for level in ("pm7", "gfn2", "high"):
        assert now[level].tolist() == pytest.approx(then[level].tolist(), abs=1e-8)
