"""Each question of `explore`, answered as tables. Each imports its own methods, so that its job starts quickly."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from deltaml.errors import Refusal
from deltaml.explore.explorer import Explorer
from deltaml.explore.search import search_tables
from deltaml.fits.splits import split
from deltaml.pipeline.pipeline import Pipeline
from deltaml.tables.results import CURVE, Table, read_table

_CLUSTERS = 10
_FEWEST_JUDGED = 10


def answer(pipeline: Pipeline, question: str, folders: Mapping[str, Path]) -> dict[str, Table]:
    """A question's tables, given the `folders` of earlier jobs. One that these molecules cannot answer gets a note."""
    explorer = Explorer(pipeline)
    questions = {
        "vectors": _vectors,
        "maps": _maps,
        "clusters": lambda explorer: _clusters(explorer, read_table(folders["tables"] / "predictions.csv")),
        "classes": _classes,
        "suspects": _suspects,
        "levels": _levels,
        "search": search_tables,
    }
    try:
        tables = questions[question](explorer)
    except Refusal as refusal:
        tables = {}
        explorer.notes.append(f"No answer: {refusal}")
    return tables | ({f"{question}_notes": [("note",), *zip(explorer.notes)]} if explorer.notes else {})


def _vectors(explorer: Explorer) -> dict[str, Table]:
    if not explorer.points.any():
        explorer.notes.append("All molecules have the same descriptors, so they share one place and one cluster")
    return {}


def _maps(explorer: Explorer) -> dict[str, Table]:
    from deltaml.explore.maps import draw_map

    section = explorer.section
    maps = {name: explorer.cached(draw_map, explorer.points, name, section.neighbours) for name in section.maps}
    if (pieces := max(found["pieces"] for found in maps.values())) > 1:
        explorer.notes.append(
            f"The neighbour graph has {pieces} separate pieces, which were linked at their closest molecules. "
            "Distances between pieces mean little. A larger `explore.neighbours` gives fewer"
        )
    return {"maps": _coordinates(explorer, explorer.kept, {name: each["coordinates"] for name, each in maps.items()})}


def _clusters(explorer: Explorer, predictions: list[dict[str, str]]) -> dict[str, Table]:
    from deltaml.explore.clusters import find_clusters

    section, points, kept = explorer.section, explorer.points, explorer.kept
    settings = section.clustering, section.clusters or _CLUSTERS, section.neighbours, explorer.seed
    labels = explorer.cached(find_clusters, points, *settings)["labels"]
    if section.clusters and labels.max() + 1 < section.clusters:
        explorer.notes.append(f"The molecules are too alike for {section.clusters} clusters")
    last = [row for row in predictions if all(row[key] == predictions[-1][key] for key in CURVE) and row["predicted"]]
    by_id = {row["id"]: float(row["predicted"]) - float(row["reference"]) for row in last}
    ids = [explorer.ids[place] for place in kept]
    errors = np.array([by_id.get(name, np.nan) for name in ids])
    summary: Table = [("cluster", "molecules", "typical", "formula", "mae", "bias", "count")]
    for label in range(labels.max() + 1):
        members = np.flatnonzero(labels == label)
        typical = kept[members[np.sum((points[members] - points[members].mean(axis=0)) ** 2, axis=1).argmin()]]
        tested = errors[members][np.isfinite(errors[members])]
        means = (np.abs(tested).mean(), tested.mean()) if len(tested) else (np.nan, np.nan)
        molecule = explorer.levels.molecules[typical]
        summary.append((label + 1, len(members), molecule.id, molecule.formula, *means, len(tested)))
    rows = zip(ids, (labels + 1).tolist(), errors.tolist(), strict=True)
    return {"clusters": [("id", "cluster", "error"), *rows], "cluster_errors": summary}


def _classes(explorer: Explorer) -> dict[str, Table]:
    from deltaml.explore.classes import CLASSIFIERS, PROJECTIONS, cross_validate

    levels, cells = explorer.levels, explorer.levels.inputs["classes"]
    sizes = Counter(cells[place] for place in explorer.kept if cells[place])
    if alone := [name for name, size in sizes.items() if size == 1]:
        explorer.notes.append(f"A class of one cannot be both learned and tested, and is left out: {_some(alone)}")
    chosen = np.flatnonzero([sizes[cells[place]] > 1 for place in explorer.kept])
    places = explorer.kept[chosen]
    names, labels = np.unique([cells[place] for place in places], return_inverse=True)
    if len(names) < 2:
        raise Refusal("fewer than two classes have two molecules that were not dropped")
    named = levels.inputs["groups"] and [levels.inputs["groups"][place] for place in places]
    splits = split([levels.molecules[place] for place in places], explorer.study.validation, named)
    if not splits["count"]:
        raise Refusal(f"the {len(places)} molecules with a class cannot fill the folds. Change `validation`")
    found = explorer.cached(
        cross_validate, explorer.points[chosen], labels, splits["folds"], explorer.section.neighbours
    )
    tested, methods = splits["folds"] >= 0, (*PROJECTIONS, *CLASSIFIERS)
    truth = labels[tested]
    guesses = {name: found[name][tested] for name in methods}
    accuracy: Table = [("method", "accuracy", "balanced", "count")]
    for name, guess in (guesses | {"largest class": np.bincount(truth).argmax()}).items():
        right = guess == truth
        balanced = np.mean([right[truth == label].mean() for label in np.unique(truth)])
        accuracy.append((name, right.mean(), balanced, len(truth)))
    columns = [names[each].tolist() for each in (truth, *guesses.values())]
    rows = zip([explorer.ids[place] for place in places[tested]], splits["folds"][tested], *columns, strict=True)
    return {
        "classes": [("id", "fold", "class", *methods), *rows],
        "class_accuracy": accuracy,
        "class_maps": _coordinates(explorer, places[tested], {n: found[f"{n}_map"][tested] for n in PROJECTIONS}),
    }


def _suspects(explorer: Explorer) -> dict[str, Table]:
    from deltaml.explore.suspects import judge_labels

    ranked = explorer.levels.used[explorer.pipeline.splits["ranking"]]
    task = explorer.task.take(np.searchsorted(explorer.kept, ranked))
    if len(ranked) < _FEWEST_JUDGED:
        raise Refusal(f"at least {_FEWEST_JUDGED} labels are needed to judge one by the others")
    memory = explorer.study.memory
    found = explorer.learned(lambda: judge_labels(explorer.model, explorer.blocks, task, memory), ranked, memory)
    values = np.column_stack([task.labels, task.labels - found["misses"], found["misses"]]) / explorer.unit
    unjudged = [explorer.ids[place] for place in ranked[np.isnan(found["scores"])]]
    if unjudged:
        explorer.notes.append(f"Not judged, as the others do not determine their elements' offsets: {_some(unjudged)}")
    order = np.argsort(-found["scores"], kind="stable")[: len(ranked) - len(unjudged)]
    rows = ((rank, explorer.ids[ranked[i]], *values[i], found["scores"][i]) for rank, i in enumerate(order, 1))
    return {"suspects": [("rank", "id", "reference", "predicted", "residual", "score"), *rows]}


def _levels(explorer: Explorer) -> dict[str, Table]:
    from deltaml.explore.completion import complete

    study, levels = explorer.study, explorer.levels
    columns = {name: levels.values(name, study.columns[name]) for name in explorer.section.compared(study)}
    if bare := [name for name, values in columns.items() if np.isfinite(values).sum() < 3]:
        explorer.notes.append(f"Left out, with fewer than three values: {', '.join(bare)}")
    names = [name for name in columns if name not in bare]
    if len(names) < 2:
        raise Refusal("fewer than two levels have values")
    table = np.column_stack([columns[name] for name in names]) / explorer.unit
    table[[index for index, _, _, cause in levels.inputs["faults"] if "is not a number" not in cause]] = np.nan
    found, missing = explorer.cached(complete, table, explorer.seed), np.isnan(table)
    errors, best = np.abs(found["errors"], dtype=float), found["best"]
    judged = np.isfinite(errors[0])
    if not judged.any():
        raise Refusal("no molecule has two of the levels")
    curve = [
        (count, found["unexplained"][count], e.mean(), np.sqrt(np.mean(e**2)), len(e), count == best)
        for count, e in enumerate(errors[:, judged])
    ]
    maes = np.nansum(errors[best], axis=0) / np.where(judged.any(axis=0), judged.sum(axis=0), np.nan)
    gaps = np.argwhere(missing & ~missing.all(axis=1, keepdims=True))
    return {
        "level_components": [("components", "unexplained", "mae", "rmse", "count", "best"), *curve],
        "level_redundancy": [
            ("level", "mae", "missing"),
            *((names[i], maes[i], missing[:, i].sum()) for i in np.argsort(maes, kind="stable")),
        ],
        "level_filled": [
            ("id", "level", "value"),
            *((explorer.ids[row], names[column], found["filled"][row, column]) for row, column in gaps),
        ],
    }


def _some(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:10]) + ", …" * (len(names) > 10)


def _coordinates(explorer: Explorer, places: np.ndarray, maps: dict[str, np.ndarray]) -> Table:
    rows = zip(places, np.hstack(list(maps.values())).tolist(), strict=True)
    return [("id", *(f"{name}_{axis}" for name in maps for axis in "xy")), *((explorer.ids[i], *r) for i, r in rows)]
