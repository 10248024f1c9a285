"""Names for files that are still being written, and the removal of those that a killed process left behind."""

import os
import platform
import re
import time
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

_NAME = re.compile(r"\.([0-9a-f]{8})-(\d{1,9})-[0-9a-f]{32}\.tmp")
_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_ABANDONED_SECONDS = 3600


def beside(path: Path) -> Path:
    """A new name in the folder of `path`, which tells the host and process that write to it."""
    return path.with_name(f".{_HOST}-{os.getpid()}-{uuid.uuid4().hex}.tmp")


def is_temporary(path: Path) -> bool:
    """Whether `beside` gave this name."""
    return bool(_NAME.fullmatch(path.name))


def sweep(folder: Path) -> None:
    """Remove the temporary files under `folder` whose writer has ended or, on any host, has been silent for an hour."""
    for path in folder.rglob(".*.tmp"):
        if name := _NAME.fullmatch(path.name):
            with suppress(OSError):
                ended = name[1] == _HOST and not _alive(int(name[2]))
                if ended or path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    path.unlink()


def _alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
