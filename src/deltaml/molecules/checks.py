"""The frame that every parser yields, and the checks of its geometry."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from ase.data import covalent_radii

from deltaml.units import BOHR

MAX_ATOMS = 1000
MAX_FRAME_LINES = 1_000_000
MAX_FRAME_CHARACTERS = 64 << 20
MAX_COORDINATE = 1e6  # Å
MIN_DISTANCE = 0.2  # Å
MIN_VACUUM = 10  # Å between a molecule and its periodic images
PERIODIC = 'a periodic cell, not an isolated molecule. If it is only a box, write pbc="F F F"'

# Bond lengths, as multiples of the sum of two covalent radii.
_LONGEST_BOND = 1.3
ORDINARY_BONDS = (0.75, 1.25)
_RADII = covalent_radii.copy()
_RADII[1] = 0.38  # The tabulated 0.31 makes H2 a long bond.
_NOBLE_GASES = (2, 10, 18, 36, 54, 86)  # Their contacts, rescaled, would pass for bonds.
_BATCH_PAIRS = 200_000


@dataclass(slots=True, eq=False)
class Frame:
    """A geometry as a parser found it at `line`. One with a `fault` (line, cause) has no usable atoms.

    `title` is the name that the file gives it, if any, and `unit` the declared unit of `positions`.
    `method` is the level of theory of a program's output. `bonded` and `like_bohr` are set by `checked`.
    `vacuum` is the gap to the nearest periodic image, in `unit`, if there is a cell that may be periodic.
    `vectors` become the molecule's, and `unit` does not apply to them.
    """

    line: int
    title: str = ""
    info: dict[str, str] = field(default_factory=dict)
    unit: str | None = None
    numbers: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    positions: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    atom_lines: Sequence[int] = ()
    fault: tuple[int, str] | None = None
    method: str = ""
    file: str = ""
    number: int = 1
    alone: bool = True
    bonded: bool = False
    like_bohr: bool = False
    vacuum: float = np.inf
    vectors: dict[str, np.ndarray] = field(default_factory=dict)


class Fault(Exception):
    """The line and the cause that make a frame unusable. A parser stores them as the frame's `fault`."""


def quoted(text: str) -> str:
    """The start of a piece of input, for a message."""
    return repr(text.strip()[:60])


def check_size(atoms: int, line: int) -> None:
    """Raise a `Fault` unless a molecule may have this many atoms."""
    if not 0 < atoms <= MAX_ATOMS:
        raise Fault(line, f"{atoms} atoms announced, but a molecule may have 1 to {MAX_ATOMS:,}")


def endless(line: int) -> Frame:
    """What a parser yields last, if the frame at `line` passes the limits on its text."""
    limits = f"{MAX_FRAME_LINES:,} lines or {MAX_FRAME_CHARACTERS >> 20} MiB"
    return Frame(line, fault=(line, f"this frame does not end within {limits}, so the rest of the file is not read"))


def bond_stretches(frame: Frame, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
    """The distance of each pair of atoms, as a multiple of the sum of their covalent radii."""
    first, second = np.array(pairs, int).reshape(-1, 2).T
    positions = frame.positions.clip(-MAX_COORDINATE, MAX_COORDINATE)
    lengths = np.linalg.norm(positions[first] - positions[second], axis=1)
    return lengths / (_RADII[frame.numbers[first]] + _RADII[frame.numbers[second]])


def vacuum(positions: np.ndarray, cell: np.ndarray) -> float:
    """The thinnest empty slab between the atoms and their images, over the three directions of a 3 × 3 cell."""
    with np.errstate(all="ignore"):
        normals = np.cross(cell[[1, 2, 0]], cell[[2, 0, 1]])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        heights = np.abs((cell * normals).sum(axis=1))
        gaps = heights - np.ptp(positions @ normals.T, axis=0)
    return float(gaps.min()) if np.isfinite(gaps).all() else 0.0


def checked(frames: Iterable[Frame], unit: str | None) -> Iterator[Frame]:
    """The same frames in ångström, with the faults of their geometries marked. `unit` is the caller's declaration."""
    batch: list[Frame] = []
    pairs = 0
    for frame in frames:
        if unit and frame.unit not in (None, unit) and not frame.fault:
            frame.fault = frame.line, f"the file declares {frame.unit}, but the unit given is {unit}"
        frame.unit = frame.unit or unit
        if frame.unit == "bohr":
            frame.positions *= BOHR
            if frame.vacuum * BOHR <= MIN_VACUUM and not frame.fault:
                frame.fault = frame.line + 1, PERIODIC
        batch.append(frame)
        pairs += len(frame.numbers) ** 2 + 50
        if pairs > _BATCH_PAIRS:
            yield from _check_batch(batch)
            batch, pairs = [], 0
    yield from _check_batch(batch)


def scan_key(frame: Frame) -> tuple[bytes, str]:
    """What the steps of one scan share: their atoms and, unless the molecule is tiny, their file."""
    return frame.numbers.astype(np.uint8).tobytes(), frame.file if len(frame.numbers) > 4 else ""


def _check_batch(frames: list[Frame]) -> list[Frame]:
    sizes = defaultdict(list)
    for frame in frames:
        if not frame.fault:
            sizes[len(frame.numbers)].append(frame)
    for group in sizes.values():
        _check_same_size(group)
    return frames


def _check_same_size(frames: list[Frame]) -> None:
    numbers = np.array([frame.numbers for frame in frames])
    positions = np.array([frame.positions for frame in frames])
    size = numbers.shape[1]

    wild = ~(np.abs(positions) <= MAX_COORDINATE).all(axis=2)
    positions[wild] = 0
    norms = (positions**2).sum(axis=2)
    squares = norms[:, :, None] + norms[:, None, :] - 2 * positions @ positions.transpose(0, 2, 1)
    squares[:, range(size), range(size)] = np.inf
    close = squares < MIN_DISTANCE**2
    for index in np.flatnonzero(wild.any(axis=1) | close.any(axis=(1, 2))).tolist():
        lines = frames[index].atom_lines
        if wild[index].any():
            cause = f"a coordinate is not a finite number below {MAX_COORDINATE:,.0f} Å"
            frames[index].fault = lines[wild[index].argmax()], cause
        else:
            first, second = sorted(np.argwhere(close[index])[0])
            cause = f"two atoms at one position: this one is within {MIN_DISTANCE} Å of that on line {lines[first]}"
            frames[index].fault = lines[second], cause

    radii = _RADII[numbers]
    stretches = squares / (radii[:, :, None] + radii[:, None, :]) ** 2
    bonded = stretches.min(axis=(1, 2)) < _LONGEST_BOND**2
    for index, frame in enumerate(frames):
        if not frame.fault:
            frame.bonded = bool(bonded[index])
            frame.like_bohr = not frame.bonded and not frame.unit and _bonds_if_bohr(frame.numbers, stretches[index])


def _bonds_if_bohr(numbers: np.ndarray, stretches: np.ndarray) -> bool:
    """Whether rescaling gives the typical atom an ordinary bond. `stretches` are (distance / sum of radii)²."""
    reactive = ~np.isin(numbers, _NOBLE_GASES)
    if reactive.sum() < 2:
        return False
    nearest = np.sqrt(stretches[np.ix_(reactive, reactive)].min(axis=1))
    return bool(ORDINARY_BONDS[0] <= np.median(nearest) * BOHR <= ORDINARY_BONDS[1])
