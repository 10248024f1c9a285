"""Labels that the other labels contradict."""

import numpy as np

from deltaml.explore.planning import JUDGED_TOGETHER, MOST_TRAINED
from deltaml.fits.budget import budget
from deltaml.fits.exact import left_out, root_of, solve
from deltaml.fits.task import Task
from deltaml.hdf import Record
from deltaml.kernels.blocks import Blocks
from deltaml.models import Model

_NORMAL_MEDIAN = 0.6745  # of the absolute value of a standard normal variable


def judge_labels(model: Model, blocks: Blocks, task: Task, memory: float) -> Record:
    """Each label less its leave-one-out prediction (`misses`), and the size of that in standard deviations (`scores`).

    The deviations are the model's own, rescaled so that the median score is that of normal errors. Many labels are
    judged in equal batches, whose matrices fit in `memory`.
    """
    misses, scores = np.zeros((2, len(task.labels)))
    most = int(np.clip((memory / 8) ** 0.5, 100, JUDGED_TOGETHER))
    for batch in np.array_split(np.arange(len(misses)), -(-len(misses) // most)):
        part, tuned = task.take(batch), min(MOST_TRAINED, budget(model, len(batch), memory).tuned)
        _, weights, factor = solve(model.stage("fits").tune(blocks, part, tuned)[0], blocks, part)
        misses[batch], variances = left_out(root_of(factor), weights, batch)
        raw = np.abs(misses[batch]) / np.sqrt(variances)
        scores[batch] = raw * _NORMAL_MEDIAN / (np.median(raw) or 1)
    return {"misses": misses, "scores": scores}
