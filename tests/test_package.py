"""What the package shows of itself, and the hash of its code."""

import shutil
from importlib.metadata import version

import pytest

import deltaml
from deltaml import shipped
from deltaml.pipeline.versions import stage_version
from deltaml.storage import cache


def test_every_public_name_is_there():
    assert all(getattr(deltaml, name) for name in deltaml.__all__)
    assert deltaml.__version__ == version("deltaml")
    assert (shipped.PACKAGE / "py.typed").exists()


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A copy of the package, which the hashes then read."""
    shutil.copytree(shipped.PACKAGE, tmp_path / "deltaml", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(cache, "PACKAGE", tmp_path / "deltaml")
    cache.code_version.cache_clear()
    yield tmp_path / "deltaml"
    cache.code_version.cache_clear()


@pytest.mark.parametrize(
    ("name", "renewed"),
    [
        ("descriptors/scales.csv", {"kernels", "fits"}),
        ("somewhere/new/moved.py", {"kernels", "fits"}),
        ("fits/paper.py", {"fits"}),
        ("figures.py", set()),
    ],
)
def test_an_edit_renews_the_stages_that_could_depend_on_it(copy, name, renewed):
    before = {stage: stage_version(stage) for stage in ("kernels", "fits")}
    (copy / name).parent.mkdir(parents=True, exist_ok=True)
    (copy / name).write_text("edited")
    cache.code_version.cache_clear()
    assert {stage for stage in before if stage_version(stage) != before[stage]} == renewed


def test_an_excluded_part_must_exist():
    with pytest.raises(KeyError):
        cache.code_version(without=("renamed",))
