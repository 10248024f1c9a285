"""Screening: train on some molecules, predict all the others, and list them from the lowest value up."""

from dataclasses import replace

import numpy as np
import pandas as pd

from deltaml.errors import Refusal
from deltaml.fits.contrasts import centred
from deltaml.fits.observations import Observations
from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.labels import split_rows
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction.calibration import conformal_quantile
from deltaml.prediction.case import OK
from deltaml.prediction.trained import Assessed, Trained
from deltaml.prediction.training import train
from deltaml.study.recipe import Recipe
from deltaml.tables.files import Tables
from deltaml.units import ENERGY

_BATCH = 1000
_CONFIDENCE = 0.9
_TOPS = (10, 100)
_ALONE = "no other conformer of its group is screened"


def screening_tables(pipeline: Pipeline, recipe: Recipe, size: int | None) -> Tables:
    """With a model that is trained on the first `size` labelled molecules, or on all."""
    dataset = pipeline.dataset
    if size and size > len(dataset.used):
        raise Refusal(f"screen.train: {size} labels are asked for, but only {len(dataset.used)} can be used")
    candidates = np.setdiff1d(dataset.kept, dataset.used[pipeline.splits.ranking[:size]])
    trained = train(
        pipeline, recipe, size=size, test=pipeline.labels(recipe).take(np.intersect1d(candidates, dataset.used))
    )
    refused = _refused_rows(trained, dataset, candidates.tolist())
    screened = pipeline.labels(recipe).take(np.setdiff1d(candidates, list(refused)).astype(int))
    if recipe.kind == "relative" and len(screened):
        groups = split_rows(dataset, screened.rows, pipeline.validation.splitting).groups
        compared = centred(screened.in_groups(groups))
        refused |= dict.fromkeys(np.setdiff1d(screened.rows, compared.rows).tolist(), _ALONE)
        screened = compared

    assessed = _assessed(trained, pipeline, screened)
    half_widths = conformal_quantile(trained.calibration.scores, _CONFIDENCE) * assessed.deviations
    unit = ENERGY[recipe.unit]
    predictions = pd.DataFrame(
        {
            "id": [dataset.row_ids[row] for row in screened.rows],
            "predicted": assessed.values / unit,
            "lower": (assessed.values - half_widths) / unit,
            "upper": (assessed.values + half_widths) / unit,
            "reference": screened.values / unit,
            "in_domain": pd.array(assessed.in_domain, "boolean"),
            "status": OK,
        }
    ).sort_values("predicted", kind="stable", ignore_index=True)
    predictions.insert(0, "rank", pd.array(predictions.index + 1, "Int64"))
    refusals = pd.DataFrame({"id": [dataset.row_ids[row] for row in refused], "status": list(refused.values())})
    return {
        "screening": pd.concat([predictions, refusals], ignore_index=True) if refused else predictions,
        "screening_recall": _recall(screened, assessed.values, half_widths),
    }


def _assessed(trained: Trained, pipeline: Pipeline, screened: Observations) -> Assessed:
    described = pipeline.described(trained.recipe.description)
    assessed = Assessed(np.zeros(len(screened)), np.zeros(len(screened)), np.zeros(len(screened), bool))
    for start in range(0, len(screened), _BATCH):
        batch = slice(start, start + _BATCH)
        queries = screened.take(batch)
        sites = queries.sites
        structures, electronic = described.structures_and_features(sites.places)
        encoded = trained.encode(structures, sites.baselines, electronic, described.descriptors(sites.places))
        found = trained.assess(encoded, None if queries.operator is None else replace(queries, sites=encoded.sites))
        for whole, part in zip(assessed, found, strict=True):
            whole[batch] = part
    return assessed


def _refused_rows(trained: Trained, dataset: Dataset, rows: list[int]) -> dict[int, str]:
    """The rows that can get no number, in order, each with the cause."""
    baselines = dataset.baselines(trained.recipe)
    sums = dataset.inputs.sums
    if not sums:
        return _refused(trained, dataset, rows, baselines)
    by_molecule = _refused(trained, dataset, sorted({place for row in rows for place in sums.members(row)}), baselines)
    whole_baselines = {name: dataset.row_values(name) for name in trained.recipe.baselines}
    causes = {}
    for row in rows:
        faults = [
            f"`{dataset.inputs.ids[place]}`: {by_molecule[place]}"
            for place in sums.members(row)
            if place in by_molecule
        ]
        faults += [
            f"no value for the baseline `{name}`" for name, values in whole_baselines.items() if np.isnan(values[row])
        ]
        if faults:
            causes[row] = faults[0]
    return causes


def _refused(trained: Trained, dataset: Dataset, places: list[int], baselines: np.ndarray) -> dict[int, str]:
    """The molecules among `places` that can get no number, in order, each with the cause."""
    lacks_baseline = np.isnan(baselines).any(axis=1)
    causes = {}
    for place in places:
        if objection := trained.objection(dataset.molecules[place]):
            causes[place] = objection
        elif lacks_baseline[place]:
            causes[place] = "no value for a baseline"
    causes |= _unsound_baselines(trained, dataset, [place for place in places if place not in causes], baselines)
    return dict(sorted(causes.items()))


def _unsound_baselines(trained: Trained, dataset: Dataset, places: list[int], baselines: np.ndarray) -> dict[int, str]:
    """The molecules among `places` whose supplied baselines are unlike the training set's, each with the cause."""
    causes: dict[int, str] = {}
    for column, (name, level) in enumerate(trained.recipe.baseline_levels.items()):
        if level.compute or name not in trained.vetters:
            continue
        as_read = dataset.inputs.given[name] / ENERGY[level.unit]
        for start in range(0, len(places), _BATCH):
            batch = places[start : start + _BATCH]
            molecules = [dataset.molecules[place] for place in batch]
            verdict = trained.vetters[name].judge(molecules, baselines[batch, column], as_read[batch], level.unit)
            for place, objection in zip(batch, verdict.objections, strict=True):
                if objection:
                    causes[place] = f"the baseline `{name}` {objection}"
    return causes


def _recall(screened: Observations, predicted: np.ndarray, half_widths: np.ndarray) -> pd.DataFrame:
    """Of the labelled ones among the screened molecules: how many of the true lowest k are among the k listed first."""
    labelled = np.isfinite(screened.values)
    reference = screened.values[labelled]
    covered = np.abs(predicted[labelled] - reference) <= half_widths[labelled]
    has_baseline = screened.sites.baselines.shape[1] > 0

    def found(top: int, guesses: np.ndarray) -> int:
        return int(np.isin(np.argsort(guesses[labelled])[:top], np.argsort(reference)[:top]).sum())

    tops = [top for top in _TOPS if top < len(reference)]
    return pd.DataFrame(
        {
            "top": tops,
            "found": [found(top, predicted) for top in tops],
            "found_by_baseline": [found(top, screened.first_baseline) if has_baseline else None for top in tops],
            "covered": [int(covered[np.argsort(reference)[:top]].sum()) for top in tops],
            "count": len(reference),
        }
    )
