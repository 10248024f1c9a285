"""Labels that the other labels contradict, found from the training set alone.

A label's score is its distance from its left-out prediction, in the model's own deviations, rescaled so that the median
score is that of normal errors. An unusual molecule has a large deviation, and so a small score. A wrong label spoils
the predictions of its neighbours and the tuning, so high scores only raise a doubt. The verdict comes from a model
without any of the doubted labels.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from deltaml.fits.budget import spans
from deltaml.fits.model import Model
from deltaml.fits.posterior import Posterior
from deltaml.fits.task import Prior, Task, Tuned
from deltaml.kernels.blocks import Blocks

NORMAL_MEDIAN = 0.6745
"""Of the absolute value of a standard normal variable."""

OUTLIERS_CLASS = -1
"""The noise class of discounted labels, which is the last."""

_DOUBTED = 5.0  # a score
_WRONG = 7.0  # likewise, for a large set
_GROSS = 4.0  # over a score, for an error among the others' errors. Tuning may have excused it with a large deviation
_SMALL_SET = 100  # below so many labels, a wrong one can hide, so lower scores are doubted
_FEWEST_LABELS = 10
_MOST_DOUBTED = 0.1  # as a share of the labels
_INFLUENTIAL = 0.2  # the share of the squared scores from which doubted labels are thought to have misled the tuning
_MOST_ROUNDS = 4
_ROUNDING = 1e-6  # kcal/mol
_DISCOUNT = 1e12  # an outlier's noise, over that of a sound label


class Outliers(NamedTuple):
    """Labels by their `indices` in a task, each with its value less its prediction from the sound labels."""

    indices: np.ndarray
    residuals: np.ndarray
    scores: np.ndarray

    def as_lists(self) -> list[list[float]]:
        """For a record."""
        return [values.tolist() for values in self]

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[float]]) -> Self:
        indices, residuals, scores = lists
        return cls(np.array(indices, int), np.array(residuals), np.array(scores))


class Vetted(NamedTuple):
    """A prior to solve with, and the `posterior` of the whole task if vetting has solved for it already."""

    tuned: Tuned
    outliers: Outliers
    posterior: Posterior | None = None


class Judged(NamedTuple):
    """For each label: its value less its prediction from other labels, and its score. NaN where there is none."""

    residuals: np.ndarray
    scores: np.ndarray

    @property
    def relative_errors(self) -> np.ndarray:
        """Scores as if all labels had one deviation."""
        return _rescaled(np.abs(self.residuals))

    @property
    def doubts(self) -> np.ndarray:
        """The scores, raised for gross errors, and zero where there is none."""
        return np.nan_to_num(np.maximum(self.scores, self.relative_errors / _GROSS))


def vet(model: Model, blocks: Blocks, task: Task, most: int) -> Vetted:
    """Tune on the first `most` labels, and judge all labels by those. A robust model is tuned without the outliers."""
    first_tuned = model.tune(blocks, task, most)
    wrong = np.zeros(len(task), bool)
    posterior = _posterior_without(first_tuned.prior, blocks, task, wrong, most)
    judged = _judge(posterior, task, wrong)
    tuned = first_tuned

    def without(left_out: np.ndarray) -> tuple[Tuned, Judged]:
        squares = judged.doubts**2
        retuned = tuned
        if len(task) < _SMALL_SET or squares[left_out & ~wrong].sum() > _INFLUENTIAL * squares[~wrong].sum():
            retuned = model.tune(blocks, task.take(~left_out), most)
        return retuned, _judge(_posterior_without(retuned.prior, blocks, task, left_out, most), task, left_out)

    for _ in range(_MOST_ROUNDS):
        doubted = wrong | _newly_doubted(judged, wrong)
        if np.array_equal(doubted, wrong):
            break
        trial_tuned, trial = without(doubted)
        confirmed = wrong | (doubted & _is_wrong(trial))
        if np.array_equal(confirmed, wrong):
            break
        tuned, judged = (trial_tuned, trial) if np.array_equal(confirmed, doubted) else without(confirmed)
        wrong = confirmed

    outliers = Outliers(np.flatnonzero(wrong), judged.residuals[wrong], judged.scores[wrong])
    if model.robust and wrong.any():
        return Vetted(tuned._replace(prior=_with_outliers_class(tuned.prior)), outliers)
    return Vetted(first_tuned, outliers, replace(posterior, task=task) if len(task) <= most else None)


def discounted(task: Task, outliers: Outliers) -> Task:
    """The task with each outlier replaced by its prediction, in a last noise class that gives it no weight."""
    if not len(outliers.indices):
        return task
    labels = task.training
    values = labels.values.copy()
    values[outliers.indices] -= outliers.residuals
    noise_classes = labels.noise_classes.copy()
    noise_classes[outliers.indices] = OUTLIERS_CLASS
    return replace(task, training=replace(labels, values=values, noise_classes=noise_classes))


def judge_all(model: Model, blocks: Blocks, task: Task, most_tuned: int) -> Judged:
    """Each label by all the other sound ones."""
    vetted = vet(model, blocks, task, most_tuned)
    wrong = np.isin(np.arange(len(task)), vetted.outliers.indices)
    return _judge(_posterior_without(vetted.tuned.prior, blocks, task, wrong, len(task)), task, wrong)


def _with_outliers_class(prior: Prior) -> Prior:
    return replace(prior, noise_ratios=np.append(prior.noise_ratios, _DISCOUNT))


def _posterior_without(prior: Prior, blocks: Blocks, task: Task, left_out: np.ndarray, most: int) -> Posterior:
    """Of the first `most` of the other labels. Each is a group of its own, so one wrong conformer stands out."""
    judges = task.take(np.flatnonzero(~left_out)[:most])
    singly = judges.training.in_groups(np.arange(len(judges)))
    return Posterior.exact(prior, blocks, replace(judges, training=singly))


def _judge(posterior: Posterior, task: Task, left_out: np.ndarray) -> Judged:
    """The labels that `_posterior_without` took are left out in turn, and the others are predicted.

    Components of forces are not judged one by one: whole frames were compared with their baseline's.
    """
    labels = task.training
    residuals, variances = np.full((2, len(task)), np.nan)
    judges = np.flatnonzero(~left_out)[: len(posterior.training)]
    residuals[judges], variances[judges] = posterior.residuals()
    residuals[~labels.are_values] = np.nan
    others = np.setdiff1d(np.flatnonzero(labels.are_values), judges)
    for span in spans(len(others)):
        some = others[span]
        prediction = posterior.predict(labels.take(some))
        residuals[some] = labels.values[some] - prediction.means
        variances[some] = prediction.variances
    return Judged(residuals, _rescaled(np.abs(residuals) / np.sqrt(variances)))


def _rescaled(errors: np.ndarray) -> np.ndarray:
    known = errors[np.isfinite(errors)]
    typical = np.median(known) if len(known) else 1
    return errors * NORMAL_MEDIAN / (typical or 1)


def _newly_doubted(judged: Judged, wrong: np.ndarray) -> np.ndarray:
    count = np.isfinite(judged.scores).sum()
    doubts = np.where(wrong, 0, judged.doubts)
    doubted = np.zeros(len(wrong), bool)
    if count >= _FEWEST_LABELS:
        room = math.ceil(_MOST_DOUBTED * count) - wrong.sum()
        doubted[np.argsort(-doubts, kind="stable")[: max(room, 0)]] = True
    return doubted & (doubts > _DOUBTED * min(1, count / _SMALL_SET))


def _is_wrong(judged: Judged) -> np.ndarray:
    """Few labels give a rough scale, so the limit is then higher. The error must also be large among the others."""
    limit = _WRONG * (1 + _FEWEST_LABELS / max(np.isfinite(judged.scores).sum(), 1))
    return (judged.scores > limit) & (judged.relative_errors > limit) & (np.abs(judged.residuals) > _ROUNDING)
