"""Checksummed HDF5 files, written whole or not at all.

A file's user block holds the SHA-256 of the HDF5 data after it, so damage is found before HDF5 parses anything.
HDF5 only ever sees memory or an open file object, and so takes no file locks.
"""

import errno
import hashlib
import io
import json
import mmap
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from deltaml.storage.temporary import beside, sweep_beside

Record = dict[str, Any]
"""Named numeric arrays, and anything that JSON can hold."""

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_USER_BLOCK = 512
_JSON = "metadata"
_MARK = "deltaml sha256"


class Damaged(Exception):
    """The file is not as it was written."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name, which becomes `path` if the block ends well. What killed writers left beside it is removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sweep_beside(path)
    temporary = beside(path)
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def replace(path: Path, data: bytes | memoryview) -> None:
    """Write `data` under a temporary name, then rename it to `path`."""
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def write(path: Path, record: Mapping[str, Any]) -> None:
    """Store each array as a data set, and the rest as one JSON text."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", userblock_size=_USER_BLOCK, alignment_interval=64) as file:
        rest = {}
        for name, value in record.items():
            if isinstance(value, np.ndarray):
                file[name] = value
            else:
                rest[name] = value
        file[_JSON] = np.bytes_(json.dumps(rest))
    data = buffer.getbuffer()
    stamp = _stamp(data)
    data[: len(stamp)] = stamp
    replace(path, data)


def read(path: Path) -> Record:
    """Check and open a file. Its arrays are read-only views of the mapped file."""
    with path.open("rb") as handle:  # once, since another run may replace or remove the file
        data = _checked(handle)
        with h5py.File(handle, "r") as file:
            record: Record = json.loads(file[_JSON][()])
            for name, item in file.items():
                if name != _JSON:
                    offset = item.id.get_offset() if item.size else 0
                    record[name] = np.frombuffer(data, item.dtype, item.size, offset).reshape(item.shape)
    return record


def release(record: Record) -> None:
    """Let the pages of a record that `read` gave leave this process's memory. They come back when next used."""
    holder = next(iter(record.values()))
    while isinstance(holder, np.ndarray):
        holder = holder.base
    holder.obj.madvise(mmap.MADV_DONTNEED)


def intact(path: Path) -> bool:
    """Whether the file exists and matches its checksum."""
    try:
        with path.open("rb") as handle:
            _checked(handle)
    except FileNotFoundError, Damaged:
        return False
    return True


def is_ours(path: Path) -> bool:
    """Whether the file begins as `write` begins one, even if it is damaged."""
    with path.open("rb") as handle:
        return handle.read(len(_MARK)) == _MARK.encode()


def _stamp(data: memoryview) -> bytes:
    return f"{_MARK} {hashlib.sha256(data[_USER_BLOCK:]).hexdigest()}\n".encode()


def _checked(handle: BinaryIO) -> memoryview:
    if os.fstat(handle.fileno()).st_size <= _USER_BLOCK:
        raise Damaged(handle.name)
    data = memoryview(mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ))
    if data[:_USER_BLOCK] != _stamp(data).ljust(_USER_BLOCK, b"\0"):
        raise Damaged(handle.name)
    return data
