"""Who uses a cache, what it holds, and the removal of what nobody uses.

Each run leaves a note in the cache's `users/` that leads to its study's receipts, and receipts name cache files.
A command that works without Snakemake names its files in the note itself.
"""

import json
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from deltaml.errors import Refusal
from deltaml.storage import hdf, temporary
from deltaml.storage.cache import Cache, digest
from deltaml.storage.receipts import read_receipt

_REBUILT = ("molecules", "splits", "descriptors", "kernels", "solves", "fits", "explore")
_CLOCK_SLACK = 2  # seconds by which a file's time stamp may precede its writing


@dataclass(frozen=True)
class _User:
    """A study or command, the names of its `files`, and the time `since` which it has worked.

    Until it has `finished`, it may yet take up the files of its earlier versions, so they are among its own.
    """

    name: str
    files: set[str]
    finished: bool
    since: float


class _Usage(NamedTuple):
    """What a stage holds after any pruning. Sizes are in bytes."""

    stage: str
    files: int
    size: int
    unused: int
    removed: int


def enrol(root: Path, folder: Path, receipts: Sequence[str]) -> None:
    """Note that the study in `folder`, whose jobs write these `receipts`, uses the cache at `root`."""
    note = root / "users" / f"{digest(folder.resolve())}.json"
    _write(note, folder, receipts=[os.path.relpath(receipt, folder) for receipt in receipts])


@contextmanager
def using(root: Path, owner: Path, command: str) -> Iterator[Cache]:
    """Note that a `command` uses the cache during the block, and afterwards the files that the block took from it.

    They stay in use while the file or folder `owner` exists. A cache that cannot be written to gets no note.
    """
    note = root / "users" / f"{digest(owner.resolve(), command)}.json"
    earlier = {name for user in _earlier(note) for name in user.files}
    cache = Cache(root)

    def write(*, finished: bool) -> None:
        files = sorted(earlier | {path.name for path in cache.used})
        with suppress(OSError):
            _write(note, owner, command=command, files=files, finished=finished)

    write(finished=False)
    try:
        yield cache
        earlier.clear()
    finally:
        write(finished=True)


def tidy(root: Path, *, prune: bool = False, levels: bool = False) -> str:
    """A table of what the cache holds. `prune` removes what no study uses, but computed levels only with `levels`."""
    if (root / "results/.cache").is_dir():
        root = root / "results/.cache"
    if not ((root / "users").is_dir() or any(root.glob("molecules/*.h5"))):
        raise Refusal(f"{root}: not a deltaml cache. Name the folder that a study's `cache:` gives")
    if levels and not prune:
        raise Refusal("--levels goes with --prune")
    held = _files(root)  # before the users, so that a run which starts meanwhile loses nothing that it writes
    users = {user.name: user for note in sorted(root.glob("users/*.json")) for user in _users_in(note)}
    if prune and not (root / "users").is_dir():
        raise Refusal(f"{root}: no study has recorded its use of this cache. Run your studies again first")
    used = set().union(*(user.files for user in users.values()))
    since = min((user.since for user in users.values() if not user.finished), default=float("inf"))
    removable = (*_REBUILT, "levels") if levels else _REBUILT

    usages = []
    for stage, files in sorted(held.items()):
        remove = prune and _top_folder(stage) in removable
        usages.append(_tidy_stage(stage, files, used, since, remove=remove))
    lines = [*_usage_lines(usages), *_user_lines(list(users.values()))]
    if prune:
        temporary.sweep(root)
        lines += _pruning_lines(usages)
    return "\n".join(lines)


def _top_folder(stage: str) -> str:
    return stage.split("/")[0]


def _tidy_stage(stage: str, files: dict[Path, os.stat_result], used: set[str], since: float, *, remove: bool) -> _Usage:
    """Measure a stage, and perhaps `remove` its unused files: those not named in `used`, and older than `since`."""
    unused = []
    if _top_folder(stage) in (*_REBUILT, "levels"):
        unused = [path for path, stat in files.items() if path.name not in used and stat.st_mtime < since]
    size = sum(stat.st_size for stat in files.values())
    unused_size = sum(files[path].st_size for path in unused)
    if not remove:
        return _Usage(stage, len(files), size, unused=unused_size, removed=0)
    for path in reversed(unused):
        path.unlink(missing_ok=True)
    return _Usage(stage, len(files) - len(unused), size - unused_size, unused=0, removed=unused_size)


def _usage_lines(usages: list[_Usage]) -> list[str]:
    rows = [("stage", "files", "size", "unused")]
    rows += [(usage.stage, str(usage.files), _size(usage.size), _size(usage.unused)) for usage in usages]
    width = max(len(stage) for stage, *_ in rows)
    return [f"{stage:<{width}}  {files:>7}  {size:>9}  {unused:>9}" for stage, files, size, unused in rows]


def _user_lines(users: list[_User]) -> list[str]:
    if not users:
        return ["No study uses it."]
    lines = ["Used by:"]
    for user in users:
        state = "" if user.finished else " (running or unfinished)"
        lines.append(f"  {user.name}{state}")
    if not all(user.finished for user in users):
        lines.append("All that was written since an unfinished study began counts as used.")
    return lines


def _pruning_lines(usages: list[_Usage]) -> list[str]:
    removed = sum(usage.removed for usage in usages)
    kept = sum(usage.unused for usage in usages)
    lines = [f"Removed {_size(removed)}."]
    if kept:
        lines.append(f"Kept {_size(kept)} of computed levels that no study uses. Add --levels to remove them too.")
    return lines


def _write(note: Path, owner: Path, **content: Any) -> None:
    place = owner.resolve()
    since = min([time.time() - _CLOCK_SLACK, *(user.since for user in _earlier(note) if not user.finished)])
    places = [str(place), os.path.relpath(place, note.parents[1].resolve())]  # the second survives a move of both
    hdf.replace(note, json.dumps({"folders": places, "since": since, **content}, indent=1).encode())


def _earlier(note: Path) -> list[_User]:
    try:
        return list(_users_in(note))
    except Refusal:
        return []


def _users_in(note: Path) -> Iterator[_User]:
    """Whom a note leads to, unless the results or the study file have been deleted. A copied project gives two."""
    try:
        content = json.loads(note.read_bytes())
        since = float(content["since"])
        for place in {(note.parents[1] / name).resolve() for name in content["folders"]}:
            with suppress(FileNotFoundError, NotADirectoryError):
                if "command" in content:
                    place.stat()  # raises if the owner is gone
                    yield _User(f"{place}: {content['command']}", set(content["files"]), content["finished"], since)
                else:
                    yield _study_user(place, content, since)
    except ValueError, LookupError, TypeError:
        raise Refusal(f"{note} is damaged. Run its study again, or delete the file") from None
    except OSError as error:
        raise Refusal(f"cannot tell what the study of {note} uses: {error}") from None


def _study_user(folder: Path, note_content: dict[str, Any], since: float) -> _User:
    """The study whose results are in `folder`. It has finished once all of its receipts are there."""
    next((folder / "work").iterdir(), None)  # raises if the results are gone or cannot be read
    receipts = [read_receipt(folder / name) for name in note_content["receipts"]]
    finished = None not in receipts
    if not finished:
        receipts = [read_receipt(receipt) for receipt in folder.glob("work/*/*.json")]
    files = {Path(name).name for receipt in receipts for name in receipt or ()}
    return _User(str(folder), files, finished, since)


def _files(root: Path) -> dict[str, dict[Path, os.stat_result]]:
    """The results and downloads by stage. Each calculation is a stage of its own."""
    held: dict[str, dict[Path, os.stat_result]] = defaultdict(dict)
    for pattern in (*(f"{stage}/*.h5" for stage in _REBUILT), "levels/*/*.h5", "downloads/*"):
        for path in root.glob(pattern):
            with suppress(FileNotFoundError):
                held[path.parent.relative_to(root).as_posix()][path] = path.stat()
    return held


def _size(byte_count: int) -> str:
    if byte_count < 1000:
        return f"{byte_count} B"
    units = ("B", "kB", "MB", "GB", "TB")
    digits = len(str(byte_count))
    power = min((digits - 1) // 3, len(units) - 1)
    return f"{byte_count / 1000**power:.1f} {units[power]}"
