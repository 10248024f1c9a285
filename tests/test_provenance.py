import json
from importlib.metadata import version

import pytest
from faults import small_study

from deltaml.errors import Refusal
from deltaml.pipeline.pipeline import Pipeline
from deltaml.pipeline.provenance import provenance
from deltaml.pipeline.reading import Reader
from deltaml.study.loading import load_study


def test_defaults_and_versions_are_recorded(tmp_path):
    study = load_study(small_study(tmp_path, geometry="gfn2"))
    record = json.loads(json.dumps(provenance(study, {})))
    assert record["study"]["validation"]["inner"] == 5
    assert record["packages"]["numpy"] == version("numpy")
    assert "pytest" not in record["packages"]
    assert {(entry["task"], entry["program"]) for entry in record["calculators"].values()} == {
        ("relax", f"tblite {version('tblite')}"),
        ("energy", f"mopactools {version('mopactools')}"),
    }


def test_an_input_edited_after_it_was_hashed_is_not_stored_under_that_hash(tmp_path):
    study = load_study(small_study(tmp_path))
    key = Reader(study, study.requirements).key()
    with (tmp_path / "energies.csv").open("a") as table:
        table.write("\n")
    with pytest.raises(Refusal, match="changed during the run"):
        Pipeline.of(study, inputs_key=key)
    assert not list(study.cache.rglob("*.h5"))
