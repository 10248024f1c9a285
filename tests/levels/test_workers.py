import os
from pathlib import Path

import numpy as np
import pytest
from faults import FAULTY_CALCULATOR, at_every_start
from support import g2

from deltaml.levels import store
from deltaml.levels.calculation import Calculation
from deltaml.levels.store import calculate
from deltaml.molecules.molecule import Molecule
from deltaml.storage import hdf
from deltaml.storage.cache import Cache

STAND_IN = """
import os, time
import numpy as np

def run(molecule, method, task, restart):
    if molecule.id == "NH3":
        os.abort()
    if molecule.id == "CO":
        time.sleep(3)
    return {"value": np.array(np.nan if molecule.id == "HF" else float(molecule.numbers.sum()))}
"""


def test_a_crash_a_hang_or_a_nan_costs_one_molecule(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, stand_in\nsys.modules['deltaml.levels.calculators.mopac'] = stand_in\n"
    )
    (tmp_path / "stand_in.py").write_text(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    molecules = [g2(name) for name in ("H2O", "NH3", "CO", "HF", "H2")]
    outcomes = calculate(Cache(tmp_path), Calculation.of("pm7", timeout=1), molecules)
    assert [outcome.arrays.get("value") for outcome in outcomes] == [10, None, None, None, 2]
    assert ["crashed" in outcomes[1].failure, "timeout" in outcomes[2].failure] == [True, True]
    assert calculate(Cache(tmp_path), Calculation.of("pm7", timeout=30), molecules[2:3])[0].arrays["value"] == 14


def test_only_new_molecules_are_computed(tmp_path, monkeypatch):
    asked, compute = [], store._compute
    monkeypatch.setattr(store, "_compute", lambda *a: asked.append([m.id for m in a[-1].values()]) or compute(*a))
    first = calculate(Cache(tmp_path), Calculation.of("pm7"), [g2("H2O"), g2("CH4")])
    cation = g2("H2O", charge=1, multiplicity=2)
    second = calculate(Cache(tmp_path), Calculation.of("pm7"), [g2("NH3"), g2("CH4"), g2("H2O"), cation])
    assert asked == [["H2O", "CH4"], ["NH3", "H2O"]]
    np.testing.assert_array_equal(second[2].arrays["bond_orders"], first[0].arrays["bond_orders"])
    assert second[3].arrays["value"] - second[2].arrays["value"] == pytest.approx(12.6 * 23.06, rel=0.1)  # ionisation

    for shard in Path(tmp_path).rglob("*.h5"):
        shard.write_bytes(shard.read_bytes()[:-9])
    assert calculate(Cache(tmp_path), Calculation.of("pm7"), [g2("CH4")])[0].arrays["value"] == first[1].arrays["value"]
    assert asked[-1] == ["CH4"]


def test_relaxation_reaches_the_published_pm7_water_and_reports_a_new_bond(tmp_path):
    apart = Molecule("apart", np.array([6, 8]), np.array([[0, 0, 0], [0, 0, 1.9]]))
    water, joined = calculate(Cache(tmp_path), Calculation.of("pm7", "relax"), [g2("H2O"), apart])
    relaxed = Molecule("water", g2("H2O").numbers, water.arrays["positions"])
    assert calculate(Cache(tmp_path), Calculation.of("pm7"), [relaxed])[0].arrays["value"] == pytest.approx(
        -57.8, abs=0.05
    )
    assert joined.failure == "a bond broke or formed"


def test_an_element_without_parameters_gets_no_number(tmp_path):
    oxide = Molecule("UO", np.array([92, 8]), np.array([[0, 0, 0], [0, 0, 1.8]]))
    outcomes = calculate(Cache(tmp_path), Calculation.of("rm1"), [oxide, g2("LiH"), g2("H2")])
    assert [bool(outcome.failure) for outcome in outcomes] == [True, True, False]
    assert [bool(outcome.arrays) for outcome in outcomes] == [False, False, True]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_not_stored_as_a_molecules_failure(tmp_path, monkeypatch):
    faults = {"CH4": "os.write(os.open('/dev/full', os.O_WRONLY), b'x')"}
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    at_every_start(FAULTY_CALCULATOR.format(faults=faults), tmp_path, monkeypatch)
    with pytest.raises(OSError, match="No space left"):
        calculate(Cache(tmp_path), Calculation.of("pm7"), [g2("H2O"), g2("CH4")])
    assert [hdf.read(shard)["failures"] for shard in tmp_path.rglob("*.h5")] == [[""]]
