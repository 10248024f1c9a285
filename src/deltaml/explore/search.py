"""The search for the best candidate: replayed on the labelled molecules, and continued among the others."""

import numpy as np

from deltaml.errors import Refusal
from deltaml.explore.explorer import Explorer
from deltaml.fits.budget import budget
from deltaml.fits.exact import predict
from deltaml.fits.learning import learn
from deltaml.fits.task import fit_shift
from deltaml.jobs.questions import MOST_TRAINED
from deltaml.storage.hdf import Record
from deltaml.study.explore import Search
from deltaml.tables.results import Table

_TOPS = (1, 10)


def search_tables(explorer: Explorer) -> dict[str, Table]:
    """With the study's last target, baseline and model."""
    settings, task = explorer.section.search or Search(), explorer.task
    sign = 1 if settings.best == "lowest" else -1
    values, baselines = sign * task.labels, sign * task.train.baselines
    hints = baselines.mean(axis=1) if baselines.shape[1] else None
    labelled = np.searchsorted(explorer.kept, explorer.levels.used)
    found = explorer.learned(
        lambda: _search(explorer, labelled, hints, sign, settings.evaluations),
        *(explorer.points, labelled, settings.model_dump(), explorer.seed, explorer.study.memory),
    )
    order, scale, ids = found["order"], sign / explorer.unit, [explorer.ids[place] for place in explorer.kept]
    by_baseline = labelled[:0] if hints is None else labelled[np.argsort(hints[labelled], kind="stable")]
    costs: Table = [("top", "genetic", "baseline", "random", "library")]
    for top in (top for top in _TOPS if top < len(labelled)):
        good = labelled[values[labelled] <= np.sort(values[labelled])[top - 1]]
        needed = [np.flatnonzero(np.isin(each, good))[top - 1 : top] + 1 for each in (order, by_baseline)]
        chance = top * (len(labelled) + 1) / (len(good) + 1)
        costs.append((top, *(int(each[0]) if len(each) else "" for each in needed), chance, len(labelled)))
    steps = zip(order, scale * values[order], scale * np.minimum.accumulate(values[order]), strict=True)
    return {
        "search": [("evaluation", "id", "value", "best"), *((n, ids[i], *v) for n, (i, *v) in enumerate(steps, 1))],
        "search_costs": costs,
        "search_next": [
            ("id", "predicted"),
            *zip([ids[place] for place in found["next"]], scale * found["guesses"], strict=True),
        ],
    }


def _search(explorer: Explorer, labelled: np.ndarray, hints: np.ndarray | None, sign: int, evaluations: int) -> Record:
    from deltaml.explore.genetic import FOUNDERS, evolve, generation

    task, model, points = explorer.task, explorer.model, explorer.points
    if len(labelled) < FOUNDERS:
        raise Refusal(f"a search starts from {FOUNDERS} labels, and there are {len(labelled)}")

    def judge(known: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        part, allowed = task.take(known), budget(model, len(known), explorer.study.memory)
        prior, weights = learn(model, explorer.blocks, part, allowed, explorer.pipeline.cache.root)[:2]
        return sign * predict(prior, explorer.blocks, part.train, weights, task.train.take(candidates))

    values = sign * task.labels
    order = evolve(
        points[labelled],
        values[labelled],
        None if hints is None else hints[labelled],
        lambda known, candidates: judge(labelled[known], labelled[candidates]),
        evaluations,
        explorer.seed,
    )
    known = labelled[np.argsort(values[labelled], kind="stable")[:MOST_TRAINED]]
    shift = fit_shift(task.train.take(known), task.labels[known], task.elementwise)
    free = np.flatnonzero(np.isnan(values) & np.isfinite(shift.mean(task.train) + task.train.baselines.sum(axis=1)))
    proposed, guesses, rng = free, np.zeros(0), np.random.default_rng(explorer.seed)
    if len(free):
        proposed, guesses = generation(points, hints, known, values[known], free, judge, rng)
    return {"order": labelled[order], "next": proposed, "guesses": guesses}
