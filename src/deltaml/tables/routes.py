"""The user's question: how many labels does each baseline need for a given error, and which route is cheapest?"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deltaml.levels.kinds import DIFFERENCES
from deltaml.study.recipe import Recipe
from deltaml.study.schema import Study

_COLUMNS = ["target", "baseline", "model", "goal", "labels", "basis", "cost", "best"]
_COVERED = 0.9  # a size that predicts fewer of the test molecules than this is no route
_FITTED_SIZES = 3
_FLATTEST = -0.05
_FARTHEST = 10  # times the largest size


class Need(NamedTuple):
    """The `labels` from which a curve stays within a goal, and the `basis` of that number."""

    labels: int | None
    basis: str


_NOT_REACHED = Need(None, "not reached")


def route_name(baseline: str, model: str) -> str:
    """A route, as legends and tables call it."""
    return f"{model}, direct" if baseline == "none" else f"{model}, from {baseline}"


def labels_needed(sizes: Sequence[int], errors: Sequence[float], goal: float) -> Need:
    """The need of one learning curve.

    It is `read` between two sizes on log-log axes, `at most` the smallest size, `extrapolated` along the power law of
    the last three, or `not reached` where that is flat or would take over ten times the largest.
    """
    above = [place for place, error in enumerate(errors) if error > goal]
    if not above:
        return Need(sizes[0], "at most")
    if len(sizes) < 2:
        return _NOT_REACHED
    last_above = above[-1]
    crosses = last_above < len(sizes) - 1
    span = slice(last_above, last_above + 2) if crosses else slice(-_FITTED_SIZES, None)
    slope, _ = np.polyfit(np.log(sizes[span]), np.log(np.maximum(errors[span], 1e-300)), 1)
    if not crosses and slope > _FLATTEST:
        return _NOT_REACHED
    log_labels = math.log(sizes[last_above]) + math.log(goal / errors[last_above]) / slope
    if log_labels > math.log(_FARTHEST * sizes[-1]):
        return _NOT_REACHED
    return Need(math.ceil(math.exp(log_labels) - 1e-6), "read" if crosses else "extrapolated")


def routes_table(study: Study, learning_curves: pd.DataFrame, molecules_per_label: float = 1) -> pd.DataFrame:
    """A row for each learning curve. `best` marks a target's cheapest route, or without costs its fewest labels."""
    learning_curves = learning_curves.assign(mae=learning_curves[study.goal.column])
    covers_most = learning_curves["count"] >= _COVERED * learning_curves["count"].max()
    usable = learning_curves[(learning_curves["size"] > 0) & learning_curves["mae"].notna() & covers_most]
    recipes = {(recipe.target, recipe.baseline_label, recipe.model): recipe for recipe in study.recipes}
    rows: list[dict[str, Any]] = []
    for target, curves in usable.groupby("target", sort=False):
        options = [
            _route(study, recipes[target, baseline, model], curve.sort_values("size"), molecules_per_label)
            for (baseline, model), curve in curves.groupby(["baseline", "model"], sort=False)
        ]
        if study.goal.costs:
            options.append(_without_a_model(study, target, molecules_per_label))
        best = min(options, key=_preference)
        rows += [option | {"best": option is best and option["labels"] is not None} for option in options]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"labels": "Int64", "cost": float})


def _route(study: Study, recipe: Recipe, curve: pd.DataFrame, molecules_per_label: float) -> dict[str, Any]:
    need = labels_needed(curve["size"].tolist(), curve["mae"].tolist(), study.goal_error)
    return {
        "target": recipe.target,
        "baseline": recipe.baseline_label,
        "model": recipe.model,
        "goal": study.goal_error,
        **need._asdict(),
        "cost": _cost(study, recipe, need.labels, molecules_per_label) if need.labels and study.goal.costs else None,
        "last_mae": curve["mae"].iloc[-1],
    }


def _without_a_model(study: Study, target: str, molecules_per_label: float) -> dict[str, Any]:
    return {
        "target": target,
        "baseline": "",
        "model": "",
        "goal": study.goal_error,
        "labels": study.goal.molecules,
        "basis": "no model",
        "cost": study.goal.molecules * _label_cost(study, target, molecules_per_label),
        "last_mae": 0.0,
    }


def _preference(route: dict[str, Any]) -> tuple[float, bool, float, float]:
    """Lowest first: by cost, then no model at all, then by labels, then by the error at the largest size."""
    cost = math.inf if route["cost"] is None else route["cost"]
    return cost, bool(route["model"]), route["labels"] or math.inf, route["last_mae"]


def _cost(study: Study, recipe: Recipe, labels: int, molecules_per_label: float) -> float:
    """The labels at the target's cost, and every wanted value at that of the baselines and the features' levels."""
    extra_methods = set(recipe.description.features) - {level.compute for level in recipe.baseline_levels.values()}
    feature_levels = {level.compute: name for name, level in study.declared.items() if level.compute in extra_methods}
    cheap = sum(_label_cost(study, name, molecules_per_label) for name in (*recipe.baselines, *feature_levels.values()))
    expensive = _label_cost(study, recipe.target, molecules_per_label)
    return float(labels * expensive + (labels + study.goal.molecules) * cheap)


def _label_cost(study: Study, name: str, molecules_per_label: float) -> float:
    """A level of single molecules is paid for each that a reaction or a complex takes."""
    values = 1 if study.declared[name].kind in DIFFERENCES else molecules_per_label
    return values * study.goal.costs.get(name, 0)
