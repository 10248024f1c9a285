"""The user's question: how many labels does each baseline need for a given error, and which route is cheapest?"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from deltaml.study.schema import Pair, Study

HEADER = ("target", "baseline", "model", "goal", "labels", "basis", "cost", "best")

_COVERED = 0.9  # a size that predicts fewer of the test molecules than this is no route
_FITTED_SIZES = 3
_FLATTEST = -0.05
_FARTHEST = 1000  # times the largest size


def route_name(baseline: str, model: str) -> str:
    """A route, as legends and tables call it."""
    return f"{model}, {'direct' if baseline == 'none' else f'from {baseline}'}"


def labels_needed(sizes: Sequence[int], errors: Sequence[float], goal: float) -> tuple[int | None, str]:
    """The size from which a curve stays within `goal`, and how it was found.

    It is `read` between two sizes on log-log axes, `at most` the smallest size, `extrapolated` along the power law of
    the last three, or `not reached` where that is flat or would take over a thousand times the largest.
    """
    above = [place for place, error in enumerate(errors) if error > goal]
    if not above:
        return sizes[0], "at most"
    inside = above[-1] < len(sizes) - 1
    span = slice(above[-1], above[-1] + 2) if inside else slice(-_FITTED_SIZES, None)
    if len(sizes) < 2:
        return None, "not reached"
    slope = np.polyfit(np.log(sizes[span]), np.log(np.maximum(errors[span], 1e-300)), 1)[0]
    if not inside and slope > _FLATTEST:
        return None, "not reached"
    needed = math.log(sizes[above[-1]]) + math.log(goal / errors[above[-1]]) / slope
    if needed > math.log(_FARTHEST * sizes[-1]):
        return None, "not reached"
    return math.ceil(math.exp(needed) - 1e-6), "read" if inside else "extrapolated"


def routes(study: Study, curves: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
    """A row for each learning curve. `best` marks a target's cheapest route, or without costs its fewest labels."""
    points = defaultdict(list)
    tested = max((row[-1] for row in curves), default=0)
    for target, baseline, model, size, error, *_, count in curves:
        if size and np.isfinite(error) and count >= _COVERED * tested:
            points[target, baseline, model].append((size, error))
    pairs = {(pair.target, pair.label): pair for pair in study.pairs}
    found: dict[str, list[tuple[tuple, list]]] = defaultdict(list)
    for (target, baseline, model), curve in points.items():
        sizes, errors = zip(*sorted(curve), strict=True)
        labels, basis = labels_needed(sizes, errors, study.goal_error)
        cost = _cost(study, pairs[target, baseline], model, labels) if labels and study.goal.costs else None
        order = (cost is None, cost, labels is None, labels, errors[-1])
        found[target].append((order, [target, baseline, model, study.goal_error, labels, basis, cost]))
    for target, options in found.items():
        if study.goal.costs:
            cost = study.goal.molecules * study.goal.costs[target]
            options.append(((False, cost), [target, "", "", study.goal_error, study.goal.molecules, "no model", cost]))
    return [
        [*row, row is min(options, key=lambda option: option[0])[1] and row[4] is not None]
        for options in found.values()
        for _, row in options
    ]


def _cost(study: Study, pair: Pair, model: str, labels: int) -> float:
    """The labels at the target's cost, and every molecule at that of the baselines and the features' levels."""
    costs, methods = study.goal.costs, study.description(model, pair)[1]
    covered = {level.compute for level in pair.members.values()}
    featured = {level.compute: name for name, level in study.declared.items() if level.compute in {*methods} - covered}
    cheap = sum(costs.get(name, 0) for name in (*pair.members, *featured.values()))
    return float(labels * costs[pair.target] + (labels + study.goal.molecules) * cheap)
