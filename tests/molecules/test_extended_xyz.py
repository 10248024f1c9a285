"""Extended XYZ against the files that ASE writes and reads."""

from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase.build import molecule as g2_atoms
from hypothesis import given, settings
from hypothesis import strategies as st
from support import g2, write_xyz

from deltaml import Refusal, read_molecules
from deltaml.cli import selecting


def written_by_ase(path, **info):
    atoms = g2_atoms("H2O")
    atoms.info |= info
    ase.io.write(path, atoms)
    return read_molecules(path)[0]


def test_keys_are_kept_whole(tmp_path):
    keys = ["6-31g", "dft:energy", "energy:mp2", "b3lyp/6-31+G(2df,p)", "ccsd(t)@cbs", "E[eV]", "ωb97x", "two words"]
    info = written_by_ase(tmp_path / "a.xyz", **{key: -1.5 - place for place, key in enumerate(keys)}).info
    del info["properties"], info["pbc"]
    assert info == {key.lower(): str(-1.5 - place) for place, key in enumerate(keys)}


def test_keys_that_differ_in_case_give_no_number(tmp_path):
    info = written_by_ase(tmp_path / "a.xyz", E=-76.4, e=0.5, T=300, t=300.0).info
    assert "E=-76.4 and e=0.5" in info["e"]
    assert info["t"] == "300"
    with pytest.raises(Refusal, match=r"line 2.*ID=a and id=b"):
        written_by_ase(tmp_path / "a.xyz", ID="a", id="b")


@pytest.mark.parametrize("name", [r"F/C=C\F", r"F/C=C\[2H]", r"runs\new job", 'the "best" one'])
def test_ids_that_ase_wrote(tmp_path, name):
    assert written_by_ase(tmp_path / "a.xyz", id=name).id == name


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("ab\\\"' =[/", max_size=8))
def test_selected_ids_come_back_here_and_in_ase(tmp_path_factory, ending):
    name = f"m{ending}".strip()
    path = tmp_path_factory.getbasetemp() / "picks.xyz"
    path.write_text(selecting.as_xyz(replace(g2("H2O"), id=name)))
    assert read_molecules(path)[0].id == ase.io.read(path).info["id"] == name


@pytest.mark.parametrize(
    ("lattice", "unit", "isolated"),
    [
        ("12 0 0 0 12 0 0 0 12", None, True),
        ("50 0 0 0 11 0 0 0 50", None, False),  # water spans 1.5 Å along y
        ("20 0 0 19 6 0 0 0 20", None, False),  # long edges, but sheared flat
        ("20 0 0 0 20 0 0 0 0", None, False),
        ("20 20 20", None, False),
        ("15 0 0 0 15 0 0 0 15", "bohr", False),
        ("25 0 0 0 25 0 0 0 25", "bohr", True),
    ],
)
def test_a_box_with_ample_vacuum_is_no_crystal(tmp_path, lattice, unit, isolated):
    path = tmp_path / "a.xyz"
    write_xyz(path, [g2("H2O")], lambda _: f'Lattice="{lattice}"')
    if isolated:
        assert np.array_equal(read_molecules(path, unit=unit)[0].numbers, [8, 1, 1])
    else:
        with pytest.raises(Refusal, match=r"line 2.*periodic"):
            read_molecules(path, unit=unit)
