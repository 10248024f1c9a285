"""Labels that the other labels contradict."""

import numpy as np
from scipy.linalg import orth

from deltaml.fits.budget import budget
from deltaml.fits.exact import root_of, solve, validated
from deltaml.fits.task import Task
from deltaml.jobs.questions import JUDGED_TOGETHER, MOST_TRAINED
from deltaml.kernels.blocks import Blocks
from deltaml.models import Model
from deltaml.storage.hdf import Record

_NORMAL_MEDIAN = 0.6745  # of the absolute value of a standard normal variable


def judge_labels(model: Model, blocks: Blocks, task: Task, memory: float) -> Record:
    """Each label less its leave-one-out prediction (`misses`), and the size of that in standard deviations (`scores`).

    The deviations are the model's own, rescaled so that the median score is that of normal errors. Many labels are
    judged in equal batches, whose matrices fit in `memory`. Both are NaN for a label that alone fixes an offset.
    """
    misses, scores = np.full((2, len(task.labels)), np.nan)
    most = int(np.clip((memory / 8) ** 0.5, 100, JUDGED_TOGETHER))
    for batch in np.array_split(np.arange(len(misses)), -(-len(misses) // most)):
        if task.elementwise:
            batch = batch[np.sum(orth(task.train.counts[batch], 1e-10) ** 2, axis=1) < 1 - 1e-6]
        if not len(batch):
            continue
        part, tuned = task.take(batch), min(MOST_TRAINED, budget(model, len(batch), memory).tuned)
        prior, weights, factor = solve(model.stage("fits").tune(blocks, part, tuned)[0], blocks, part)
        misses[batch], variances = validated(prior, root_of(factor), weights, part)
        raw = np.abs(misses[batch]) / np.sqrt(variances)
        scores[batch] = raw * _NORMAL_MEDIAN / (np.median(raw) or 1)
    return {"misses": misses, "scores": scores}
