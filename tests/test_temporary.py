import os
import time

from deltaml.jobs.publish import publish
from deltaml.storage import hdf, temporary


def test_only_abandoned_files_are_swept(tmp_path):
    ours = temporary.beside(tmp_path / "file")
    remote, silent = (tmp_path / f".00000000-999999999-{digit * 32}.tmp" for digit in "01")
    ended = ours.with_name(ours.name.replace(f"-{os.getpid()}-", "-999999999-"))
    for path in (ours, remote, silent, ended, users := tmp_path / ".notes.tmp"):
        path.touch()
    for path in (silent, users):
        os.utime(path, (0, 0))
    temporary.sweep(tmp_path)
    assert set(tmp_path.iterdir()) == {ours, remote, users}


def test_a_temporary_file_is_not_published(tmp_path):
    (staged := tmp_path / "work/report").mkdir(parents=True)
    (staged / "report.html").touch()
    temporary.beside(staged / "report.html").touch()
    publish({staged: tmp_path})
    assert {path.name for path in tmp_path.iterdir()} == {"work", "report.html"}


def test_a_write_removes_what_an_ended_writer_left_in_its_folder_alone(tmp_path):
    ours = temporary.beside(tmp_path / "file")
    ended = ours.with_name(ours.name.replace(f"-{os.getpid()}-", "-999999999-"))
    slow, silent = (tmp_path / f".00000000-999999999-{digit * 32}.tmp" for digit in "01")
    below = tmp_path / "folder" / ended.name
    below.parent.mkdir()
    for path in (ours, ended, slow, silent, below):
        path.touch()
    yesterday = time.time() - 86_400
    os.utime(slow, (yesterday, yesterday))
    os.utime(silent, (0, 0))
    hdf.write(tmp_path / "model.h5", {})
    assert set(tmp_path.rglob("*.tmp")) == {ours, slow, below}
