import os
import shutil
from pathlib import Path

import pytest
from support import write_study

from deltaml.cli.training import train
from deltaml.errors import Refusal
from deltaml.storage import hdf
from deltaml.storage.housekeeping import enrol, tidy, using
from deltaml.storage.receipts import write_receipt

FILES = ("fits/a", "fits/b", "fits/old", "kernels/old-tile", "levels/pm7/used", "levels/pm7/idle", "downloads/set")


@pytest.fixture
def cache(tmp_path):
    """Used by two finished studies in different folders."""
    root = tmp_path / "project/cache"
    for name in FILES:
        hdf.write(root / f"{name}.h5", {})
        os.utime(root / f"{name}.h5", (0, 0))
    study(root, tmp_path / "project/results/one", ["fits/a", "levels/pm7/used"])
    study(root, tmp_path / "elsewhere/results/two", ["fits/b"])
    return root


def study(root, folder, names, job="job"):
    receipt = folder / f"work/fits/{job}.json"
    enrol(root, folder, [str(receipt)])
    if names:
        write_receipt(receipt, [Path("cache", f"{name}.h5") for name in names])


def held(root):
    return {path.stem for path in root.rglob("*.h5")}


def test_looking_removes_nothing(cache):
    size = (cache / "fits/a.h5").stat().st_size / 1000
    rows = [line.split() for line in tidy(cache).splitlines()]
    assert ["fits", "3", f"{3 * size:.1f}", "kB", f"{size:.1f}", "kB"] in rows
    assert len(held(cache)) == len(FILES)


def test_computed_levels_go_only_when_asked_for(cache):
    assert "Add --levels" in tidy(cache, prune=True)
    assert held(cache) == {"a", "b", "used", "idle", "set"}
    tidy(cache, prune=True, levels=True)
    assert held(cache) == {"a", "b", "used", "set"}


def test_a_moved_project_keeps_its_files_and_a_deleted_one_does_not(cache, tmp_path):
    cache = cache.parent.rename(tmp_path / "moved") / "cache"
    shutil.rmtree(tmp_path / "elsewhere")
    tidy(cache, prune=True, levels=True)
    assert held(cache) == {"a", "used", "set"}


def test_a_run_in_progress_keeps_new_files_and_those_of_its_last_version(cache, tmp_path):
    folder = tmp_path / "elsewhere/results/two"
    study(cache, folder, [], "edited")
    hdf.write(cache / "fits/new.h5", {})
    assert "two (running or unfinished)" in tidy(cache, prune=True)
    assert {"b", "new"} < held(cache)
    assert "old" not in held(cache)
    study(cache, folder, ["fits/new"], "edited")
    tidy(cache, prune=True)
    assert held(cache) & {"b", "new"} == {"new"}


def test_nothing_is_removed_in_doubt(cache, tmp_path):
    with pytest.raises(Refusal, match="not a deltaml cache"):
        tidy(tmp_path, prune=True)
    next(cache.glob("users/*")).write_text("{")
    with pytest.raises(Refusal, match="is damaged"):
        tidy(cache, prune=True)
    assert len(held(cache)) == len(FILES)


def test_training_keeps_its_files_until_the_study_file_goes(tmp_path):
    path, root = write_study(tmp_path, 20, sizes=[]), tmp_path / "results/.cache"
    train(path, tmp_path / "model.h5")
    files = held(root)
    assert "study.yaml: train paper for high from low\n" in tidy(root, prune=True)
    assert held(root) == files != set()
    path.unlink()
    tidy(root, prune=True)
    assert not held(root)


def test_a_command_keeps_new_files_while_it_runs_and_earlier_ones_if_it_fails(cache, tmp_path):
    path = tmp_path / "study.yaml"
    path.touch()
    with using(cache, path, "train") as handle:
        hdf.write(cache / "fits/new.h5", {})
        assert "train (running or unfinished)" in tidy(cache, prune=True)
        handle.used.add(cache / "fits/new.h5")
    with pytest.raises(KeyboardInterrupt), using(cache, path, "train"):
        raise KeyboardInterrupt
    assert "unfinished" not in tidy(cache, prune=True)
    assert "new" in held(cache)
    with using(cache, path, "train"):
        pass
    tidy(cache, prune=True)
    assert "new" not in held(cache)
