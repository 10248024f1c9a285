"""What the tests of faults and of clusters share."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from support import edit_study, tables_of, write_study
from threadpoolctl import threadpool_limits

from deltaml.study.loading import load_study
from deltaml.tables.files import write_tables

LEVELS = {
    "low": {"table": "energies.csv", "column": "low"},
    "high": {"table": "energies.csv", "column": "high"},
    "pm7": {"compute": "pm7"},
}

FAULTY_CALCULATOR = """
import os, sys, time

if "serve" in sys.orig_argv[-1]:
    from deltaml.levels.calculators import mopac

    def run(molecule, *arguments, sound=mopac.run, **keys):
        fault = {faults}.get(molecule.id)
        return eval(fault) if fault else sound(molecule, *arguments, **keys)

    mopac.run = run
"""


def small_study(folder, **keys):
    """A study with one job for each rule but `fits`, which has two."""
    usual = {"levels": LEVELS, "baselines": ["pm7"], "sizes": [10, 20], "validation": {"outer": 2}}
    return write_study(folder, **usual | keys)


def assert_as_from_nothing(study):
    """The study's published tables are those that an empty cache gives, and nothing else is published with them."""
    with TemporaryDirectory() as scratch, threadpool_limits(1):  # as the jobs of a small study have
        twin = Path(shutil.copy(study, study.with_name("twin.yaml")))
        edit_study(twin, cache=f"{scratch}/cache")
        write_tables(tables_of(twin), clean := Path(scratch, "tables"))
        tables = study.parent / "results" / load_study(twin).name / "tables"
        assert {path.name for path in tables.iterdir()} == {path.name for path in clean.iterdir()}
        for path in clean.iterdir():
            found, expected = pd.read_csv(tables / path.name), pd.read_csv(path)
            pd.testing.assert_frame_equal(found, expected, rtol=1e-6, atol=1e-6, obj=path.name)


def at_every_start(code, folder, monkeypatch):
    """Have each new Python process run `code` first."""
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(folder / "site"), prepend=os.pathsep)


def close_home(folder, monkeypatch):
    """A home folder that not even root can write to."""
    (folder / "closed").touch()
    monkeypatch.setenv("HOME", str(folder / "closed/home"))
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
