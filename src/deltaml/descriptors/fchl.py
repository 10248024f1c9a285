"""FCHL19 atomic environments (Christensen et al., J. Chem. Phys. 152, 044107)."""

from typing import NamedTuple

import numpy as np
from numba import njit

from deltaml.molecules.packing import Flat
from deltaml.runtime.simd import LANES, add_to, exp, load
from deltaml.runtime.threads import spread

_BATCH = 64


class Settings(NamedTuple):
    """The paper's n₂, n₃, r_c in Å, w, η₃, N₂, N₃ and c₃."""

    pair_points: int = 24
    triple_points: int = 20
    cutoff: float = 8.0
    pair_variance: float = 0.32
    triple_sharpness: float = 2.7
    pair_decay: float = 1.8
    triple_decay: float = 0.57
    triple_weight: float = 13.4


def fchl19(flat: Flat, channels: np.ndarray, count: int, settings: Settings) -> np.ndarray:
    """A single-precision row for each atom. `channels` gives each atom's kind as a neighbour, below `count`.

    A row holds the two-body terms by (channel, grid point), then the three-body terms by (pair of channels in the
    order of `np.triu_indices`, cosine or sine, grid point).
    """
    out = np.empty((len(channels), count * (settings.pair_points + (count + 1) * settings.triple_points)), np.float32)
    spread(
        lambda start: _fill(flat.offsets[start : start + _BATCH + 1], flat.positions, channels, count, settings, out),
        range(0, len(flat.offsets) - 1, _BATCH),
    )
    return out


@njit(cache=True, nogil=True)
def _grid(points: int, cutoff: float) -> np.ndarray:
    return np.arange(1, (points + LANES - 1) // LANES * LANES + 1) * (cutoff / points)


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _fill(
    offsets: np.ndarray, positions: np.ndarray, channels: np.ndarray, count: int, settings: Settings, out: np.ndarray
) -> None:
    n2, n3, cutoff, variance, sharpness, decay2, decay3, weight = settings
    weight *= np.sqrt(sharpness / np.pi) * 2 * np.exp(-(np.pi**2) / 2)
    logs, inverses = np.log(_grid(n2, cutoff)).astype(np.float32), (1 / _grid(n2, cutoff)).astype(np.float32)
    grid = _grid(n3, cutoff).astype(np.float32)
    wide2, wide3 = len(logs), len(grid)
    triples = np.empty((count * (count + 1), wide3), np.float32)
    for molecule in range(len(offsets) - 1):
        first, size = offsets[molecule], offsets[molecule + 1] - offsets[molecule]
        kinds = channels[first : first + size]
        apart, damped, faded = np.zeros((size, size)), np.zeros((size, size)), np.zeros((size, size))
        pairs = np.zeros((size, count, wide2), np.float32)
        for i in range(size):
            for j in range(i):
                squared = 0.0
                for axis in range(3):
                    squared += (positions[first + i, axis] - positions[first + j, axis]) ** 2
                apart[i, j] = apart[j, i] = r = np.sqrt(squared)
                log_r = np.log(r)
                damped[i, j] = damped[j, i] = np.exp(-decay3 * log_r) / squared  # 1/r² belongs to the three cosines
                if r < cutoff:
                    fade = 0.5 + 0.5 * np.cos(np.pi * r / cutoff)
                    faded[i, j] = faded[j, i] = fade * damped[i, j]
                    width = np.log1p(variance / squared)
                    height = fade * np.exp(-decay2 * log_r) / np.sqrt(2 * np.pi * width)
                    for s in range(0, wide2, LANES):
                        off = load(logs, s) - (log_r - width / 2)
                        term = exp(off * off * (-0.5 / width)) * load(inverses, s) * height
                        add_to(pairs, (i * count + kinds[j]) * wide2 + s, term)
                        add_to(pairs, (j * count + kinds[i]) * wide2 + s, term)
        for i in range(size):
            triples[:] = 0
            for j in range(size):
                if faded[i, j] == 0:
                    continue
                a = apart[i, j]
                for k in range(j):
                    if faded[i, k] == 0:
                        continue
                    b, c = apart[i, k], apart[j, k]
                    a2, b2, c2 = a * a, b * b, c * c
                    cosines = a2 * b2 * c2 + 0.375 * (a2 + b2 - c2) * (a2 + c2 - b2) * (b2 + c2 - a2)
                    height = weight * cosines * faded[i, j] * faded[i, k] * damped[j, k]
                    cosine = (a2 + b2 - c2) / (2 * a * b)
                    sine = np.sqrt(max(1 - cosine * cosine, 0.0))
                    low, high = min(kinds[j], kinds[k]), max(kinds[j], kinds[k])
                    place = (low * (2 * count - low - 1) + 2 * high) * wide3
                    for s in range(0, wide3, LANES):
                        off = load(grid, s) - (a + b) / 2
                        term = exp(off * off * -sharpness)
                        add_to(triples, place + s, term * (height * cosine))
                        add_to(triples, place + wide3 + s, term * (height * sine))
            _unpadded(pairs[i], n2, out[first + i])
            _unpadded(triples, n3, out[first + i, count * n2 :])


@njit(cache=True, nogil=True)
def _unpadded(blocks: np.ndarray, length: int, out: np.ndarray) -> None:
    for block in range(len(blocks)):
        for s in range(length):
            out[np.uintp(block * length + s)] = blocks[block, s]
