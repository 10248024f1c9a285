"""From a path to the bytes of its molecule files, through folders, globs, compression and archives."""

import bz2
import glob
import gzip
import io
import lzma
import os
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from deltaml.errors import Refusal
from deltaml.molecules import outputs
from deltaml.molecules.formats import FORMATS
from deltaml.sheets.text import decode

MAX_ARCHIVE_BYTES = 2 << 30
MAX_MEMBERS = 1_000_000
MAX_FILE_BYTES = 16 << 30
MAX_LINE_BYTES = 1 << 20
_HELD_BYTES = 16 << 20  # Smaller members are kept in memory, because a compressed tar cannot be read out of order.
_TAR_PADDING_BYTES = 16 << 20

_COMPRESSIONS: dict[str, Callable[..., AbstractContextManager]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_ARCHIVES = (".zip", ".tar", ".tgz", ".txz", ".tbz2", *(f".tar{suffix}" for suffix in _COMPRESSIONS))
_DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError, OverflowError, MemoryError),
    *(zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile),
)


@dataclass(frozen=True, slots=True)
class Source:
    """One molecule file. Its `name` is its path below the input, such as `qm7.tar.xz/qm7/0001.xyz`."""

    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    def blocks(self) -> Iterator[bytes]:
        """The unpacked bytes, a bounded piece at a time."""
        unpack = _COMPRESSIONS.get(split_name(self.name)[2])
        with _refusing(self.name), self.open() as packed, unpack(packed) if unpack else packed as stream:
            while block := stream.read(MAX_LINE_BYTES):
                _check_size(self.name, stream.tell())
                yield block

    def lines(self) -> Iterator[str]:
        """The lines of text, without their ends."""
        rest, count = b"", 0
        for block in self.blocks():
            data = rest + block
            if b"\0" in block:
                line = count + len(data[: data.index(0) + 1].splitlines())
                raise Refusal(f"{self.name}, line {line}: binary data or UTF-16. Save the file as UTF-8 text.")
            end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1  # A last CR may be half of a CRLF.
            lines, rest = _split_lines(data[:end]), data[end:]
            count += len(lines)
            yield from lines
            if len(rest) > MAX_LINE_BYTES:
                raise Refusal(f"{self.name}, line {count + 1}: longer than {MAX_LINE_BYTES:,} bytes.")
        yield from _split_lines(rest + b"\n")


def files(path: Path) -> list[Path]:
    """The files on disk that a file, folder, glob or archive stands for, in natural order."""
    with _refusing(str(path)):
        if path.is_file():
            found = [path]
        elif path.is_dir():
            found = list(_walk(path, set()))
        elif matches := [Path(match) for match in _glob(path)]:
            found = [match for match in matches if match.is_file() and not _is_hidden(match.name)]
            found = [file for file in found if _is_molecule(file.name) or _is_archive(file.name)] or found
            seen: set[Path] = set()
            found += [file for match in matches if match.is_dir() for file in _walk(match, seen)]
        else:
            raise Refusal(f"{path}: no such file or folder.")
        for file in filter(Path.is_file, found):
            _check_size(str(file), file.stat().st_size)
    if not found:
        raise Refusal(f"{path}: no molecule files ({', '.join(FORMATS)}). Name other files or archives directly.")
    on_disk = [Source(file.as_posix(), partial(io.FileIO, file)) for file in set(found)]
    return [Path(source.name) for source in _selected(on_disk)]


def contents(path: Path) -> list[Source]:
    """Every molecule file that `path` stands for, in natural order. Nothing is extracted to disk."""
    found = [file.absolute() for file in files(path)]
    root = len(Path(os.path.commonpath([file.parent for file in found])).parts)
    sources = []
    for file in found:
        name = _printable("/".join(file.parts[root:]))
        sources += _members(file, name) if _is_archive(name) else [Source(name, partial(io.FileIO, file))]
    return sources


def split_name(name: str) -> tuple[str, str, str]:
    """`a/b_1.5.XYZ.gz` as `a/b_1.5`, `.xyz` and `.gz`. The last two may be empty."""
    compression = next((suffix for suffix in _COMPRESSIONS if name.lower().endswith(suffix)), "")
    name = name[: len(name) - len(compression)]
    suffix = match[0] if (match := re.search(r"(?<=[^/])\.[A-Za-z]\w*$", name)) else ""
    return name.removesuffix(suffix), suffix.lower(), compression


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except _DAMAGE as error:
        raise Refusal(f"{name}: damaged or unreadable ({error}).") from error


def _check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Refusal(f"{name}: more than {MAX_FILE_BYTES / 2**30:g} GiB unpacked. Split the file.")


def _check_archive(name: str, size: int, members: int) -> None:
    if size > MAX_ARCHIVE_BYTES or members > MAX_MEMBERS:
        limits = f"{MAX_ARCHIVE_BYTES / 2**30:g} GiB unpacked or {MAX_MEMBERS:,} members"
        raise Refusal(f"{name}: more than {limits}. Unpack the archive and name the folder.")


def _split_lines(data: bytes) -> list[str]:
    text = decode(data).replace("\ufeff", "")  # Joined files have byte order marks inside.
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")[:-1]


def _is_hidden(name: str) -> bool:
    return any(part == "__MACOSX" or (part.startswith(".") and part.strip(".")) for part in name.split("/"))


def _is_molecule(name: str) -> bool:
    return split_name(name)[1] in FORMATS and not _is_hidden(name)


def _is_archive(name: str) -> bool:
    return name.lower().endswith(_ARCHIVES)


def _printable(name: str) -> str:
    return decode(name.encode(errors="surrogateescape"))


def _natural(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """A sort key that puts `m2` before `m10`."""
    parts = re.split(r"0*([0-9]+)", name.casefold())
    return [(len(part), part) if index % 2 else part for index, part in enumerate(parts)], name


def _glob(pattern: Path) -> Iterator[Path]:
    """Match below the deepest folder that exists, whose own name may hold glob characters."""
    root = next((folder for folder in pattern.parents if folder.is_dir()), Path(pattern.anchor))
    for match in glob.iglob(str(pattern.relative_to(root)), root_dir=root, recursive=True):  # noqa: PTH207
        if not _is_hidden(match):
            yield root / match


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """The molecule files below a folder. `seen` keeps links from leading in circles."""
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    for entry in sorted(folder.iterdir()):
        if entry.is_dir() and not _is_hidden(entry.name):
            yield from _walk(entry, seen)
        elif _is_molecule(entry.name) and (entry.is_file() or not entry.exists()):  # A broken link is refused later.
            yield entry


def _members(archive: Path, name: str) -> list[Source]:
    sources, total = [], 0
    with _refusing(name):
        for count, (member, size, open_member) in enumerate(_entries(archive), 1):
            total += size
            _check_archive(name, total, count)
            if _is_molecule(member):
                label = f"{name}/{_printable(member).removeprefix('./')}"
                if size > _HELD_BYTES:
                    sources.append(Source(label, partial(_reopen, archive, count)))
                else:
                    with open_member() as stream:
                        sources.append(Source(label, partial(io.BytesIO, stream.read(size + 1))))
    if not sources:
        raise Refusal(f"{name}: no molecule files ({', '.join(FORMATS)}) in this archive.")
    return _selected(sources)


def _selected(sources: list[Source]) -> list[Source]:
    """In natural order, without logs that no chemistry program wrote and the files that a job left by its output."""
    sources = sorted(sources, key=lambda source: _natural(source.name))
    names = {source: split_name(source.name)[:2] for source in sources}
    logs = {source for source in sources if names[source][1] in outputs.SUFFIXES}
    jobs = {source: job for source in logs if (job := outputs.find_job(map(decode, source.blocks())))}
    structure_folders = {posixpath.dirname(source.name) for source in sources if source not in logs}
    jobs = {
        source: job
        for source, job in jobs.items()
        if job.prints_structure or posixpath.dirname(source.name) not in structure_folders
    }
    job_stems = {names[source][0] for source in jobs}
    side_files = {
        posixpath.join(posixpath.dirname(source.name), name) for source, job in jobs.items() for name in job.side_files
    }

    def is_stray(source: Source) -> bool:
        stem, suffix = names[source]
        parent = outputs.parent_job(stem)
        if source in logs:
            is_atom_guess = "_atom" in stem and stem != parent and parent in job_stems
            return source not in jobs or is_atom_guess
        if stem + suffix in side_files:
            return True
        return suffix == ".xyz" and (stem in job_stems or parent in job_stems)

    return [source for source in sources if not is_stray(source)] or sources


@contextmanager
def _reopen(archive: Path, wanted: int) -> Iterator[IO[bytes]]:
    for count, (_, _, open_member) in enumerate(_entries(archive), 1):
        if count == wanted:
            with open_member() as stream:
                yield stream
            return


def _entries(archive: Path) -> Iterator[tuple[str, int, Callable]]:
    """The name, unpacked size and opener of each member, in the archive's order."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            _check_archive(archive.name, sum(info.file_size for info in zipped.infolist()), len(zipped.infolist()))
            for info in zipped.infolist():
                yield info.filename.replace("\\", "/"), info.file_size, partial(zipped.open, info)
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile():
                yield member.name, member.size, partial(tar.extractfile, member)
            elif not member.isdir() and _is_molecule(member.name):
                raise tarfile.TarError(f"{member.name} is a link; pack with tar --dereference --hard-dereference")
            else:
                yield "", 0, io.BytesIO
        # tarfile stops without a word at a damaged header. Reading to the end also verifies the checksum.
        padding = tar.fileobj.read(_TAR_PADDING_BYTES) if tar.fileobj else b""
        if not padding or any(padding):
            raise tarfile.TarError("the archive does not end as a tar file should")
