"""The formats of molecule files, by suffix."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from deltaml.molecules import outputs, sdf, xyz
from deltaml.molecules.checks import Frame


class Format(NamedTuple):
    """`parse` turns lines into frames. `mark` is a pattern that occurs once a frame, for a quick count."""

    parse: Callable[[Iterable[str]], Iterator[Frame]]
    mark: bytes = b""


XYZ = Format(xyz.parse, rb"\n[ \t]*+[0-9]++[ \t\r]*+\n")
FORMATS = {
    **dict.fromkeys((".xyz", ".extxyz"), XYZ),
    **dict.fromkeys((".sdf", ".sd", ".mol"), Format(sdf.parse, rb"\nM  END")),
    **dict.fromkeys(outputs.SUFFIXES, Format(outputs.parse)),
}
