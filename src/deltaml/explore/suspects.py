"""Labels that the other labels contradict."""

import numpy as np

from deltaml.fits.exact import left_out, root_of, solve
from deltaml.fits.task import Task
from deltaml.hdf import Record
from deltaml.kernels.blocks import Blocks
from deltaml.models import Model

_TUNED = 2000
_NORMAL_MEDIAN = 0.6745  # of the absolute value of a standard normal variable


def judge_labels(model: Model, blocks: Blocks, task: Task, most: int) -> Record:
    """Each label less its leave-one-out prediction (`misses`), and the size of that in standard deviations (`scores`).

    The deviations are the model's own, rescaled so that the median score is that of normal errors. More than `most`
    labels are judged in equal batches.
    """
    misses, scores = np.zeros((2, len(task.labels)))
    for batch in np.array_split(np.arange(len(misses)), -(-len(misses) // most)):
        part = task.take(batch)
        _, weights, factor = solve(model.stage("fits").tune(blocks, part, _TUNED)[0], blocks, part)
        misses[batch], variances = left_out(root_of(factor), weights, batch)
        raw = np.abs(misses[batch]) / np.sqrt(variances)
        scores[batch] = raw * _NORMAL_MEDIAN / (np.median(raw) or 1)
    return {"misses": misses, "scores": scores}
