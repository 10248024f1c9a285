"""Spectrum slicing: the eigenvalues in a window, by subspace iteration on a band-pass polynomial of H.

The window is cut into slices of a few eigenvalues each, which are solved in turn. Vectors already found are projected
out, so neighbouring slices can overlap, and an eigenvalue on their border is neither missed nor doubled.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.polynomial.chebyshev import chebval

from deltaml.realspace.chebyshev import lanczos_bounds, ritz
from deltaml.realspace.hamiltonian import Hamiltonian
from deltaml.realspace.scf import Unconverged

MOST_VALUES = 2000
_A_SLICE = 24  # eigenvalues
_DEGREES = 20, 1500
_RESIDUAL = 1e-6
_MOST_STEPS = 100
_PROBES = 4
_LANCZOS_STEPS = 1000  # a filter is sharpest near its bounds, so loose ones would blur the bound levels together


def eigenvalues_between(hamiltonian: Hamiltonian, low: float, high: float, room: float = np.inf) -> np.ndarray:
    """All of them in order, each as often as it is degenerate, within `room` bytes.

    `hamiltonian` should be in double precision.
    """
    if np.isnan([low, high]).any():
        raise ValueError("an end of the window is not a number")
    bounds, random = lanczos_bounds(hamiltonian, _LANCZOS_STEPS), np.random.default_rng(0)
    low, high = max(low, bounds[0]), min(high, bounds[1])
    if low > high:
        return np.empty(0)
    probes = random.choice([-1.0, 1.0], (_PROBES, hamiltonian.grid.size))
    count = np.vdot(probes, _BandPass(hamiltonian, bounds, low, high)(probes)) / _PROBES
    if count > MOST_VALUES:
        raise ValueError(f"the window holds about {count:,.0f} eigenvalues, and the limit is {MOST_VALUES:,}")
    _check_room(hamiltonian, count, 0, room)
    edges = np.linspace(low, high, 2 + int(count / _A_SLICE))
    values, found = np.empty(0), probes[:0]
    for start, stop in pairwise(edges):
        band = _BandPass(hamiltonian, bounds, start - 10 * _RESIDUAL, stop + 10 * _RESIDUAL)
        more, vectors = _slice(band, found, int(count / (len(edges) - 1)), random, room)
        values, found = np.append(values, more), np.vstack([found, vectors])
    return np.sort(values[(low <= values) & (values <= high)])


class _BandPass:
    """The Chebyshev series of the window's indicator, with Jackson's damping. It is at least `least` in the window."""

    def __init__(self, hamiltonian: Hamiltonian, bounds: tuple[float, float], low: float, high: float) -> None:
        self.hamiltonian, self.window = hamiltonian, (low, high)
        self.middle, self.half = (bounds[1] + bounds[0]) / 2, (bounds[1] - bounds[0]) / 2
        edges = np.clip((np.array(self.window) - self.middle) / self.half, -1, 1)
        first, last = np.arccos(edges)
        orders = np.arange(int(np.clip(4 * np.pi / (first - last + 1e-12), *_DEGREES)))
        angle = np.pi / (len(orders) + 1)
        damping = (1 - orders * angle / np.pi) * np.cos(orders * angle) + np.sin(orders * angle) / np.tan(
            angle
        ) * angle / np.pi
        series = 2 * (first * np.sinc(orders * first / np.pi) - last * np.sinc(orders * last / np.pi)) / np.pi
        self.series = damping * series / np.where(orders, 1, 2)
        self.least = chebval(edges, self.series).min()

    def __call__(self, block: np.ndarray) -> np.ndarray:
        terms = zip(self.series, self._terms(block), strict=False)
        return sum((factor * term for factor, term in terms), 0 * block)

    def _terms(self, block: np.ndarray) -> Iterator[np.ndarray]:
        step = np.array([[2 / self.half, 0.0]])
        before, current = self.hamiltonian.recur(block, self.middle, step / 2), block
        while True:
            yield current
            before, current = current, self.hamiltonian.recur(current, self.middle, step) - before


def _check_room(hamiltonian: Hamiltonian, found: float, iterated: int, room: float) -> None:
    if (needed := 8 * hamiltonian.grid.size * (2 * found + 9 * iterated)) > room:
        raise MemoryError(f"the window needs {needed / 1e9:.3g} GB, of {room / 1e9:.3g} GB. Narrow it")


def _slice(
    band: _BandPass, found: np.ndarray, expected: int, random: np.random.Generator, room: float
) -> tuple[np.ndarray, np.ndarray]:
    """The eigenpairs in the band's window that are not among those `found`."""

    def fresh(block: np.ndarray) -> np.ndarray:
        return np.linalg.qr((block - block @ found.T @ found).T)[0].T

    def drawn(count: int, held: int) -> np.ndarray:
        _check_room(band.hamiltonian, len(found), held + count, room)
        return band(random.standard_normal((count, band.hamiltonian.grid.size)))

    block, before = fresh(drawn(2 * max(expected, 0) + 6, 0)), -1
    for _ in range(_MOST_STEPS):
        passed = band(block)
        gains, mixtures = np.linalg.eigh(block @ passed.T / band.least)
        if gains[0] > 0.2:  # too few vectors lie outside the window for those inside to converge
            passed, before = np.vstack([passed, drawn(len(block) // 2, len(block))]), -1
        else:
            # Vectors from both sides can have one gain, and then mix into a false eigenvalue. Cut where gains differ.
            marks = np.concatenate([[0.5], gains.clip(0.5, 0.9), [0.9]])
            inside = mixtures[:, np.diff(marks).argmax() :].T @ block
            values, vectors = ritz(band.hamiltonian, inside) if len(inside) else (gains[:0], inside)
            wanted = (band.window[0] <= values) & (values <= band.window[1])
            values, vectors = values[wanted], vectors[wanted]
            residuals = np.linalg.norm(band.hamiltonian.apply(vectors) - values[:, None] * vectors, axis=1)
            if len(values) == before and (residuals < _RESIDUAL).all():
                return values, vectors
            before = len(values)
        block = fresh(fresh(passed))
    raise Unconverged("a slice of the spectrum did not converge")
