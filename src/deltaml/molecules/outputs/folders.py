"""Telling outputs from the other files in a job's folder."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from deltaml.molecules.outputs import xtb
from deltaml.molecules.outputs.reader import find_program

SUFFIXES = (".out", ".log", ".qcout", ".qout", ".nwo", ".nwout")


class Job(NamedTuple):
    """An output of a known program. `side_files` are in its folder, and not named after it."""

    prints_structure: bool = True
    side_files: tuple[str, ...] = ()


def find_job(blocks: Iterable[str]) -> Job | None:
    """The job that wrote a file, given in pieces. None for other logs."""
    remaining = iter(blocks)
    head = next(remaining, "")
    program = find_program(head)
    if program is not xtb.XTB:
        return Job() if program else None
    if xtb.OPTIMISER in head or any(xtb.OPTIMISER in block for block in remaining):
        return Job(side_files=xtb.side_files(head))
    return Job(prints_structure=False)


def parent_job(stem: str) -> str:
    """The job beside whose output ORCA would leave a file of this name: `job` for `job_trj`."""
    return re.sub(r"(?:_trj|\.\d{3}|_atom\d+|_(?:IRC|MEP|NEB|initial_path)[\w-]*)$", "", stem)
