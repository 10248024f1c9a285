"""Reading molecules from a path: choose the parser, check each frame and give it an id."""

import codecs
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules.checks import Frame, checked, scan_key
from deltaml.molecules.declarations import SpinConventions
from deltaml.molecules.formats import FORMATS, XYZ, Format
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.sources import Source, contents, split_name

MAX_MOLECULES = 2_000_000
_FRAMES_COMPARED = 1000
_LONGEST_MARK = 1000  # bytes
_PROBABLY_BOHR = (
    "no atoms are within bonding distance, so the coordinates are probably in bohr. "
    "Declare `unit: bohr`, or `unit: angstrom` if the bonds are really this long"
)

Unit = Literal["angstrom", "bohr"]
Ids = Literal["auto", "file", "frame"]


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A frame that gave no molecule. The `reason` names the file, the line and the cause."""

    id: str
    reason: str


def read_frames(path: str | Path, *, unit: Unit | None = None, ids: Ids = "auto") -> list[Molecule]:
    """All molecules of a file, folder, glob or archive, with distinct ids. Any bad frame is refused."""
    molecules: dict[str, Molecule] = {}
    sources = contents(Path(path))
    for count, item in enumerate(_stream(sources, unit, ids), 1):
        if isinstance(item, Unreadable):
            raise Refusal(item.reason)
        if count > MAX_MOLECULES or (count == MAX_MOLECULES // 100 and _too_many(sources)):
            raise Refusal(
                f"{path}: more than {MAX_MOLECULES:,} molecules. Name a part of them; only `predict` takes any number."
            )
        first = molecules.setdefault(item.id, item)
        if first is not item and (difference := _difference(first, item)):
            raise Refusal(
                f"{first.origin} and {item.origin}: one id, {item.id!r}, with different {difference}. Rename one, or "
                "set `ids` (or --ids) to `frame` to number the molecules, or to `file` to name them after their files."
            )
    return list(molecules.values())


def stream_frames(path: str | Path, *, unit: Unit | None = None, ids: Ids = "auto") -> Iterator[Molecule | Unreadable]:
    """One item for each frame, in bounded memory. Ids are those of `read_frames`, but repeats are not looked for."""
    yield from _stream(contents(Path(path)), unit, ids)


def _too_many(sources: list[Source]) -> bool:
    """Whether a count without parsing, which is far quicker but misses oddly written frames, passes the limit."""
    counts = chain.from_iterable(map(_frames_per_block, sources))
    return any(total > MAX_MOLECULES for total in accumulate(counts))


def _frames_per_block(source: Source) -> Iterator[int]:
    """Count the format's marks. A mark starts at a line end, and may run from one block into the next."""
    mark = _format(source).mark
    if not mark:
        return
    unfinished = b"\n"
    for block in source.blocks():
        pieces = re.split(mark, unfinished + block.removeprefix(codecs.BOM_UTF8))
        unfinished = pieces[-1][-_LONGEST_MARK:]
        yield len(pieces) - 1


def _format(source: Source) -> Format:
    return FORMATS.get(split_name(source.name)[1], XYZ)


def _stream(sources: list[Source], unit: Unit | None, ids: Ids) -> Iterator[Molecule | Unreadable]:
    if unit not in (None, *get_args(Unit)):
        raise Refusal(f"Unknown unit of length {unit!r}. Use angstrom or bohr.")
    if ids not in get_args(Ids):
        raise Refusal(f"Unknown choice of ids {ids!r}. Use auto, file or frame.")
    stems = _stems(sources)

    @cache
    def bonded_scans() -> set[tuple[bytes, str]]:
        """A second pass, made only if a frame looks like bohr: its scan's bonded steps may come after it."""
        return {scan_key(frame) for frame in _frames(sources, unit) if frame.bonded}

    frames = _frames(sources, unit)
    head = list(islice(frames, _FRAMES_COMPARED))
    spin_conventions = SpinConventions(head)
    stock_title = _stock_title(head)
    for count, frame in enumerate(chain(head, frames), 1):
        spin_conventions.widen(frame)
        stem = stems[frame.file]
        name = _own_name(frame, stem, stock_title) if ids == "auto" else ""
        if ids == "frame" or (ids == "auto" and len(sources) == 1 and not frame.alone):
            name = name or str(count)
        name = name or (stem if frame.alone else f"{stem}_{frame.number}")
        if frame.like_bohr and scan_key(frame) not in bonded_scans():
            frame.fault = frame.line, _PROBABLY_BOHR
        if frame.fault:
            yield Unreadable(name, f"{frame.file}, line {frame.fault[0]}: {frame.fault[1]}.")
        else:
            origin = f"{frame.file}, line {frame.line}"
            yield Molecule(name, frame.numbers, frame.positions, info=frame.info, origin=origin, vectors=frame.vectors)


def _frames(sources: list[Source], unit: Unit | None) -> Iterator[Frame]:
    frames = chain.from_iterable(_parse(source, len(sources) > 1) for source in sources)
    return checked(_of_one_method(frames), unit)


def _of_one_method(frames: Iterable[Frame]) -> Iterator[Frame]:
    first = None
    for frame in frames:
        first = first or (frame if frame.method else None)
        if first and frame.method not in ("", first.method):
            raise Refusal(
                f"{first.file} was run with {first.method}, but {frame.file} with {frame.method}. "
                "Outputs that are read together must have one method and basis: give each level its own folder."
            )
        yield frame


def _sparing(frames: Iterator[Frame], name: str) -> Iterator[Frame]:
    """A file that cannot be read to its end gives one faulty frame, and spares the other files."""
    try:
        yield from frames
    except Refusal as refusal:
        line, _, cause = str(refusal).removeprefix(name).removeprefix(", line ").partition(": ")
        place = int(line) if line.isdigit() else 1
        yield Frame(place, fault=(place, cause.removesuffix(".")))


def _parse(source: Source, among_others: bool) -> Iterator[Frame]:
    frames = _format(source).parse(source.lines())
    frames = _sparing(frames, source.name) if among_others else frames
    head = list(islice(frames, 2)) or [Frame(1, fault=(1, "the file is empty"))]
    for number, frame in enumerate(chain(head, frames), 1):
        frame.file, frame.number, frame.alone = source.name, number, len(head) == 1
        yield frame


def _stems(sources: list[Source]) -> dict[str, str]:
    """Each file's name without suffixes. If two folders share one, all keep their path below the common folder."""
    paths = {source.name: split_name(source.name)[0] for source in sources}
    stems = {name: posixpath.basename(path) for name, path in paths.items()}
    if len(set(stems.values())) == len(set(paths.values())):
        return stems
    common = posixpath.commonprefix(list(paths.values())).rfind("/") + 1
    return {name: path[common:] for name, path in paths.items()}


def _stock_title(frames: list[Frame]) -> str:
    """The title that different geometries all carry, if there is one: it names none of them."""
    titled = [frame for frame in frames if frame.title]
    same = len({frame.title for frame in titled}) == 1
    return titled[0].title if same and any(not _same_geometry(titled[0], frame) for frame in titled[1:]) else ""


def _own_name(frame: Frame, stem: str, stock_title: str) -> str:
    """The name that a frame gives itself, unless that of its file is better."""
    if declared := frame.info.get("id") or frame.info.get("name"):
        return declared
    title = "" if frame.title == stock_title else frame.title
    if title and frame.alone:
        index = frame.info.get("index", "").lstrip("0")
        stem_has_index = index and index == re.split(r"\D", stem)[-1].lstrip("0")
        title_is_path = posixpath.basename(split_name(title.replace("\\", "/"))[0]) == posixpath.basename(stem)
        if stem_has_index or title_is_path or title.isdecimal():
            return ""
    return title


def _same_geometry(a: Molecule | Frame, b: Molecule | Frame) -> bool:
    return np.array_equal(a.numbers, b.numbers) and np.array_equal(a.positions, b.positions)


def _difference(a: Molecule, b: Molecule) -> str:
    return "geometries" if not _same_geometry(a, b) else "values" if a.info != b.info else ""
