"""Immutable results, shared by studies and named by a hash of all that they depend on."""

import hashlib
import json
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from deltaml.shipped import PACKAGE
from deltaml.storage import hdf
from deltaml.storage.hdf import Record

log = logging.getLogger(__name__)

_NO_SOURCE = ("__pycache__", "_shipped")
_SOURCE_SUFFIXES = (".py", ".csv")


def digest(*parts: object) -> str:
    """A short hash of arrays and of anything that JSON can hold."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(part.tobytes())
        else:
            state.update(json.dumps(part, sort_keys=True, default=str).encode() + b"\0")
    return state.hexdigest()[:24]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


@cache
def code_version(*, without: tuple[str, ...] = ()) -> str:
    """A hash of the package's code and data, so that no edit can leave a stale result.

    `without` names folders and modules of the package that the result cannot depend on. A file that moves, or is new,
    therefore counts.
    """
    parts = {path.name: path for path in PACKAGE.iterdir() if path.name not in _NO_SOURCE}
    for name in without:
        del parts[name]
    files = []
    for part in parts.values():
        files += [file for file in (part, *part.rglob("*")) if file.suffix in _SOURCE_SUFFIXES]
    return digest({file.relative_to(PACKAGE).as_posix(): file_digest(file) for file in files})


class Cache:
    """A folder of checksummed HDF5 files. `used` collects those that this process has relied on.

    `contents` are the keys in each shard of levels that has been read, so that a later look-up can pass over it.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.used: set[Path] = set()
        self.contents: dict[Path, list[str]] = {}

    def path(self, stage: str, key: str) -> Path:
        """Where a stage's result for `key` is kept."""
        return self.root / stage / f"{key}.h5"

    def load(self, path: Path) -> Record | None:
        """The file's content, or None if it is absent. A damaged file is removed, and so is built again."""
        try:
            return hdf.read(path)
        except FileNotFoundError:
            return None
        except hdf.Damaged:
            log.warning("%s is damaged, and will be rebuilt", path)
            path.unlink(missing_ok=True)
            return None

    def get(self, stage: str, key: str, build: Callable[[], Record]) -> Record:
        """The stage's result for `key`, built and stored if it is not there."""
        path = self.path(stage, key)
        record = self.load(path)
        if record is None:
            record = build()
            hdf.write(path, record)
            log.info("computed %s", path)
        self.used.add(path)
        return record

    def discard(self, stage: str, key: str) -> None:
        """Remove the stage's files whose names start with `key`."""
        for path in (self.root / stage).glob(f"{key}*.h5"):
            path.unlink(missing_ok=True)
