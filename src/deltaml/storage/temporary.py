"""Names for files that are still being written, and the removal of those that a killed process left behind."""

import os
import platform
import re
import time
import uuid
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_NAME = re.compile(r"\.(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{32}\.tmp")
_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_HOUR = 3600
_WEEK = 7 * 24 * _HOUR


def beside(path: Path) -> Path:
    """A new name in the folder of `path`, which tells the host and process that write to it."""
    return path.with_name(f".{_HOST}-{os.getpid()}-{uuid.uuid4().hex}.tmp")


def is_temporary(path: Path) -> bool:
    """Whether `beside` gave this name."""
    return bool(_NAME.fullmatch(path.name))


def sweep(folder: Path) -> None:
    """Remove the temporary files under `folder` whose writer has ended or, on any host, has been silent for an hour."""
    _remove_abandoned(folder.rglob(".*.tmp"), _HOUR)


def sweep_beside(path: Path) -> None:
    """Remove the temporary files in the folder of `path` whose writer has ended, or has been silent for a week.

    The folder may be the user's. So its subfolders are not searched, and a slow prediction on another host is spared.
    """
    _remove_abandoned(path.parent.glob(".*.tmp"), _WEEK)


def _remove_abandoned(paths: Iterable[Path], silent_seconds: float) -> None:
    for path in paths:
        if name := _NAME.fullmatch(path.name):
            with suppress(OSError):
                ended = name["host"] == _HOST and not _alive(int(name["pid"]))
                if ended or path.stat().st_mtime < time.time() - silent_seconds:
                    path.unlink()


def _alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
