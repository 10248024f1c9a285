"""The errors of `surface` on public sets of forces, beside FCHL19 (kernelforge) from the same baseline and frames.

    python benchmarks/surfaces.py DATA [STUDY ...]

DATA is the folder of public sets. The peer has its library's default descriptor and a Gaussian kernel on energies and
forces. Its σ and λ are those that do best on the last fifth of the training frames. It runs up to 12,000 labels.
"""

import sys
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from peers import fchl_force_inputs, fchl_force_predictions
from scipy.linalg import cho_solve
from studies import study_of

from deltaml.fits.cholesky import cholesky
from deltaml.fits.task import fit_shift
from deltaml.pipeline.crossval import CrossValidation
from deltaml.study.schema import Study
from deltaml.units import ENERGY

SEED = 1729
RMD17 = ("aspirin", "ethanol", "malonaldehyde", "toluene", "naphthalene")
_MEV = ENERGY["eV"] / 1000
_SIGMAS = (4, 8, 16)
_RIDGES = (1e-9, 1e-7, 1e-5)
_MOST_PEER_LABELS = 12_000


def stored(energy: str = "energy", forces: str = "forces", kind: str = "total") -> dict[str, str]:
    return {"column": energy, "forces": forces, "unit": "eV", "kind": kind}


def surface_study(train: Path, size: int, validation: dict[str, Any], **levels: dict[str, str]) -> Study:
    levels = {"low": {"compute": "gfn2"}, "high": stored()} | levels
    keys = {"levels": levels, "baselines": ["low"], "models": ["surface"], "sizes": [size], "unit": "eV"}
    return study_of({"path": train}, "high", seed=SEED, validation=validation, **keys)


def studies(data: Path) -> dict[str, Study]:
    def with_test_file(train: str, test: str, size: int) -> Study:
        return surface_study(data / f"{train}.xyz.xz", size, {"test": data / f"{test}.xyz.xz"})

    found = {name: with_test_file(f"rmd17/{name}-train", f"rmd17/{name}-test", 50) for name in RMD17}
    found["small-molecules"] = with_test_file("small-molecule-forces/train", "small-molecule-forces/test", 200)
    found["h2co"] = surface_study(
        data / "h2co-3-levels/frames.xyz.xz",
        50,
        {"holdout": 500},
        low=stored("energy_mp2", "forces_mp2", "atomization"),
        high=stored(kind="atomization"),
    )
    found["acac"] = with_test_file("acac/train_300K", "acac/test_MD_600K", 500)
    found["aspirin-1000"] = with_test_file("rmd17/aspirin-train", "rmd17/aspirin-test", 1000)
    return found


def peer_errors(crossval: CrossValidation) -> tuple[np.ndarray, np.ndarray]:
    """Of the test set's energies, and of its gradients' components."""
    from kernelforge.local_kernels import kernel_gaussian_full_symm

    (recipe,) = crossval.study.recipes
    (size,) = crossval.study.sizes
    pipeline = crossval.pipeline
    members = crossval.members(0)
    training, test = (
        pipeline.as_observed(recipe, pipeline.task(recipe).take(rows)).training
        for rows in (members.training[:size], members.test)
    )
    if len(training) > _MOST_PEER_LABELS:
        return np.array([np.nan]), np.array([np.nan])
    shift = fit_shift(training, elementwise=True)
    energies_first = np.argsort(~training.are_values, kind="stable")
    values = (training.values - shift.mean(training))[energies_first]
    places = training.sites.places[training.are_values]
    judging = np.isin(training.sites.places, places[-size // 5 :])[energies_first]
    molecules = pipeline.dataset.molecules
    elements = pipeline.dataset.elements.tolist()
    width = max(len(molecule.numbers) for molecule in molecules)
    inputs = fchl_force_inputs([molecules[place] for place in places], elements, width)

    def solved(kernel: np.ndarray, ridge: float, chosen: np.ndarray) -> np.ndarray:
        noise = ridge * kernel.diagonal()[size:].mean()
        return cho_solve((cholesky(kernel[np.ix_(chosen, chosen)].T, noise), True), values[chosen])

    best = (np.inf, 0.0, np.empty(0))
    for sigma in _SIGMAS:
        kernel = np.tril(kernel_gaussian_full_symm(*inputs, sigma))
        kernel += np.tril(kernel, -1).T
        for ridge in _RIDGES:
            error = np.abs(kernel[np.ix_(judging, ~judging)] @ solved(kernel, ridge, ~judging) - values[judging]).mean()
            if error < best[0]:
                best = (error, sigma, solved(kernel, ridge, np.ones(len(values), bool)))
    _, sigma, weights = best
    tested = [molecules[place] for place in test.sites.places[test.are_values]]
    energies, gradients = fchl_force_predictions(inputs, weights, sigma, tested, elements)
    wanted = test.values - shift.mean(test)
    return energies - wanted[test.are_values], gradients - wanted[~test.are_values]


def in_mev(energies: np.ndarray, forces: np.ndarray) -> str:
    energy_mae = np.nanmean(np.abs(energies)) if np.isfinite(energies).any() else np.nan
    return " / ".join(
        f"{error / _MEV:.3g}" for error in (energy_mae, np.abs(forces).mean(), np.sqrt(np.mean(forces**2)))
    )


def main(data: str, *names: str) -> None:
    print("Energy MAE / force MAE / force RMSE, in meV and meV/Å\n")
    print("| Study | Frames | Uncorrected | `surface` | Seconds | FCHL19 |\n|---|---|---|---|---|---|")
    for name, study in studies(Path(data).absolute()).items():
        if names and name not in names:
            continue
        crossval = CrossValidation(study)
        results = crossval.results(0)
        uncorrected = next(results)
        start = perf_counter()
        learned = next(results)
        seconds = perf_counter() - start
        cells = [in_mev(each.predicted - each.test.values, each.force_errors) for each in (uncorrected, learned)]
        print(
            f"| {name} | {learned.size} | {' | '.join(cells)} | {seconds:.0f} | {in_mev(*peer_errors(crossval))} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
