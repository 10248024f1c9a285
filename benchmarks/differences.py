"""`local` on barriers, interaction energies and conformers, beside FCHL19 (kernelforge) with the same operator.

    python benchmarks/differences.py DATA [STUDY ...]

DATA is the folder of public sets. The peer learns the first baseline's Δ, with σ and λ chosen by leave-one-group-out
error. Coverage is that of 90% intervals in the folds' test sets, and for conformers that of `rank`.
"""

import lzma
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from peers import fchl_inputs, fchl_kernel
from scipy.sparse import csr_array
from studies import COMPUTED, study_of

from deltaml.fits.cholesky import InverseCholesky, cholesky
from deltaml.fits.contrasts import centred, contrasts
from deltaml.fits.observations import Observations
from deltaml.fits.posterior import leave_group_out_residuals
from deltaml.pipeline.crossval import CrossValidation
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction.calibration import conformal_quantile
from deltaml.prediction.training import train
from deltaml.study.schema import Study
from deltaml.tables.results import all_tables

SEED = 2718
_SIGMAS = (2, 8, 32)
_RIDGES = (10.0 ** np.arange(-9, 0)).tolist()
_KERNELS: dict[tuple[Path | None, int], np.ndarray] = {}


def studies(data: Path) -> dict[str, Study]:
    def study(molecules: Path, target: dict[str, Any], size: int, low: dict | None = None, **keys: Any) -> Study:
        levels = COMPUTED | {"high": target} | ({"low": low} if low else {})
        baselines = ["low"] if low else [["gfn2", "pm7"]]
        keys |= {"levels": levels, "baselines": baselines, "sizes": [size], "features": ["pm7", "gfn2"]}
        return study_of({"path": molecules}, "high", seed=SEED, **keys)

    def stored(column: str, kind: str) -> dict[str, str]:
        return {"column": column, "unit": "eV", "kind": kind}

    by_parent = {"validation": {"group": "parent"}}
    table = data / "bh9/barriers.csv"
    barriers = {"table": table, "column": "barrier", "kind": "reaction"}
    found = {
        "bh9": study(data / "bh9/species.xyz.xz", barriers, 185, reactions={"table": table}),
        "bh9-by-id": study(
            data / "bh9/species.xyz.xz",
            barriers,
            185,
            reactions={"table": table},
            validation={"group": {"table": table, "column": "reaction"}},
        ),
        "hb375": study(_untuned_dimers(data), stored("eint_ccsdt_cbs", "interaction"), 596, **by_parent),
    }
    conformers = data / "conformers-9-levels/conformers.xyz.xz"
    for kind in ("relative", "total"):
        target = stored("dlpno_ccsdt", kind)
        found[f"{kind}-xtb"] = study(conformers, target, 1150, **by_parent)
        found[f"{kind}-dft"] = study(conformers, target, 1150, stored("b97_3c", "total"), **by_parent)
    return found


def _untuned_dimers(data: Path) -> Path:
    """The 187 parents of HB375 on which no default was chosen."""
    lines = lzma.decompress((data / "ncia-hb375/dimers.xyz.xz").read_bytes()).decode().splitlines(keepends=True)
    frames: dict[str, str] = defaultdict(str)
    while lines:
        length = int(lines[0]) + 2
        frames[lines[1].split("parent=")[1].split()[0]] += "".join(lines[:length])
        lines = lines[length:]
    path = Path("results/hb375.xyz").absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(frames[parent] for parent in np.random.default_rng(0).permutation(sorted(frames))[188:]))
    return path


def peer_error(crossval: CrossValidation) -> float:
    """Conformers are always learned as relative energies."""
    (recipe,) = crossval.study.recipes
    (size,) = crossval.study.sizes
    labels = crossval.pipeline.task(recipe).training
    best: dict[int, tuple[float, np.ndarray]] = {}
    for sigma in _SIGMAS:
        key = (crossval.study.molecules.path, sigma)
        if key not in _KERNELS:
            _KERNELS[key] = fchl_kernel(fchl_inputs(crossval.pipeline.dataset.structures), sigma)
        kernel = _KERNELS[key]
        for fold, ridge in product(range(crossval.splits.fold_count), _RIDGES):
            members = crossval.members(fold)
            training, test = labels.take(members.training[:size]), labels.take(members.test)
            if labels.operator is None:
                training, test = contrasts(training), centred(test)
            own = training.observe_pairs(kernel[np.ix_(training.sites.places, training.sites.places)], training)
            inverse = InverseCholesky(cholesky(np.asfortranarray(own), ridge * training.squared_norms)).matrix
            weights = inverse.T @ (inverse @ (training.values - training.first_baseline))
            mae = np.abs(leave_group_out_residuals(inverse, weights, training.groups).values).mean()
            if fold not in best or mae < best[fold][0]:
                across = test.observe_pairs(kernel[np.ix_(test.sites.places, training.sites.places)], training)
                best[fold] = mae, across @ weights + test.first_baseline - test.values
    return float(np.abs(np.hstack([errors for _, errors in best.values()])).mean())


def coverage(crossval: CrossValidation) -> float:
    (recipe,) = crossval.study.recipes
    (size,) = crossval.study.sizes
    pipeline = Pipeline.of(crossval.study)
    labels = pipeline.task(recipe).training
    described = pipeline.described(recipe.description)
    covered = []
    for fold in range(crossval.splits.fold_count):
        members = crossval.members(fold)
        pipeline.splits = replace(crossval.splits, ranking=members.training)
        trained = train(pipeline, recipe, size=size)
        test = labels.take(members.test)
        structures, electronic = described.structures_and_features(test.sites.places)
        encoded = trained.encode(structures, test.sites.baselines, electronic, described.descriptors(test.sites.places))
        if test.operator is None:
            test = _above_the_lowest(test, trained.assess(encoded).values)
        assessed = trained.assess(encoded, replace(test, sites=encoded.sites))
        half_widths = conformal_quantile(trained.calibration.scores, 0.9) * assessed.deviations
        errors = np.abs(assessed.values - test.values)
        covered += (errors <= half_widths)[np.isfinite(errors)].tolist()
    return float(np.mean(covered))


def _above_the_lowest(conformers: Observations, predicted: np.ndarray) -> Observations:
    rows = []
    for group in np.unique(conformers.groups):
        lowest, *others = sorted(np.flatnonzero(conformers.groups == group), key=predicted.__getitem__)
        rows += [np.eye(1, len(predicted), other)[0] - np.eye(1, len(predicted), lowest)[0] for other in others]
    operator = csr_array(np.array(rows))
    return Observations.of(conformers.sites, operator=operator, values=operator @ conformers.values)


def main(data: str, *names: str) -> None:
    print("| Study | Uncorrected | `local` | FCHL19 | Covered | Outliers |\n|---|---|---|---|---|---|")
    for name, study in studies(Path(data).absolute()).items():
        if names and name not in names:
            continue
        crossval = CrossValidation(study)
        tables = all_tables(crossval)
        uncorrected, own = tables["learning_curves"][
            "mae" if study.differences in ("reaction", "interaction") else "mae_relative"
        ]
        peer = "" if name.startswith("total") else f"{peer_error(crossval):.3f}"
        cells = f"{uncorrected:.3f} | {own:.3f} | {peer} | {coverage(crossval):.1%} | {len(tables['outliers'])}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
