"""Labels that the other labels contradict."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import orth

from deltaml.explore.limits import JUDGED_TOGETHER, MOST_TRAINED
from deltaml.fits.fitter import Fitter
from deltaml.fits.task import Task
from deltaml.storage.hdf import Record

_NORMAL_MEDIAN = 0.6745  # of the absolute value of a standard normal variable
_SMALLEST_BATCH = 100


def judge_labels(fitter: Fitter, task: Task) -> Record:
    """Each label less its leave-one-out prediction (`residuals`), and the size of that in deviations (`scores`).

    The deviations are the model's own, rescaled so that the median score is that of normal errors. Many labels are
    judged in equal batches, whose matrices fit in memory. Both are NaN for a label that alone fixes an offset.
    """
    residuals, scores = np.full((2, len(task)), np.nan)
    largest_batch = int(np.clip((fitter.memory / 8) ** 0.5, _SMALLEST_BATCH, JUDGED_TOGETHER))
    exact_fitter = replace(fitter, memory=max(fitter.memory, 8 * largest_batch**2))
    for batch in np.array_split(np.arange(len(task)), math.ceil(len(task) / largest_batch)):
        if task.elementwise:
            leverages = np.sum(orth(task.training.counts[batch], 1e-10) ** 2, axis=1)
            batch = batch[leverages < 1 - 1e-6]
        if not len(batch):
            continue
        left_out = exact_fitter.fit(task.take(batch), most_tuned=MOST_TRAINED).posterior.residuals()
        residuals[batch] = left_out.values
        in_deviations = np.abs(left_out.values) / np.sqrt(left_out.variances)
        scores[batch] = in_deviations * _NORMAL_MEDIAN / (np.median(in_deviations) or 1)
    return {"residuals": residuals, "scores": scores}
