"""Every label's score, for a list of the most suspect ones."""

import math

import numpy as np
from scipy.linalg import orth

from deltaml.explore.limits import JUDGED_TOGETHER, MOST_TRAINED
from deltaml.fits.fitter import Fitter
from deltaml.fits.outliers import judge_all
from deltaml.fits.task import Task
from deltaml.storage.hdf import Record

_SMALLEST_BATCH = 100


def judge_labels(fitter: Fitter, task: Task) -> Record:
    """Each label less its leave-one-out prediction (`residuals`), and the size of that in deviations (`scores`).

    Many labels are judged in equal batches, whose matrices fit in memory. Both are NaN for a label that alone fixes an
    offset.
    """
    residuals, scores = np.full((2, len(task)), np.nan)
    largest_batch = int(np.clip((fitter.memory / 8) ** 0.5, _SMALLEST_BATCH, JUDGED_TOGETHER))
    for batch in np.array_split(np.arange(len(task)), math.ceil(len(task) / largest_batch)):
        if task.elementwise:
            leverages = np.sum(orth(task.training.counts[batch], 1e-10) ** 2, axis=1)
            batch = batch[leverages < 1 - 1e-6]
        if len(batch):
            some = task.take(batch)
            most_tuned = min(fitter.budget(some).tuned, MOST_TRAINED)
            residuals[batch], scores[batch] = judge_all(fitter.model, fitter.blocks, some, most_tuned)
    return {"residuals": residuals, "scores": scores}
