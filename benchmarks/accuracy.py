"""`local` against plain FCHL19 Δ-learning (kernelforge), on the same molecules, folds and training sets.

    python benchmarks/accuracy.py DATA [STUDY ...]

DATA is the folder of the public sets that docs/results.md credits. The peer is kernel ridge regression on the first
baseline's Δ less one offset for each element, with σ and λ chosen by leave-one-group-out error on each training set.
"""

import csv
import io
import lzma
import sys
from pathlib import Path
from typing import Any

import numpy as np
from peers import fchl_inputs, fchl_kernel

from deltaml.fits.exact import cholesky, left_out, root_of
from deltaml.fits.splits import members
from deltaml.pipeline.inputs import inputs_key
from deltaml.pipeline.pipeline import Pipeline
from deltaml.study.schema import Study

SEED = 2027
_COMPUTED = {"pm7": {"compute": "pm7"}, "gfn2": {"compute": "gfn2"}}
_SIGMAS = (2, 4, 8, 16, 32)


def studies(data: Path) -> dict[str, dict[str, Any]]:
    """Study keys by name. Unless they say otherwise: 1,350 molecules, from PM7 + GFN2, the target `high`."""

    def given(path: str, low: dict | None, high: dict, **molecules: Any) -> dict[str, Any]:
        keys = {"molecules": {"path": data / path, **molecules}, "levels": _COMPUTED | {"high": high}}
        return keys | ({"levels": keys["levels"] | {"low": low}, "baselines": ["low"]} if low else {})

    def total(column: str) -> dict[str, str]:
        return {"column": column, "unit": "hartree", "kind": "total"}

    qm9 = {"molecules": {"dataset": "qm9"}, "targets": ["b3lyp_h"]}
    archive = data / "c7h10o2-g4mp2/qm9-C7O2H10.tar.xz"
    qm7, hof = data / "qm7-pbe0-dftb3/hof_qm7.txt", data / "pruned-hof/SI_review_23_12_2020.txt"
    heats = {"table": hof, "id_column": "Sl", "column": "Expt", "kind": "formation"}
    dft = {"features": ["pm7", "gfn2"]}
    g4mp2, amons = _g4mp2(data), "qmc-amons/amons-ni7.tar.xz"
    return {
        "qm9-relaxed": qm9 | {"geometry": "pm7"},
        "qm9": qm9,
        "isomers": {"molecules": {"dataset": "c7h10o2", "source": archive}, "targets": ["g4mp2_h"]},
        "qm9-gap": qm9 | {"targets": ["b3lyp_gap"]},
        "g4mp2": given(g4mp2, None, total("g4mp2")),
        "g4mp2-dft": given(g4mp2, total("b3lyp"), total("g4mp2")) | dft,
        "amons": given(amons, None, total("cc2vtz"), sample=None),
        "amons-dft": given(amons, total("b3lypvtz"), total("cc2vtz"), sample=None) | dft,
        "qm7": given("qm7-pbe0-dftb3/qm7.tar.xz", None, {"table": qm7, "column": 2}),
        "qm7-dftb3": given("qm7-pbe0-dftb3/qm7.tar.xz", {"table": qm7, "column": 3}, {"table": qm7, "column": 2}),
        "pruned-hof": given("pruned-hof/1694prunedHOF_geom_01.xyz.xz", None, heats, ids="frame", sample=None),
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


def peer_errors(pipeline: Pipeline) -> dict[int, np.ndarray]:
    """The peer's signed errors at each size, in the order of the folds' test molecules."""
    used, pair = pipeline.levels.used, pipeline.study.pairs[0]
    rows, labels = pipeline.rows(pair)
    delta, sizes = labels - rows.start, rows.counts.sum(axis=1)
    terms = rows.counts / sizes[:, None] if pair.kind == "intensive" else rows.counts
    inputs = fchl_inputs([pipeline.geometries[index] for index in used])
    best: dict[tuple[int, int], tuple[float, np.ndarray, float, float]] = {}
    for sigma in _SIGMAS:
        kernel = fchl_kernel(inputs, sigma) / (
            np.outer(sizes, sizes) / sizes.mean() ** 2 if pair.kind == "intensive" else 1
        )
        for fold, size in np.ndindex(pipeline.splits["count"], len(pipeline.study.sizes)):
            pool, test = members(pipeline.splits, fold)
            train = pool[: pipeline.study.sizes[size]]
            left = delta - terms @ np.linalg.lstsq(terms[train], delta[train])[0]
            for ridge in 10.0 ** np.arange(-10, 0):
                root = root_of(cholesky(kernel[np.ix_(train, train)].T, float(ridge)))
                weights = root.T @ (root @ left[train])
                score = np.abs(left_out(root, weights, pipeline.splits["groups"][train])[0]).mean()
                if score < best.get((size, fold), (np.inf,))[0]:
                    best[size, fold] = score, kernel[np.ix_(test, train)] @ weights - left[test], sigma, float(ridge)
    folds = range(pipeline.splits["count"])
    print("The peer's σ and λ in the first fold:", *(best[key][2:] for key in best if key[1] == 0), file=sys.stderr)
    return {
        size: np.hstack([best[place, fold][1] for fold in folds]) for place, size in enumerate(pipeline.study.sizes)
    }


def own_errors(pipeline: Pipeline) -> dict[int, np.ndarray]:
    """The same for `local`."""
    results = [result for fold in range(pipeline.splits["count"]) for result in pipeline.fits(fold)]
    return {
        size: np.hstack([result.fit.predicted - result.reference for result in results if result.size == size])
        for size in pipeline.study.sizes
    }


def pipeline_of(keys: dict[str, Any]) -> Pipeline:
    """The study with this benchmark's defaults."""
    usual = {"name": "accuracy", "levels": _COMPUTED, "targets": ["high"], "baselines": [["pm7", "gfn2"]]}
    usual |= {"models": ["local"], "sizes": [100, 250, 1000], "validation": {"seed": SEED}}
    study = Study.model_validate(usual | keys | {"molecules": {"sample": 1350} | keys["molecules"]})
    return Pipeline(study, inputs_key(study))


def main(data: str, *names: str) -> None:
    print("| Study | N | `local` | FCHL19 | Ratio |\n|---|---|---|---|---|")
    for name, keys in studies(Path(data).absolute()).items():
        if name in names or not names:
            pipeline = pipeline_of(keys)
            ours, theirs = own_errors(pipeline), peer_errors(pipeline)
            for size, errors in ours.items():
                own, peer = (np.abs(found[size][np.isfinite(errors)]).mean() for found in (ours, theirs))
                print(f"| {name} | {size} | {own:.3f} | {peer:.3f} | {own / peer:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
