"""Each hot loop's rate, as a share of what this machine's BLAS or memory reaches."""

import timeit
from collections.abc import Callable

import numpy as np

import deltaml
from deltaml.descriptors import coulomb, local
from deltaml.fits import exact
from deltaml.fits.crossed import Crossed
from deltaml.kernels import atomic, manhattan


def _rate(amount: float, work: Callable[[], object]) -> float:
    return amount / min(timeit.repeat(work, number=1, repeat=4)) / 1e9


def report_limits() -> None:
    """Print the table, for the molecules in the current folder."""
    n, molecules = 4000, deltaml.read_molecules("paper.xyz")[:4000]
    double = np.random.default_rng(0).normal(size=(n, n))
    single = double.astype(np.float32)
    dgemm, sgemm = (_rate(2 * n**3, lambda matrix=matrix: matrix @ matrix) for matrix in (double, single))
    memory = _rate(double.nbytes, lambda: double @ double[0])

    described = local.describe(molecules[:2000], {}, local.basis_of(molecules[:2000], {}))
    products = np.sum(np.bincount(described["numbers"]) ** 2) * described["vectors"][:, 0].size
    vectors = coulomb.coulomb_matrices(molecules)
    distances = manhattan.distances(vectors, vectors)
    kernel = np.exp(distances * (-manhattan.STEP / 1000))
    crossed = Crossed(distances, manhattan.STEP, np.arange(6) * 800, double[:5])
    crossed.errors(1000, 1e-3), crossed.errors(900, 1e-3)
    loops = {
        "Local kernel (its products alone)": (products, lambda: atomic.compare(described, described), sgemm, "GFLOP/s"),
        "L1 distances": (np.count_nonzero(vectors) * n, lambda: manhattan.distances(vectors, vectors), sgemm, "Gop/s"),
        "Inverse": (n**3, lambda: exact.inverse_of(exact.cholesky(kernel.copy().T, 1e-3)), dgemm, "GFLOP/s"),
        "Conjugate-gradient product": (4 * n**2, lambda: crossed._product(crossed._kernel, double[:5]), memory, "GB/s"),
    }
    print(f"\nGEMM: {dgemm:.0f} GFLOP/s double, {sgemm:.0f} single. Reading memory: {memory:.0f} GB/s\n")
    print("| Loop | Rate | Share of the limit |\n|---|---|---|")
    for name, (amount, work, limit, unit) in loops.items():
        rate = _rate(amount, work)
        print(f"| {name} | {rate:.0f} {unit} | {rate / limit:.0%} |")
