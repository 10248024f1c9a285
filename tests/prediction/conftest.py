import sys

import pandas as pd
import pytest
from support import small_molecules, write_study, write_xyz

from deltaml import cli


@pytest.fixture(scope="session")
def deltaml_in():
    """Run the command in this process, and give the table that it wrote, if any."""

    def run(folder, *arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            patch.setattr(sys, "argv", ["deltaml", *map(str, arguments)])
            cli.main()
        output = folder / arguments[arguments.index("-o") + 1]
        return pd.read_csv(output, dtype={"id": str}) if output.suffix == ".csv" else None

    return run


@pytest.fixture(scope="session")
def tabled(tmp_path_factory, deltaml_in):
    """A `paper` model of `high` from a tabled `low`, trained on 60 molecules; `new.xyz` has 20 others."""
    folder = tmp_path_factory.mktemp("tabled")
    write_study(folder, 80)
    write_xyz(folder / "molecules.xyz", small_molecules(80)[:60])
    write_xyz(folder / "new.xyz", small_molecules(80)[60:])
    deltaml_in(folder, "train", "study.yaml", "-o", "model.h5")
    return folder


@pytest.fixture(scope="session")
def computed(tmp_path_factory, deltaml_in):
    """A `local` model of QM9's enthalpy in eV, from PM7 at PM7 geometries."""
    folder = tmp_path_factory.mktemp("computed")
    atoms = {"H": -0.497912, "C": -37.844411, "N": -54.5815, "O": -75.062218}
    levels = {"pm7": {"compute": "pm7"}, "b3lyp": {"column": "h", "unit": "hartree", "atomize": True, "atoms": atoms}}
    keys = {"targets": ["b3lyp"], "baselines": ["pm7"], "models": ["local"], "geometry": "pm7", "unit": "eV"}
    write_study(folder, 30, levels=levels, **keys)
    write_xyz(folder / "molecules.xyz", small_molecules(30), lambda m: f"id={m.id} h={m.info['h']}")
    deltaml_in(folder, "train", "study.yaml", "-o", "model.h5")
    return folder
