"""Each hot loop's rate, as a share of what this machine's BLAS or memory reaches."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import deltaml
from deltaml.descriptors import coulomb, local
from deltaml.fits.cholesky import cholesky, inverse_of
from deltaml.fits.crossed import Crossed
from deltaml.kernels import atomic, manhattan


class _Loop(NamedTuple):
    """`work` does an `amount` of operations or bytes. Its `limit` is in the `unit`."""

    amount: float
    work: Callable[[], object]
    limit: float
    unit: str


def _rate(amount: float, work: Callable[[], object]) -> float:
    return amount / min(timeit.repeat(work, number=1, repeat=4)) / 1e9


def report_limits() -> None:
    """Print the table, for the molecules in the current folder."""
    n = 4000
    molecules = deltaml.read_molecules("paper.xyz")[:n]
    double = np.random.default_rng(0).normal(size=(n, n))
    single = double.astype(np.float32)
    dgemm = _rate(2 * n**3, lambda: double @ double)
    sgemm = _rate(2 * n**3, lambda: single @ single)
    memory = _rate(double.nbytes, lambda: double @ double[0])

    described = local.describe(molecules[:2000], {}, local.basis_of(molecules[:2000], {}))
    products = np.sum(np.bincount(described.numbers) ** 2) * described.vectors[:, 0].size
    vectors = coulomb.coulomb_matrices(molecules)
    terms = int(np.count_nonzero(vectors)) * n
    distances = manhattan.distances(vectors, vectors)
    kernel = np.exp(distances * (-manhattan.STEP / 1000))
    crossed = Crossed(distances, manhattan.STEP, np.arange(6) * (n // 5), double[:5])
    crossed.errors(1000, 1e-3)
    crossed.errors(900, 1e-3)  # this one iterates, which fills the single-precision kernel
    product = partial(crossed._product, crossed._kernel_less_one, double[:5])
    compare = partial(atomic.compare, described, described)
    loops = {
        "Local kernel (its products alone)": _Loop(products, compare, sgemm, "GFLOP/s"),
        "L1 distances": _Loop(terms, lambda: manhattan.distances(vectors, vectors), sgemm, "Gop/s"),
        "Inverse": _Loop(n**3, lambda: inverse_of(cholesky(kernel.copy().T, 1e-3)), dgemm, "GFLOP/s"),
        "Conjugate-gradient product": _Loop(4 * n**2, product, memory, "GB/s"),
    }
    print(f"\nGEMM: {dgemm:.0f} GFLOP/s double, {sgemm:.0f} single. Reading memory: {memory:.0f} GB/s\n")
    print("| Loop | Rate | Share of the limit |\n|---|---|---|")
    for name, loop in loops.items():
        rate = _rate(loop.amount, loop.work)
        print(f"| {name} | {rate:.0f} {loop.unit} | {rate / loop.limit:.0%} |")
