"""Names that look like paths lead nowhere."""

import tarfile
import zipfile

import pytest
from support import g2, write_study, write_xyz

from deltaml import read_molecules
from deltaml.errors import Refusal
from deltaml.study.loading import load_study


@pytest.mark.parametrize("name", ["..", "../up", "a/../../up", "/top", "a\\b", ".cache", "{wildcard}", "<script>"])
def test_a_study_name_is_one_plain_folder(tmp_path, name):
    with pytest.raises(Refusal, match="cannot name a folder"):
        load_study(write_study(tmp_path, 5, name=name))


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_an_archive_entry_is_read_and_never_written(tmp_path, monkeypatch, kind):
    (inner := tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.chdir(inner)
    write_xyz(inner / "water.xyz", [g2("H2O")])
    with (tarfile.open if kind == "tar" else zipfile.ZipFile)(inner / f"set.{kind}", "w") as archive:
        (archive.add if kind == "tar" else archive.write)(inner / "water.xyz", "../up.xyz")
    before = set(tmp_path.rglob("*"))
    assert [molecule.formula for molecule in read_molecules(inner / f"set.{kind}")] == ["H2O"]
    assert set(tmp_path.rglob("*")) == before
