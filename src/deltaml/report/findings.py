"""What the report says of each target, from the tables: its routes, the best of them, and their worst molecules."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deltaml.molecules.sampling import lots
from deltaml.pipeline.dataset import Levels
from deltaml.report.map import drawing, page_bytes
from deltaml.tables.results import CURVE, table_lines
from deltaml.tables.routes import route_name

Row = dict[str, str]

_WORST = 12
_MOST_POINTS = 2000
_MOST_BYTES = 2e6
_LONGEST_ID = 200
_PERCENTILES = (*range(5, 100, 5), 98, 99, 100)


class Point(NamedTuple):
    """A test molecule, by its place in the study. `error` is predicted − reference."""

    place: int
    reference: float
    error: float


@dataclass
class Route:
    """A baseline and a model: their rows of the learning curves by size, and their row of `routes.csv`, if any.

    At the `last` size, `points` are the worst molecules and then others in random order, and `percentiles` are those
    of all absolute errors.
    """

    baseline: str
    model: str
    curve: dict[int, Row]
    need: Row | None
    points: list[Point] = field(default_factory=list)
    percentiles: list[float] = field(default_factory=list)

    @property
    def name(self) -> str:
        return route_name(self.baseline, self.model)

    @property
    def last(self) -> Row:
        return self.curve[max(self.curve)]


class Target(NamedTuple):
    """A target's routes. The `best` is that of `routes.csv`, or else the most accurate; `worst` are its molecules."""

    name: str
    routes: list[Route]
    best: Route
    worst: list[dict[str, Any]]


def findings(levels: Levels, curves: list[Row], needs: list[Row], predictions: Path) -> list[Target]:
    """Each target for which a model predicted something."""
    sizes: dict[tuple[str, ...], dict[int, Row]] = defaultdict(dict)
    for row in curves:
        if row["mae"]:
            sizes[row["target"], row["baseline"], row["model"]][int(row["size"])] = row
    needed: dict[tuple[str, ...], Row] = {(row["target"], row["baseline"], row["model"]): row for row in needs}
    routes = {key: Route(key[1], key[2], curve, needed.get(key)) for key, curve in sizes.items() if max(curve)}
    _add_points(levels, {(*key, route.last["size"]): route for key, route in routes.items()}, predictions)
    targets = []
    for name in dict.fromkeys(key[0] for key in routes):
        own = [route for key, route in routes.items() if key[0] == name]
        best = min(own, key=_standing)
        worst = [
            dict(zip(("id", "formula", "drawing"), _shown(levels, point.place), strict=True)) | point._asdict()
            for point in best.points[:_WORST]
        ]
        targets.append(Target(name, own, best, worst))
    return targets


def plot_data(levels: Levels, targets: list[Target]) -> dict[str, Any]:
    """What the page's plots need, with as many of each route's points as fit in 2 MB."""
    study = levels.study
    baselines = list(dict.fromkeys(route.baseline for target in targets for route in target.routes))
    shown = cache(lambda place: _shown(levels, place))

    def series(route: Route, most: int) -> dict[str, Any]:
        rows = [row for size, row in sorted(route.curve.items()) if size]
        return {
            "name": route.name,
            "colour": baselines.index(route.baseline),
            "line": study.models.index(route.model),
            "curve": [[float(row[key] or 0) for key in ("size", "mae", "mae_std", "rmse")] for row in rows],
            "percentiles": route.percentiles,
            "points": route.points[:most],
            "count": int(route.last["count"]),
        }

    most = _MOST_POINTS
    while True:
        places = {point.place for target in targets for route in target.routes for point in route.points[:most]}
        data = {
            "unit": study.unit,
            "goal": study.goal_error,
            "shares": _PERCENTILES,
            "targets": [[series(route, most) for route in target.routes] for target in targets],
            "molecules": {place: shown(place) for place in sorted(places)},
        }
        if most == 1 or (size := page_bytes(data)) <= _MOST_BYTES:
            return data
        most = max(1, int(0.9 * most * _MOST_BYTES / size))


def _standing(route: Route) -> tuple[bool, bool, float]:
    """A route that `routes.csv` lacks predicts too few molecules for its error to be compared."""
    return not route.need or route.need["best"] != "True", not route.need, float(route.last["mae"])


def _shown(levels: Levels, place: int) -> tuple[str, str, list[Any]]:
    molecule = levels.molecules[place]
    return molecule.id[:_LONGEST_ID] + "…" * (len(molecule.id) > _LONGEST_ID), molecule.formula, drawing(molecule)


def _add_points(levels: Levels, routes: dict[tuple[str, ...], Route], predictions: Path) -> None:
    """Fill in each route, holding the predictions of one at a time."""
    ids = levels.inputs["ids"]
    place_of, drawn = {name: place for place, name in enumerate(ids)}, lots(ids, levels.study.validation.seed, "plot")
    lines = table_lines(predictions)
    name, reference, predicted = map(next(lines).index, ("id", "reference", "predicted"))
    for key, group in groupby(lines, lambda line: line[: len(CURVE)]):
        if route := routes.get(tuple(key)):
            rows = [
                (place_of[row[name]], float(row[reference]), float(row[predicted])) for row in group if row[predicted]
            ]
            places, references, values = np.array(rows).T
            places, errors = places.astype(int), values - references
            order = np.argsort(-np.abs(errors), kind="stable")
            order[_WORST:] = order[_WORST:][np.argsort(drawn[places[order[_WORST:]]])]
            route.points = [
                Point(int(places[i]), round(float(references[i]), 6), float(f"{errors[i]:.6g}"))
                for i in order[:_MOST_POINTS]
            ]
            route.percentiles = [float(f"{error:.4g}") for error in np.percentile(np.abs(errors), _PERCENTILES)]
