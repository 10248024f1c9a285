"""A model trained on all of its labels, with intervals calibrated on left-out residuals."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from ase.data import chemical_symbols
from scipy.linalg import blas

from deltaml.descriptors.padding import size_objection
from deltaml.errors import Refusal
from deltaml.fits.budget import budget
from deltaml.fits.exact import covariance, predict, root_of, solve, validated
from deltaml.fits.learning import Learned, learn
from deltaml.fits.task import Prior, Rows, Task
from deltaml.kernels.blocks import computed
from deltaml.levels.calculators import Electronic
from deltaml.levels.vetting import Vetter
from deltaml.models import MODELS, Model
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.pipeline.pipeline import Pipeline
from deltaml.storage.hdf import Record
from deltaml.study.schema import Pair, Study

_MOST_ROOTED, _PARTLY_ROOTED, _HELD_OUT = 10_000, 4000, 1000  # molecules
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
    L Lᵀ = K + λI. `misses` and `deviations` are those of each training molecule when its group is left out. For a
    large set, `root` covers the first molecules alone, and the others are of a held-out sample. `notes` are
    further facts for the model's file.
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
        if self.model.padded and (too_large := size_objection(len(molecule.numbers), self.largest_size)):
            return too_large
        if self.task.elementwise:
            counts = np.sum(molecule.numbers[:, None] == self.elements, axis=0)
            if np.isnan(self.prior.mean(self.task.train.take(slice(1))._replace(counts=counts[None]))[0]):
                return "the training formulas do not determine its elements' offsets"
        return ""

    def assess(self, molecules: list[Molecule], baselines: np.ndarray, electronic: Electronic) -> Assessed:
        """Predict molecules that raise no `objection`, at the model's geometry, from (n, baselines) of its kind."""
        descriptors = self.model.stage("descriptors").describe(molecules, electronic, self.basis)
        states = np.array([(molecule.charge, molecule.multiplicity) for molecule in molecules])
        rows = Rows(np.arange(len(molecules)), baselines, flatten(molecules).counts(self.elements), states)
        return self.assess_described(descriptors, rows)

    def assess_described(self, descriptors: Record, rows: Rows) -> Assessed:
        """`assess`, from descriptors on the model's basis, and rows whose places count from zero."""
        kernels = self.model.stage("kernels")
        across = self.prior.covariance(kernels.compare(descriptors, self.descriptors), rows, self.task.train)
        values = self.prior.mean(rows) + across @ self.weights
        loads = blas.dtrmm(1.0, self.root, across[:, : len(self.root)].T, lower=True, overwrite_b=True).T
        unexplained = self.prior.variance(kernels.diagonal(descriptors), rows) - np.einsum("ij,ij->i", loads, loads)
        deviations = np.sqrt(unexplained.clip(0) + self.prior.noise)
        familiar = deviations <= np.quantile(self.deviations, _FAMILIAR)
        heavy, counts = self.elements > 1, self.task.train.counts
        in_domain = familiar & (rows.counts[:, heavy].sum(axis=1) <= counts[:, heavy].sum(axis=1).max())
        return Assessed(values, deviations, in_domain, descriptors, rows, loads)

    def covariance(self, found: Assessed, chosen: np.ndarray) -> np.ndarray:
        """The covariance of the errors of some assessed molecules, in the scale of their `deviations`."""
        rows, loads = found.rows.take(chosen), found.loads[chosen]
        out = covariance(self.prior, computed(self.model, found.descriptors), rows, rows)
        out -= loads @ loads.T
        out[np.diag_indices(len(out))] = found.deviations[chosen] ** 2
        return out

    def without_own_group(self, found: Assessed, twins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each molecule's value and deviation, had the group of its twin among the training molecules been left out."""
        if len(self.root) < len(self.weights):
            raise Refusal(f"the error from SMILES is measured only for exact models of up to {_MOST_ROOTED:,} labels")
        values, variances, groups = found.values.copy(), found.deviations**2, self.task.groups
        for place, twin in enumerate(twins):
            columns = self.root[:, groups == groups[twin]]
            pull = found.loads[place] @ columns
            lever = np.linalg.solve(columns.T @ columns, pull)
            values[place] -= lever @ self.weights[groups == groups[twin]]
            variances[place] += lever @ pull
        return values, np.sqrt(variances)

    @cached_property
    def vetters(self) -> dict[str, Vetter]:
        """For each baseline, the judge of values that come with new molecules."""
        pair = self.study.pairs[0]
        return {
            name: Vetter(self.molecules, values, level.reaches(pair.kind))
            for (name, level), values in zip(pair.members.items(), self.task.train.baselines.T, strict=True)
        }

    @cached_property
    def largest_size(self) -> int:
        """The atoms of the largest training molecule."""
        return int(self.task.train.counts.sum(axis=1).max())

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
    descriptors = pipeline.described(*which, places)
    task = replace(task, train=task.train._replace(places=np.arange(len(places))))
    blocks = computed(MODELS[model], descriptors)

    def learned(some: Task) -> Learned:
        allowed = budget(MODELS[model], len(some.labels), pipeline.study.memory)
        return learn(MODELS[model], blocks, some, allowed, pipeline.cache.root)

    prior, weights, _, factor = learned(task)
    if factor is not None and len(factor) <= _MOST_ROOTED:
        root = root_of(factor)
        misses, variances = validated(prior, root, weights, task)
    else:
        del factor
        root, misses, variances = _held_out(prior, MODELS[model], descriptors, task, learned)
    if not len(misses):
        raise Refusal("no molecule's elements' offsets follow from the other molecules, so no error can be measured")
    return Trained(
        _cut_down(pipeline.study, pair, model),
        [pipeline.levels.molecules[place] for place in places],
        pipeline.elements,
        pipeline.basis(*which),
        descriptors,
        task,
        prior,
        weights,
        root,
        misses,
        np.sqrt(variances),
    )


def _held_out(
    prior: Prior, model: Model, descriptors: Record, task: Task, learned: Callable[[Task], Learned]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a set too large for one L⁻¹: that of its first molecules, and the errors of a second fit without its last.

    Deviations from the first molecules alone are too wide, and the calibration on those errors takes that out.
    """
    count, blocks = len(task.labels), computed(model, descriptors)
    first = task.train.take(slice(min(_PARTLY_ROOTED, count // 2)))
    fresh = np.flatnonzero(~np.isin(task.groups, task.groups[: len(first.places)]))
    if len(fresh):
        held = np.isin(task.groups, task.groups[fresh[-min(_HELD_OUT, count // 5) :]])
    else:
        held = np.arange(count) >= count - min(_HELD_OUT, count // 5)
    rest, test = task.take(~held), task.take(held)
    other, weights = learned(rest)[:2]
    misses = test.labels - predict(other, blocks, rest.train, weights, test.train)
    root = root_of(solve(prior, blocks, task.take(first.places)).factor)
    rows, misses = test.train.take(np.isfinite(misses)), misses[np.isfinite(misses)]
    loads = covariance(prior, blocks, rows, first) @ root.T
    own = prior.variance(
        model.stage("kernels").diagonal(model.stage("descriptors").take(descriptors, rows.places)), rows
    )
    return root, misses, (own - np.sum(loads**2, axis=1)).clip(0) + prior.noise


def _cut_down(study: Study, pair: Pair, model: str) -> Study:
    kept = study.model_dump(mode="json", include={"name", "geometry", "unit", "timeout"}, exclude_none=True)
    states = study.molecules.model_dump(mode="json", include={"charge", "multiplicity"}, exclude_none=True)
    levels = {name: study.declared[name] for name in (pair.target, *pair.members)}
    return Study.model_validate(
        kept
        | {
            "molecules": {"path": "."} | states,
            "levels": {name: level.model_dump(mode="json", exclude_unset=True) for name, level in levels.items()},
            "targets": [pair.target],
            "baselines": [list(pair.members)],
            "models": [model],
            "features": study.description(model, pair)[1],
        }
    )
