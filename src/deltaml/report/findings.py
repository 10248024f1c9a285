"""What the report says of each target, from the tables: its routes, the best of them, and their worst molecules."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deltaml.molecules.molecule import Molecule
from deltaml.molecules.sampling import lots
from deltaml.pipeline.dataset import Dataset
from deltaml.report.drawing import Drawing, drawing
from deltaml.report.formats import page_bytes, rounded
from deltaml.study.schema import Study
from deltaml.tables.files import CURVE, rows_of
from deltaml.tables.routes import route_name

Row = dict[str, Any]

_ROUTE = ["target", "baseline", "model"]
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


class Card(NamedTuple):
    """What the page shows of a molecule."""

    id: str
    formula: str
    drawing: Drawing

    @classmethod
    def of(cls, molecule: Molecule) -> Card:
        name = molecule.id if len(molecule.id) <= _LONGEST_ID else f"{molecule.id[:_LONGEST_ID]}…"
        return cls(name, molecule.formula, drawing(molecule))


@dataclass
class Route:
    """A baseline and a model."""

    baseline: str
    model: str
    curve: dict[int, Row]  # its rows of the learning curves, by size
    need: Row | None  # its row of `routes.csv`, which it lacks if it predicts too few molecules
    points: list[Point]  # at the last size: the worst molecules, and then others in random order
    percentiles: list[float]  # of all absolute errors at the last size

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


def findings(
    dataset: Dataset, seed: int, curves: pd.DataFrame, needs: pd.DataFrame, predictions: pd.DataFrame
) -> list[Target]:
    """Each target for which a model predicted something."""
    need_of = {tuple(row[name] for name in _ROUTE): row for row in rows_of(needs)}
    place_of = {name: place for place, name in enumerate(dataset.row_ids)}
    random_keys = lots(dataset.row_ids, seed, "plot")
    by_point = predictions.groupby(CURVE, sort=False)
    routes: dict[str, list[Route]] = {}
    for (target, baseline, model), rows in curves[curves["mae"].notna()].groupby(_ROUTE, sort=False):
        last_size = rows["size"].max()
        if not last_size:
            continue
        tested = by_point.get_group((target, baseline, model, last_size)).dropna(subset="predicted")
        places = np.array([place_of[name] for name in tested["id"].tolist()])
        references = tested["reference"].to_numpy()
        errors = tested["predicted"].to_numpy() - references
        route = Route(
            baseline,
            model,
            curve={row["size"]: row for row in rows_of(rows)},
            need=need_of.get((target, baseline, model)),
            points=_points(places, references, errors, random_keys),
            percentiles=[rounded(error, 4) for error in np.percentile(np.abs(errors), _PERCENTILES)],
        )
        routes.setdefault(target, []).append(route)
    return [_target(dataset, name, own) for name, own in routes.items()]


def plot_data(study: Study, dataset: Dataset, targets: list[Target]) -> dict[str, Any]:
    """What the page's plots need, with as many of each route's points as fit in 2 MB."""
    routes = [route for target in targets for route in target.routes]
    baselines = list(dict.fromkeys(route.baseline for route in routes))
    card = cache(lambda place: Card.of(dataset.row_molecules[place]))

    def series(route: Route, most: int) -> dict[str, Any]:
        rows = [row for size, row in sorted(route.curve.items()) if size]
        return {
            "name": route.name,
            "colour": baselines.index(route.baseline),
            "line": study.models.index(route.model),
            "curve": [[float(row[key] or 0) for key in ("size", "mae", "mae_std", "rmse")] for row in rows],
            "percentiles": route.percentiles,
            "points": route.points[:most],
            "count": route.last["count"],
        }

    most = _MOST_POINTS
    while True:
        places = {point.place for route in routes for point in route.points[:most]}
        data = {
            "unit": study.unit,
            "goal": study.goal_error,
            "shares": _PERCENTILES,
            "targets": [[series(route, most) for route in target.routes] for target in targets],
            "molecules": {place: card(place) for place in sorted(places)},
        }
        size = page_bytes(data)
        if most == 1 or size <= _MOST_BYTES:
            return data
        most = max(1, int(0.9 * most * _MOST_BYTES / size))


def _points(places: np.ndarray, references: np.ndarray, errors: np.ndarray, random_keys: np.ndarray) -> list[Point]:
    by_error = np.argsort(-np.abs(errors), kind="stable")
    others = by_error[_WORST:]
    order = np.concatenate([by_error[:_WORST], others[np.argsort(random_keys[places[others]])]])
    return [Point(int(places[i]), round(float(references[i]), 6), rounded(errors[i], 6)) for i in order[:_MOST_POINTS]]


def _target(dataset: Dataset, name: str, routes: list[Route]) -> Target:
    comparable = [route for route in routes if route.need] or routes
    marked = [route for route in comparable if route.need and route.need["best"]]
    best = min(marked or comparable, key=lambda route: route.last["mae"])
    worst = [Card.of(dataset.row_molecules[point.place])._asdict() | point._asdict() for point in best.points[:_WORST]]
    return Target(name, routes, best, worst)
