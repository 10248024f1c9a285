"""A model trained on all of its labels, with intervals calibrated on left-out residuals."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from ase.data import chemical_symbols
from scipy.linalg import blas

from deltaml.errors import Refusal
from deltaml.fits.exact import left_out, root_of, solve
from deltaml.fits.task import Prior, Rows, Task
from deltaml.hdf import Record
from deltaml.kernels.blocks import computed
from deltaml.levels.calculators import Electronic
from deltaml.models import MODELS, Model
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.pipeline import Pipeline
from deltaml.study.schema import Pair, Study

_FAMILIAR = 0.99  # the share of left-out training molecules whose deviation counts as inside the domain


class Assessed(NamedTuple):
    """Predictions for n molecules in kcal/mol, and what their covariance needs.

    `deviations` are the model's own standard deviations: multiply them by `stretch` for an interval.
    """

    values: np.ndarray
    deviations: np.ndarray
    in_domain: np.ndarray
    descriptors: Record
    rows: Rows
    loads: np.ndarray  # (n, training molecules): each one's covariance with them, times L⁻ᵀ


def stretch(scores: np.ndarray, confidence: float) -> float:
    """The conformal quantile of held-out |error| / deviation: an interval's half-width, in deviations."""
    rank = math.ceil(confidence * (len(scores) + 1) - 1e-9)
    if rank > len(scores):
        needed = math.ceil(confidence / (1 - confidence) - 1e-9)
        raise Refusal(f"a {confidence:.1%} interval needs {needed} held-out errors, and the model has {len(scores)}")
    return float(np.sort(scores)[rank - 1])


@dataclass
class Trained:
    """`study` is cut down to one target, one baseline and one model, and says how a structure is prepared.

    `molecules` are the training set as given, `elements` name the columns of its counts, and `root` is L⁻¹, where
    L Lᵀ = K + λI. `misses` and `deviations` are those of each training molecule when its group is left out. `notes`
    are further facts for the model's file.
    """

    study: Study
    molecules: list[Molecule]
    elements: np.ndarray
    basis: Record
    descriptors: Record
    task: Task
    prior: Prior
    weights: np.ndarray
    root: np.ndarray
    misses: np.ndarray
    deviations: np.ndarray
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return MODELS[self.study.models[0]]

    @property
    def scores(self) -> np.ndarray:
        """Left-out errors in deviations, for `stretch`."""
        return np.abs(self.misses) / self.deviations

    def objection(self, molecule: Molecule) -> str:
        """Why the molecule can get no number, or nothing."""
        if unseen := sorted(set(molecule.numbers.tolist()) - self._seen_elements):
            return f"no training molecule has {', '.join(chemical_symbols[number] for number in unseen)}"
        if (molecule.charge, molecule.multiplicity) not in self._seen_states:
            return f"no training molecule has charge {molecule.charge} with multiplicity {molecule.multiplicity}"
        counts = np.sum(molecule.numbers[:, None] == self.elements, axis=0)
        if self.task.elementwise and np.abs(counts @ self.prior.known - counts).max() >= 1e-6:
            return "the training formulas do not determine its elements' offsets"
        return ""

    def assess(self, molecules: list[Molecule], baselines: np.ndarray, electronic: Electronic) -> Assessed:
        """Predict molecules that raise no `objection`, at the model's geometry, from (n, baselines) of its kind."""
        descriptors = self.model.stage("descriptors").describe(molecules, electronic, self.basis)
        states = np.array([(molecule.charge, molecule.multiplicity) for molecule in molecules])
        rows = Rows(np.arange(len(molecules)), baselines, flatten(molecules).counts(self.elements), states)
        kernels = self.model.stage("kernels")
        across = self.prior.covariance(kernels.compare(descriptors, self.descriptors), rows, self.task.train)
        values = self.prior.mean(rows) + across @ self.weights
        loads = blas.dtrmm(1.0, self.root, across.T, lower=True, overwrite_b=True).T
        unexplained = self.prior.variance(kernels.diagonal(descriptors), rows) - np.einsum("ij,ij->i", loads, loads)
        deviations = np.sqrt(unexplained.clip(0) + self.prior.noise)
        familiar = deviations <= np.quantile(self.deviations, _FAMILIAR)
        heavy, counts = self.elements > 1, self.task.train.counts
        in_domain = familiar & (rows.counts[:, heavy].sum(axis=1) <= counts[:, heavy].sum(axis=1).max())
        return Assessed(values, deviations, in_domain, descriptors, rows, loads)

    def covariance(self, found: Assessed, chosen: np.ndarray) -> np.ndarray:
        """The covariance of the errors of some assessed molecules, in the scale of their `deviations`."""
        rows, loads = found.rows.take(chosen), found.loads[chosen]
        out = self.prior.covariance(computed(self.model, found.descriptors)(chosen, chosen), rows, rows)
        out -= loads @ loads.T
        out[np.diag_indices(len(out))] = found.deviations[chosen] ** 2
        return out

    def without_own_group(self, found: Assessed, twins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each molecule's value and deviation, had the group of its twin among the training molecules been left out."""
        values, variances, groups = found.values.copy(), found.deviations**2, self.task.groups
        for place, twin in enumerate(twins):
            columns = self.root[:, groups == groups[twin]]
            pull = found.loads[place] @ columns
            lever = np.linalg.solve(columns.T @ columns, pull)
            values[place] -= lever @ self.weights[groups == groups[twin]]
            variances[place] += lever @ pull
        return values, np.sqrt(variances)

    @cached_property
    def _seen_elements(self) -> set[int]:
        return set(self.elements[self.task.train.counts.any(axis=0)].tolist())

    @cached_property
    def _seen_states(self) -> set[tuple[int, ...]]:
        return set(map(tuple, self.task.train.states.tolist()))


def train(pipeline: Pipeline, pair: Pair, model: str, size: int | None = None) -> Trained:
    """Train on the study's used molecules, or on the first `size` in order of rank."""
    task = pipeline.task(pair, pipeline.splits["ranking"][:size])
    if len(task.labels) < 2:
        raise Refusal("a model needs at least two labelled molecules")
    which, places = pipeline.study.description(model, pair), task.train.places
    descriptors = MODELS[model].stage("descriptors").take(pipeline.descriptors(*which), places)
    task = replace(task, train=task.train._replace(places=np.arange(len(places))))
    blocks = computed(MODELS[model], descriptors)
    prior, weights, factor = solve(MODELS[model].stage("fits").tune(blocks, task, 2000)[0], blocks, task)
    root = root_of(factor)
    misses, variances = left_out(root, weights, task.groups)
    return Trained(
        _cut_down(pipeline.study, pair, model),
        [pipeline.levels.molecules[place] for place in places],
        np.unique(pipeline.levels.flat.numbers),
        pipeline.basis(*which),
        descriptors,
        task,
        prior,
        weights,
        root,
        misses,
        np.sqrt(variances),
    )


def _cut_down(study: Study, pair: Pair, model: str) -> Study:
    kept = study.model_dump(mode="json", include={"name", "geometry", "unit", "timeout"}, exclude_none=True)
    levels = {name: study.declared[name] for name in (pair.target, *pair.members)}
    return Study.model_validate(
        kept
        | {
            "molecules": {"path": "."},
            "levels": {name: level.model_dump(mode="json", exclude_unset=True) for name, level in levels.items()},
            "targets": [pair.target],
            "baselines": [list(pair.members)],
            "models": [model],
            "features": study.description(model, pair)[1],
        }
    )
