import numpy as np
import pytest
from support import edit_study, tables_of, write_study

from deltaml import pipeline
from deltaml.fits import exact


@pytest.mark.parametrize("model", ["paper", "local"])
def test_a_small_budget_switches_the_solver_and_keeps_the_predictions(tmp_path, monkeypatch, model):
    keys = {"models": [model], "baselines": ["low"], "sizes": [200], "validation": {"holdout": 0.2}}
    study = write_study(tmp_path, count=260, **keys)
    whole = tables_of(study)
    edit_study(study, memory="200 kB", cache="other")
    monkeypatch.setattr(exact, "SIDE", 70)
    monkeypatch.setattr(pipeline, "CHUNK", 90)
    monkeypatch.setattr(pipeline, "_MOST_STORED", 0)
    small = tables_of(study)
    assert [*whole["fits"]["solver"], *small["fits"]["solver"]] == ["exact", "iterative"]
    assert (small["splits"]["role"] == "test").sum() == 52
    moved = np.abs(small["predictions"]["predicted"] - whole["predictions"]["predicted"])
    assert moved.max() < 0.03 * whole["learning_curves"]["mae"].iloc[-1]
