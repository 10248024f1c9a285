"""Screening: train on some molecules, predict all the others, and list them from the lowest value up."""

import numpy as np

from deltaml.errors import Refusal
from deltaml.pipeline.dataset import Levels
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction.trained import Trained, stretch, train
from deltaml.tables.results import Table
from deltaml.units import ENERGY

_BATCH = 1000
_TOPS = (10, 100)


def screening_tables(pipeline: Pipeline, size: int | None) -> dict[str, Table]:
    """With the study's last target, baseline and model, trained on the first `size` labelled molecules, or on all."""
    levels, study = pipeline.levels, pipeline.study
    pair, unit = study.pairs[-1], ENERGY[study.unit]
    if size and size > len(levels.used):
        raise Refusal(f"screen.train: {size} labels are asked for, but only {len(levels.used)} molecules can be used")
    trained = train(pipeline, pair, study.models[-1], size)
    rows, reference = pipeline.rows(pair, np.arange(len(levels.molecules)))
    baselines, lacking = rows.baselines, np.isnan(rows.baselines).any(axis=1).tolist()
    known = {molecule.id for molecule in trained.molecules}
    rest = [i for i, molecule in enumerate(levels.molecules) if molecule.id not in known and i not in levels.drops]
    refused = {i: trained.objection(levels.molecules[i]) or "no value for a baseline" * lacking[i] for i in rest}
    for index, cause in _unsound_baselines(trained, levels, [i for i in rest if not refused[i]], baselines).items():
        refused[index] = cause
    places = np.array([index for index in rest if not refused[index]], dtype=int)
    values, deviations, in_domain = np.zeros((3, len(places)))
    for start in range(0, len(places), _BATCH):
        span = slice(start, start + _BATCH)
        some = rows.take(places[span])._replace(places=np.arange(len(places[span])))
        found = trained.assess_described(pipeline.descriptors(*study.explored, places[span]), some)
        values[span], deviations[span], in_domain[span] = found.values, found.deviations, found.in_domain
    reach = stretch(trained.scores, 0.9) * deviations
    numbers = (np.column_stack([values, values - reach, values + reach, reference[places]]) / unit).tolist()
    ids = levels.inputs["ids"]
    return {
        "screening": [
            ("rank", "id", "predicted", "lower", "upper", "reference", "in_domain", "status"),
            *(
                (rank, ids[places[row]], *numbers[row], bool(in_domain[row]), "ok")
                for rank, row in enumerate(np.argsort(values, kind="stable"), 1)
            ),
            *(("", ids[index], *[""] * 5, cause) for index, cause in refused.items() if cause),
        ],
        "screening_recall": _recall(reference[places], values, baselines[places], reach),
    }


def _unsound_baselines(trained: Trained, levels: Levels, places: list[int], baselines: np.ndarray) -> dict[int, str]:
    """The molecules among `places` whose supplied baselines are unlike the training set's, each with the cause."""
    causes: dict[int, str] = {}
    for column, (name, level) in enumerate(trained.study.pairs[0].members.items()):
        if level.compute:
            continue
        read = levels.inputs["values"][levels.inputs["levels"].index(name)] / ENERGY[level.unit]
        for start in range(0, len(places), _BATCH):
            some = places[start : start + _BATCH]
            molecules = [levels.molecules[place] for place in some]
            verdict = trained.vetters[name].judge(molecules, baselines[some, column], read[some], level.unit)
            causes |= {
                place: f"the baseline `{name}` {cause}"
                for place, cause in zip(some, verdict.objections, strict=True)
                if cause
            }
    return causes


def _recall(reference: np.ndarray, values: np.ndarray, baselines: np.ndarray, reach: np.ndarray) -> Table:
    """Of the labelled ones among the screened molecules: how many of the true lowest k are among the k listed first."""
    known = np.isfinite(reference)
    guesses = [values[known], *baselines[known].T[:1]]
    table: Table = [("top", "found", "found_by_baseline", "covered", "count")]
    for top in _TOPS:
        if top < known.sum():
            truth = np.argsort(reference[known])[:top]
            found = [int(np.isin(np.argsort(guess)[:top], truth).sum()) for guess in guesses]
            covered = int(np.sum(np.abs(values - reference)[known][truth] <= reach[known][truth]))
            table.append((top, *[*found, ""][:2], covered, int(known.sum())))
    return table
