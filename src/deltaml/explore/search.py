"""The search for the best candidate: replayed on the labelled molecules, and continued among the others."""

import numpy as np
import pandas as pd

from deltaml.errors import Refusal
from deltaml.explore.explorer import Explorer
from deltaml.explore.limits import MOST_TRAINED
from deltaml.fits.task import fit_shift
from deltaml.storage.hdf import Record
from deltaml.study.explore import Search
from deltaml.tables.files import Tables

_TOPS = (1, 10)


class _Library:
    """The kept molecules, with values and baselines whose sign makes the lowest the best."""

    def __init__(self, explorer: Explorer, settings: Search) -> None:
        labels = explorer.task.training
        self.sign = 1 if settings.best == "lowest" else -1
        self.values = self.sign * labels.values
        self.labelled = np.searchsorted(explorer.kept, explorer.dataset.used)
        baselines = labels.sites.baselines
        self.hints = self.sign * baselines.mean(axis=1) if baselines.shape[1] else None


def search_tables(explorer: Explorer) -> Tables:
    """With the study's last recipe."""
    settings = explorer.section.search or Search()
    library = _Library(explorer, settings)
    found = explorer.learned(
        lambda: _search(explorer, library, settings.evaluations),
        *(explorer.points, library.labelled, settings.model_dump(), explorer.seed),
    )
    order = found["order"]
    to_study_unit = library.sign / explorer.unit
    steps = {
        "evaluation": np.arange(1, len(order) + 1),
        "id": explorer.ids(explorer.kept[order]),
        "value": to_study_unit * library.values[order],
        "best": to_study_unit * np.minimum.accumulate(library.values[order]),
    }
    proposed = {"id": explorer.ids(explorer.kept[found["next"]]), "predicted": to_study_unit * found["guesses"]}
    return {
        "search": pd.DataFrame(steps),
        "search_costs": _costs(library, order),
        "search_next": pd.DataFrame(proposed),
    }


def _costs(library: _Library, order: np.ndarray) -> pd.DataFrame:
    """The evaluations that find the best few: in the search's order, in the baselines', and at random."""
    labelled = library.labelled
    by_baseline = (
        labelled[:0] if library.hints is None else labelled[np.argsort(library.hints[labelled], kind="stable")]
    )
    rows = []
    for top in _TOPS:
        if top >= len(labelled):
            continue
        good = labelled[library.values[labelled] <= np.sort(library.values[labelled])[top - 1]]
        rows.append(
            {
                "top": top,
                "genetic": _evaluations_until(top, good, order),
                "baseline": _evaluations_until(top, good, by_baseline),
                "random": top * (len(labelled) + 1) / (len(good) + 1),
                "library": len(labelled),
            }
        )
    return pd.DataFrame(rows).astype({"genetic": "Int64", "baseline": "Int64"})


def _evaluations_until(count: int, good: np.ndarray, order: np.ndarray) -> int | None:
    hits = np.flatnonzero(np.isin(order, good))
    return int(hits[count - 1]) + 1 if len(hits) >= count else None


def _search(explorer: Explorer, library: _Library, evaluations: int) -> Record:
    from deltaml.explore.genetic import FOUNDERS, evolve, generation

    task = explorer.task
    labelled = library.labelled
    if len(labelled) < FOUNDERS:
        raise Refusal(f"a search starts from {FOUNDERS} labels, and there are {len(labelled)}")

    def judge(known: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        posterior = explorer.fitter.fit(task.take(known)).posterior
        return library.sign * posterior.mean(task.training.take(candidates).as_queries())

    order = evolve(
        explorer.points[labelled],
        library.values[labelled],
        None if library.hints is None else library.hints[labelled],
        lambda known, candidates: judge(labelled[known], labelled[candidates]),
        evaluations,
        explorer.seed,
    )
    known = labelled[np.argsort(library.values[labelled], kind="stable")[:MOST_TRAINED]]
    shifted = fit_shift(task.training.take(known), task.elementwise).mean(task.training)
    predictable = np.isfinite(shifted) & np.isfinite(task.training.sites.baselines).all(axis=1)
    free = np.flatnonzero(np.isnan(library.values) & predictable)
    if not len(free):
        return {"order": labelled[order], "next": free, "guesses": np.zeros(0)}
    rng = np.random.default_rng(explorer.seed)
    proposed, guesses = generation(explorer.points, library.hints, known, library.values[known], free, judge, rng)
    return {"order": labelled[order], "next": proposed, "guesses": guesses}
