"""A program that is not installed, or whose library does not load."""

import pytest
from faults import at_every_start
from support import command, small_molecules, write_study

from deltaml.errors import Refusal
from deltaml.prediction.estimator import DeltaRegressor

BROKEN = """
import sys

sys.modules["pyscf"] = sys.modules["tblite"] = None

class NoLibrary:
    def find_spec(self, name, path=None, target=None):
        if name == "mopactools.binding":
            raise OSError("libmopac.so: wrong ELF class")

sys.meta_path.insert(0, NoLibrary())
"""
HIGH = {"high": {"table": "energies.csv", "column": "high"}}


@pytest.mark.parametrize(
    ("action", "keys", "cure"),
    [
        ("check", {"geometry": "gfn2"}, "not installed: pip install tblite"),
        ("run", {"levels": HIGH | {"low": {"compute": "hf", "basis": "sto-3g"}}}, "not installed: pip install pyscf"),
        ("train", {"models": ["local"], "features": ["pm7"]}, "wrong ELF class). Install it again: pip install"),
    ],
)
def test_a_command_gives_the_cure_in_one_line(tmp_path, monkeypatch, action, keys, cure):
    write_study(tmp_path, **keys)
    at_every_start(BROKEN, tmp_path, monkeypatch)
    output = ["-o", "m.h5"] if action == "train" else []
    done = command(tmp_path, action, "study.yaml", *output, succeeds=False)
    assert cure in done.stderr.splitlines()[-1]


def test_what_needs_no_calculator_runs_without_any(tmp_path, monkeypatch):
    write_study(tmp_path, 20, levels=HIGH | {"unused": {"compute": "hf", "basis": "sto-3g"}}, baselines=["none"])
    at_every_start(BROKEN, tmp_path, monkeypatch)
    command(tmp_path, "train", "study.yaml", "-o", "m.h5")
    assert (tmp_path / "m.h5").exists()


def test_prediction_and_the_estimator_give_the_cure(computed, deltaml_in, tmp_path, monkeypatch):
    at_every_start("import sys; sys.modules['mopactools'] = None", tmp_path, monkeypatch)
    message = "pm7 needs mopactools, which is not installed: pip install mopactools$"
    molecules = small_molecules(12)
    with pytest.raises(SystemExit, match=message):
        deltaml_in(tmp_path, "predict", computed / "model.h5", computed / "molecules.xyz", "-o", "out.csv")
    with pytest.raises(Refusal, match=message):
        DeltaRegressor.load(computed / "model.h5").predict(molecules)
    with pytest.raises(Refusal, match=message):
        DeltaRegressor("pm7").fit(molecules, [-100.0 * len(molecule.numbers) for molecule in molecules])
