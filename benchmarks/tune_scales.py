"""Choose the `local` model's default length scales, and write src/deltaml/descriptors/scales.csv.

One scale for each group of features, for hydrogen and for other atoms, is moved by Adam along the gradient of the
marginal likelihood and the leave-one-out error, on random batches of one QM9 sample. Results are reported on others.
"""

import csv
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.sparse import csr_array
from studies import study_of

from deltaml.descriptors.features import FeatureSet, atom_features
from deltaml.descriptors.local import SCALES
from deltaml.molecules.packing import flatten
from deltaml.pipeline.pipeline import Pipeline
from deltaml.runtime.simd import LANES, exp, load, maximum, sqrt, store

SEED = 100
BATCH, STEPS = 600, 260


class Setting(NamedTuple):
    """A study that scales are chosen on, and the methods whose electronic `features` it sees."""

    geometry: str
    baselines: tuple[str, ...]
    features: tuple[str, ...]


SETS = {
    "gfn2": [Setting("as_given", ("pm7", "gfn2"), ("gfn2", "pm7")), Setting("pm7", ("pm7", "gfn2"), ("gfn2", "pm7"))],
    "plain": [
        Setting("as_given", ("pm7",), ("pm7",)),
        Setting("as_given", (), ()),
        Setting("pm7", ("pm7",), ("pm7",)),
        Setting("pm7", ("pm7",), ()),
    ],
}


@dataclass
class Atoms:
    """One element's atoms, each group of features turned onto its principal axes."""

    heavy: int
    owners: np.ndarray
    values: np.ndarray
    groups: np.ndarray


class Problem(NamedTuple):
    """The atoms by element, the mean's linear terms, and the centred Δ."""

    elements: list[Atoms]
    terms: np.ndarray
    delta: np.ndarray


def load_problem(setting: Setting, names: list[str]) -> Problem:
    """New groups are added to `names`."""
    molecules = {"dataset": "qm9", "sample": 3000 if setting.geometry == "as_given" else 2000}
    study = study_of(molecules, "b3lyp_h", seed=SEED, geometry=setting.geometry, baselines=[setting.baselines])
    pipeline = Pipeline.of(study)
    dataset = pipeline.dataset
    flat = flatten([dataset.structures[place] for place in dataset.used])
    electronic = {
        prefix: [results[place] for place in dataset.used]
        for prefix, results in dataset.electronic(setting.features).items()
    }
    values, groups, _ = atom_features(flat, electronic, FeatureSet())
    names += [name for name in dict.fromkeys(groups) if name not in names]
    numbered = np.array([names.index(name) for name in groups])
    elements = []
    for number in np.unique(flat.numbers):
        own = values[flat.numbers == number] - values[flat.numbers == number].mean(axis=0)
        blocks = {}
        for group in np.unique(numbered):
            block = own[:, numbered == group]
            variances, axes = np.linalg.eigh(block.T @ block)
            blocks[group] = block @ axes[:, np.cumsum(variances) > 0.01 * variances.sum()]
        columns = np.repeat(list(blocks), [block.shape[1] for block in blocks.values()])
        elements.append(
            Atoms(int(number > 1), flat.owners[flat.numbers == number], np.hstack([*blocks.values()]), columns)
        )
    labels = pipeline.labels(study.recipes[0]).take(dataset.used)
    baselines = labels.sites.baselines
    terms = np.column_stack([100 * labels.counts, np.full(len(labels), 100.0), baselines - baselines.mean(axis=0)])
    delta = labels.values - labels.first_baseline
    return Problem(elements, terms, delta - delta.mean())


@njit(nogil=True)
def _matern(squares: np.ndarray, slopes: np.ndarray) -> None:
    for place in range(0, squares.size, LANES):
        r = sqrt(maximum(load(squares, place), 0.0) * 5.0)
        fall = exp(0.0 - r)
        store(squares, place, (1.0 + r + r * r * (1 / 3)) * fall)
        store(slopes, place, (1.0 + r) * fall * (-5 / 6))


def loss_slopes(covariance: np.ndarray, delta: np.ndarray) -> tuple[np.ndarray, float]:
    """The gradient in K of −log likelihood / N + log(leave-one-out MAE), and that MAE."""
    inverse = np.linalg.inv(covariance)
    weights, diagonal = inverse @ delta, inverse.diagonal()
    misses = weights / diagonal
    error = np.abs(misses).mean()
    signs = np.tanh(3 * misses / error) / error
    slopes = inverse / 2 - np.outer(weights / 2 + inverse @ (signs / diagonal), weights)
    slopes += (inverse * (signs * misses / diagonal)) @ inverse
    return (slopes + slopes.T) / 2 / len(delta), error


def gradient(problem: Problem, scales: np.ndarray, amplitudes: np.ndarray, chosen: np.ndarray) -> tuple:
    """Slopes in log `scales` (2 views and the linear terms; H or not; group) and in the log `amplitudes`."""
    elements, terms, delta = problem
    count = len(chosen)
    covariance = terms[chosen] @ terms[chosen].T + np.exp(amplitudes[3, 0]) * np.eye(count)
    pieces, sums = [], []
    for atoms in elements:
        kept = np.flatnonzero(np.isin(atoms.owners, chosen))
        owners = np.searchsorted(chosen, atoms.owners[kept])
        padded = len(kept) + -len(kept) % LANES
        pool = csr_array((np.ones(len(kept), np.float32), (owners, np.arange(len(kept)))), (count, padded))
        values = np.pad(atoms.values[kept], ((0, padded - len(kept)), (0, 0)))
        sums.append((atoms, pool @ values * scales[2, atoms.heavy, atoms.groups]))
        covariance += np.exp(amplitudes[2, 0]) * sums[-1][1] @ sums[-1][1].T
        for view in range(2):
            x = values * scales[view, atoms.heavy, atoms.groups].astype(np.float32)
            norms, ones = np.sum(x * x, axis=1, keepdims=True), np.ones((padded, 1), np.float32)
            kernel = np.hstack([-2 * x, norms, ones]) @ np.hstack([x, ones, norms]).T
            slopes = np.empty_like(kernel)
            _matern(kernel, slopes)
            part = np.exp(amplitudes[view, atoms.heavy]) * (pool.astype(float) @ (pool @ kernel).T)
            covariance += part
            pieces.append((view, atoms, pool, x, slopes, part))
    outer, error = loss_slopes(covariance, delta[chosen])
    by_scale, by_amplitude = np.zeros_like(scales), np.zeros_like(amplitudes)
    by_amplitude[3] = np.exp(amplitudes[3, 0]) * np.trace(outer)
    for view, atoms, pool, x, slopes, part in pieces:
        weight = np.exp(amplitudes[view, atoms.heavy])
        slopes *= pool.T @ np.ascontiguousarray((pool.T @ (weight * outer).astype(np.float32)).T)
        columns = 4 * (slopes.sum(axis=1) @ x**2 - np.sum(x * (slopes @ x), axis=0))
        np.add.at(by_scale[view, atoms.heavy], atoms.groups, columns)
        by_amplitude[view] += np.sum(outer * part)
    for atoms, x in sums:
        columns = np.exp(amplitudes[2, 0]) * np.sum(x * (outer @ x), axis=0)
        np.add.at(by_scale[2, atoms.heavy], atoms.groups, 2 * columns)
        by_amplitude[2] += columns.sum()
    return by_scale, by_amplitude, error


def tune(settings: list[Setting]) -> dict[str, np.ndarray]:
    """Six scales for each group: the two views and the linear terms, each for hydrogen and for other atoms."""
    names: list[str] = []
    problems = [load_problem(setting, names) for setting in settings]
    spreads = np.zeros((2, len(names)))
    for atoms in problems[0].elements:
        share = sum(len(other.owners) for other in problems[0].elements if other.heavy == atoms.heavy)
        np.add.at(spreads[atoms.heavy], atoms.groups, np.sum(atoms.values**2, axis=0) / share)
    spreads = np.sqrt(spreads)
    spreads[0] = np.maximum(spreads[0], spreads[1] / 20)  # a near-constant feature must not be blown up
    units = np.where(spreads > 1e-5, 1 / spreads.clip(1e-5), 0)
    rng = np.random.default_rng(SEED)
    centres = np.array([-4.4, -3.4, -2.0])[:, None, None] - 0.7 * np.char.startswith(names, "near")
    logs = centres + 0.3 * rng.normal(size=(3, *units.shape))
    amplitudes = [np.repeat([[5.0], [1.5], [0.0], [-4.0]], 2, axis=1) for _ in problems]
    moments: dict[int, list] = {}

    def adam(point: np.ndarray, slope: np.ndarray, rate: float) -> None:
        state = moments.setdefault(id(point), [0, 0.0, 0.0])
        state[:] = state[0] + 1, 0.8 * state[1] + 0.2 * slope, 0.98 * state[2] + 0.02 * slope**2
        point -= rate * state[1] / (1 - 0.8 ** state[0]) / (np.sqrt(state[2] / (1 - 0.98 ** state[0])) + 2e-4)

    errors = np.zeros((STEPS, len(problems)))
    for step in range(STEPS):
        which, rate = step % len(problems), 0.22 * min(1, 1.6 * (1 - step / STEPS))
        chosen = np.sort(rng.permutation(len(problems[which].delta))[:BATCH])
        *slopes, errors[step, which] = gradient(problems[which], np.exp(logs) * units, amplitudes[which], chosen)
        adam(logs, slopes[0] + 5e-5 * (logs - centres + 1), rate)
        adam(amplitudes[which], slopes[1], rate)
        if step % 20 == 19:
            print(step + 1, (errors[step - 19 : step + 1].mean(axis=0) * len(problems)).round(3), file=sys.stderr)
    print([weights[:, 0].round(1) for weights in amplitudes], file=sys.stderr)
    return dict(zip(names, (np.exp(logs) * units).reshape(6, -1).T, strict=True))


def main(path: Path, names: list[str]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["set", "group", "wide_h", "wide", "narrow_h", "narrow", "linear_h", "linear"])
        for name in names:
            writer.writerows([name, group, *(f"{x:.3g}" for x in row)] for group, row in tune(SETS[name]).items())


if __name__ == "__main__":
    main(SCALES, list(SETS))
