"""`local` against plain FCHL19 Δ-learning (kernelforge), on the same molecules, folds and training sets.

    python benchmarks/accuracy.py DATA [STUDY ...]

DATA is the folder of the public sets that docs/results.md credits. The peer is kernel ridge regression on the first
baseline's Δ less one offset for each element, with σ and λ chosen by leave-one-group-out error on each training set.
"""

import csv
import io
import lzma
import sys
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from peers import fchl_inputs, fchl_kernel
from studies import COMPUTED, ISOMER_ARCHIVE, study_of

from deltaml.fits.cholesky import InverseCholesky, cholesky
from deltaml.fits.posterior import leave_group_out_residuals
from deltaml.pipeline.crossval import CrossValidation
from deltaml.study.schema import Study

SEED = 2027
_SAMPLE = 1350
_SIZES = (100, 250, 1000)
_SIGMAS = (2, 4, 8, 16, 32)
_RIDGES = (10.0 ** np.arange(-10, 0)).tolist()


class _PeerFit(NamedTuple):
    """The peer at one σ and λ: its leave-one-group-out MAE on the training set, and its signed test errors."""

    sigma: float
    ridge: float
    left_out_mae: float
    errors: np.ndarray


def studies(data: Path) -> dict[str, Study]:
    """By name. Unless they say otherwise: 1,350 molecules, from PM7 + GFN2."""

    def sampled(molecules: dict[str, Any], target: str, **keys: Any) -> Study:
        return study_of({"sample": _SAMPLE} | molecules, target, seed=SEED, sizes=_SIZES, **keys)

    def given(molecules: dict[str, Any], high: dict, low: dict | None = None, **keys: Any) -> Study:
        levels = COMPUTED | {"high": high}
        if low:
            levels["low"] = low
            keys["baselines"] = ["low"]
        return sampled(molecules, "high", levels=levels, **keys)

    def total(column: str) -> dict[str, str]:
        return {"column": column, "unit": "hartree", "kind": "total"}

    qm9 = {"dataset": "qm9"}
    g4mp2 = {"path": _g4mp2(data)}
    amons = {"path": data / "qmc-amons/amons-ni7.tar.xz", "sample": None}
    qm7 = {"path": data / "qm7-pbe0-dftb3/qm7.tar.xz"}
    qm7_table = data / "qm7-pbe0-dftb3/hof_qm7.txt"
    pbe0 = {"table": qm7_table, "column": 2}
    dftb3 = {"table": qm7_table, "column": 3}
    hof = {"path": data / "pruned-hof/1694prunedHOF_geom_01.xyz.xz", "ids": "frame", "sample": None, "charge": 0}
    hof_table = data / "pruned-hof/SI_review_23_12_2020.txt"
    heats = {"table": hof_table, "id_column": "Sl", "column": "Expt", "kind": "formation"}
    features = ["pm7", "gfn2"]
    return {
        "qm9-relaxed": sampled(qm9, "b3lyp_h", geometry="pm7"),
        "qm9": sampled(qm9, "b3lyp_h"),
        "isomers": sampled({"dataset": "c7h10o2", "source": data / ISOMER_ARCHIVE}, "g4mp2_h"),
        "qm9-gap": sampled(qm9, "b3lyp_gap"),
        "g4mp2": given(g4mp2, total("g4mp2")),
        "g4mp2-dft": given(g4mp2, total("g4mp2"), total("b3lyp"), features=features),
        "amons": given(amons, total("cc2vtz")),
        "amons-dft": given(amons, total("cc2vtz"), total("b3lypvtz"), features=features),
        "qm7": given(qm7, pbe0),
        "qm7-dftb3": given(qm7, pbe0, dftb3),
        "pruned-hof": given(hof, heats),
    }


def _g4mp2(data: Path) -> Path:
    """The neutral molecules of the G4MP2 table, as extended XYZ."""
    text = lzma.decompress((data / "qm9-g4mp2-3405/ip_molecules_3405_paper.csv.xz").read_bytes()).decode()
    path = Path("results/g4mp2.xyz").absolute()
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:
        for row in csv.DictReader(io.StringIO(text)):
            count, _, atoms = row["xyz"].strip().split("\n", 2)
            comment = f"id={row['filename']} b3lyp={row['u0_b3lyp']} g4mp2={row['u0_g4mp2']}"
            print(count, comment, atoms, sep="\n", file=file)
    return path


def peer_errors(crossval: CrossValidation) -> dict[int, np.ndarray]:
    """The peer's signed errors at each size, in the order of the folds' test molecules."""
    (recipe,) = crossval.study.recipes
    sizes = crossval.study.sizes
    folds = range(crossval.splits.fold_count)
    labels = crossval.pipeline.task(recipe).training
    delta = labels.values - labels.first_baseline
    atoms = labels.sites.sizes
    terms = labels.counts / atoms[:, None] if recipe.intensive else labels.counts
    inputs = fchl_inputs([crossval.pipeline.dataset.structures[place] for place in labels.sites.places])

    best: dict[tuple[int, int], _PeerFit] = {}
    for sigma in _SIGMAS:
        kernel = fchl_kernel(inputs, sigma)
        if recipe.intensive:
            kernel /= np.outer(atoms, atoms) / atoms.mean() ** 2
        for fold, size in product(folds, sizes):
            pool, test = crossval.members(fold)
            train = pool[:size]
            offsets, *_ = np.linalg.lstsq(terms[train], delta[train])
            shifted = delta - terms @ offsets
            for ridge in _RIDGES:
                inverse = InverseCholesky(cholesky(kernel[np.ix_(train, train)].T, ridge)).matrix
                weights = inverse.T @ (inverse @ shifted[train])
                left_out = leave_group_out_residuals(inverse, weights, labels.groups[train])
                mae = np.abs(left_out.values).mean()
                lowest = best[size, fold].left_out_mae if (size, fold) in best else np.inf
                if mae < lowest:
                    errors = kernel[np.ix_(test, train)] @ weights - shifted[test]
                    best[size, fold] = _PeerFit(sigma, ridge, mae, errors)
    settings = [(best[size, 0].sigma, best[size, 0].ridge) for size in sizes]
    print("The peer's σ and λ in the first fold:", *settings, file=sys.stderr)
    return {size: np.hstack([best[size, fold].errors for fold in folds]) for size in sizes}


def own_errors(crossval: CrossValidation) -> dict[int, np.ndarray]:
    """The same for `local`."""
    results = [result for fold in range(crossval.splits.fold_count) for result in crossval.results(fold)]
    return {
        size: np.hstack([result.predicted - result.test.values for result in results if result.size == size])
        for size in crossval.study.sizes
    }


def main(data: str, *names: str) -> None:
    print("| Study | N | `local` | FCHL19 | Ratio |\n|---|---|---|---|---|")
    for name, study in studies(Path(data).absolute()).items():
        if names and name not in names:
            continue
        crossval = CrossValidation(study)
        ours = own_errors(crossval)
        theirs = peer_errors(crossval)
        for size in study.sizes:
            predicted = np.isfinite(ours[size])
            own = np.abs(ours[size][predicted]).mean()
            peer = np.abs(theirs[size][predicted]).mean()
            print(f"| {name} | {size} | {own:.3f} | {peer:.3f} | {own / peer:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
