"""Each question of `explore`, answered as tables. Each imports its own methods, so that its job starts quickly."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from deltaml.errors import Refusal
from deltaml.explore.explorer import Explorer
from deltaml.explore.search import search_tables
from deltaml.pipeline.labels import split_rows
from deltaml.tables.files import CURVE, Tables, read_table

_CLUSTERS = 10
_FEWEST_JUDGED = 10
_FEWEST_VALUES = 3  # of a level
_NAMES_SHOWN = 10


def answer(explorer: Explorer, question: str, tables_folder: Path | None = None) -> Tables:
    """A question's tables. `clusters` needs the study's own. One that these molecules cannot answer gets a note."""
    questions: dict[str, Callable[[Explorer], Tables]] = {
        "vectors": _vectors,
        "maps": _maps,
        "clusters": lambda explorer: _clusters(explorer, read_table(Path(str(tables_folder), "predictions.csv"))),
        "classes": _classes,
        "suspects": _suspects,
        "levels": _levels,
        "search": search_tables,
    }
    explorer.notes = []
    try:
        tables = questions[question](explorer)
    except Refusal as refusal:
        tables = {}
        explorer.notes.append(f"No answer: {refusal}")
    if explorer.notes:
        tables[f"{question}_notes"] = pd.DataFrame({"note": explorer.notes})
    return tables


def _vectors(explorer: Explorer) -> Tables:
    if not explorer.points.any():
        explorer.notes.append("All molecules have the same descriptors, so they share one place and one cluster")
    return {}


def _maps(explorer: Explorer) -> Tables:
    from deltaml.explore.maps import draw_map

    section = explorer.section
    maps = {name: explorer.cached(draw_map, explorer.points, name, section.neighbours) for name in section.maps}
    pieces = max(found["pieces"] for found in maps.values())
    if pieces > 1:
        explorer.notes.append(
            f"The neighbour graph has {pieces} separate pieces, which were linked at their closest molecules. "
            "Distances between pieces mean little. A larger `explore.neighbours` gives fewer"
        )
    coordinates = {name: found["coordinates"] for name, found in maps.items()}
    return {"maps": _coordinates_table(explorer.ids(explorer.kept), coordinates)}


def _clusters(explorer: Explorer, predictions: pd.DataFrame) -> Tables:
    from deltaml.explore.clusters import find_clusters

    section = explorer.section
    points = explorer.points
    wanted = section.clusters or _CLUSTERS
    labels = explorer.cached(find_clusters, points, section.clustering, wanted, section.neighbours, explorer.seed)[
        "labels"
    ]
    if section.clusters and labels.max() + 1 < section.clusters:
        explorer.notes.append(f"The molecules are too alike for {section.clusters} clusters")
    ids = explorer.ids(explorer.kept)
    clusters = pd.DataFrame({"id": ids, "cluster": labels + 1, "error": _last_errors(predictions, ids)})
    summary = []
    for cluster, members in clusters.groupby("cluster"):
        own_points = points[members.index]
        nearest_to_mean = np.sum((own_points - own_points.mean(axis=0)) ** 2, axis=1).argmin()
        typical = explorer.dataset.molecules[explorer.kept[members.index[nearest_to_mean]]]
        summary.append(
            {
                "cluster": cluster,
                "molecules": len(members),
                "typical": typical.id,
                "formula": typical.formula,
                "mae": members["error"].abs().mean(),
                "bias": members["error"].mean(),
                "count": members["error"].count(),
            }
        )
    return {"clusters": clusters, "cluster_errors": pd.DataFrame(summary)}


def _last_errors(predictions: pd.DataFrame, ids: list[str]) -> np.ndarray:
    """Each molecule's test error at the last point of the last learning curve, or NaN."""
    if predictions.empty:
        return np.full(len(ids), np.nan)
    last = predictions[(predictions[CURVE] == predictions[CURVE].iloc[-1]).all(axis=1)].set_index("id")
    return (last["predicted"] - last["reference"]).reindex(ids).to_numpy()


def _classes(explorer: Explorer) -> Tables:
    from deltaml.explore.classes import CLASSIFIERS, PROJECTIONS, cross_validate

    cells = explorer.dataset.inputs.classes or []
    kept_cells = [cells[place] for place in explorer.kept]
    sizes = Counter(filter(None, kept_cells))
    if alone := [name for name, size in sizes.items() if size == 1]:
        explorer.notes.append(f"A class of one cannot be both learned and tested, and is left out: {_listed(alone)}")
    chosen = np.flatnonzero([sizes[cell] > 1 for cell in kept_cells])
    places = explorer.kept[chosen]
    names, classes = np.unique([cells[place] for place in places], return_inverse=True)
    if len(names) < 2:
        raise Refusal("fewer than two classes have two molecules that were not dropped")
    splits = split_rows(explorer.dataset, places, explorer.study.validation.splitting)
    if not splits.fold_count:
        raise Refusal(f"the {len(places)} molecules with a class cannot fill the folds. Change `validation`")

    found = explorer.cached(cross_validate, explorer.points[chosen], classes, splits.folds, explorer.section.neighbours)
    tested = splits.folds >= 0
    truth = classes[tested]
    ids = explorer.ids(places[tested])
    guesses = {method: found[method][tested] for method in (*PROJECTIONS, *CLASSIFIERS)}
    by_molecule = {"id": ids, "fold": splits.folds[tested], "class": names[truth]}
    by_molecule |= {method: names[guess] for method, guess in guesses.items()}
    guesses["largest class"] = np.bincount(truth).argmax()
    return {
        "classes": pd.DataFrame(by_molecule),
        "class_accuracy": pd.DataFrame([_accuracy(method, guess == truth, truth) for method, guess in guesses.items()]),
        "class_maps": _coordinates_table(ids, {method: found[f"{method}_map"][tested] for method in PROJECTIONS}),
    }


def _accuracy(method: str, right: np.ndarray, truth: np.ndarray) -> dict[str, object]:
    balanced = np.mean([right[truth == label].mean() for label in np.unique(truth)])
    return {"method": method, "accuracy": right.mean(), "balanced": balanced, "count": len(truth)}


def _suspects(explorer: Explorer) -> Tables:
    from deltaml.explore.suspects import judge_labels

    ranked = explorer.dataset.used[explorer.pipeline.splits.ranking]
    if len(ranked) < _FEWEST_JUDGED:
        raise Refusal(f"at least {_FEWEST_JUDGED} labels are needed to judge one by the others")
    task = explorer.task.take(np.searchsorted(explorer.kept, ranked))
    found = explorer.learned(lambda: judge_labels(explorer.fitter, task), ranked)
    labels = pd.DataFrame(
        {
            "id": explorer.ids(ranked),
            "reference": task.training.values / explorer.unit,
            "predicted": (task.training.values - found["residuals"]) / explorer.unit,
            "residual": found["residuals"] / explorer.unit,
            "score": found["scores"],
        }
    )
    if unjudged := labels["id"][labels["score"].isna()].tolist():
        explorer.notes.append(
            f"Not judged, as the others do not determine their elements' offsets: {_listed(unjudged)}"
        )
    suspects = labels.dropna(subset="score").sort_values("score", ascending=False, kind="stable", ignore_index=True)
    suspects.insert(0, "rank", suspects.index + 1)
    return {"suspects": suspects}


def _levels(explorer: Explorer) -> Tables:
    from deltaml.explore.completion import complete

    dataset = explorer.dataset
    levels = {name: dataset.level(name) for name in explorer.section.compared(explorer.study)}
    if bare := [name for name, level in levels.items() if level.mask.sum() < _FEWEST_VALUES]:
        explorer.notes.append(f"Left out, with fewer than three values: {', '.join(bare)}")
    names = [name for name in levels if name not in bare]
    if len(names) < 2:
        raise Refusal("fewer than two levels have values")
    values = np.column_stack([levels[name].values for name in names]) / explorer.unit
    values[[fault.place for fault in dataset.inputs.faults if "is not a number" not in fault.note.cause]] = np.nan
    found = explorer.cached(complete, values, explorer.seed)
    errors = np.abs(found["errors"], dtype=float)  # (components, molecules, levels)
    judged = np.isfinite(errors[0])
    if not judged.any():
        raise Refusal("no molecule has two of the levels")

    counts = np.arange(len(errors))
    components = {
        "components": counts,
        "unexplained": found["unexplained"],
        "mae": errors[:, judged].mean(axis=1),
        "rmse": np.sqrt(np.mean(errors[:, judged] ** 2, axis=1)),
        "count": judged.sum(),
        "best": counts == found["best"],
    }
    missing = np.isnan(values)
    redundancy = {"level": names, "mae": pd.DataFrame(errors[found["best"]]).mean(), "missing": missing.sum(axis=0)}
    rows, columns = np.nonzero(missing & ~missing.all(axis=1, keepdims=True))
    filled = {"id": explorer.ids(rows), "level": np.array(names)[columns], "value": found["filled"][rows, columns]}
    return {
        "level_components": pd.DataFrame(components),
        "level_redundancy": pd.DataFrame(redundancy).sort_values("mae", kind="stable", ignore_index=True),
        "level_filled": pd.DataFrame(filled),
    }


def _listed(names: list[str]) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:_NAMES_SHOWN])
    return f"{shown}, …" if len(names) > _NAMES_SHOWN else shown


def _coordinates_table(ids: list[str], maps: dict[str, np.ndarray]) -> pd.DataFrame:
    columns = {f"{name}_{axis}": points[:, place] for name, points in maps.items() for place, axis in enumerate("xy")}
    return pd.DataFrame({"id": ids, **columns})
