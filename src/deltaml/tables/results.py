"""A study's tables, in its unit."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deltaml.fits.contrasts import centred
from deltaml.fits.task import fit_shift
from deltaml.pipeline.crossval import CrossValidation, Result
from deltaml.pipeline.dataset import UNLABELLED, USED, Dataset
from deltaml.pipeline.pipeline import Pipeline
from deltaml.tables.files import CURVE, Tables
from deltaml.tables.routes import routes_table
from deltaml.units import ENERGY

_FIT_COLUMNS = [*CURVE, "fold", "sigma", "lambda", "inner_mae", "on_bound", "solver", "tuned_on", "weights"]
_PREDICTION_COLUMNS = [*CURVE, "fold", "id", "reference", "predicted", "baseline_value"]
_CURVE_COLUMNS = [*CURVE, "mae", "mae_std", "rmse", "r2", "count", "mae_offsets", "mae_relative"]
_CURVE_COLUMNS += ["force_mae", "force_rmse"]
_OUTLIER_COLUMNS = ["id", "target", "baseline", "model", "size", "residual", "score", "discounted"]
_SHIFT_COLUMNS = ["baseline", "target", "shift", "shift_se", "mae_raw", "mae_shifted", "count"]


class _Point(NamedTuple):
    """One point of a learning curve."""

    target: str
    baseline: str
    model: str
    size: int


def all_tables(crossval: CrossValidation) -> Tables:
    """Every table of a study, by name."""
    study = crossval.study
    dataset = crossval.pipeline.dataset
    unit = ENERGY[study.unit]
    by_point: dict[_Point, list[Result]] = defaultdict(list)
    for fold in range(crossval.splits.fold_count):
        for result in crossval.results(fold):
            recipe = result.recipe
            by_point[_Point(recipe.target, recipe.baseline_label, recipe.model, result.size)].append(result)
    curves = [
        point._asdict() | _errors(results, unit) | _force_errors(results, unit) for point, results in by_point.items()
    ]
    learning_curves = pd.DataFrame(curves, columns=_CURVE_COLUMNS)
    return {
        **input_tables(dataset, study.unit),
        "dropped": pd.DataFrame([note._asdict() for note in dataset.notes], columns=["id", "place", "cause"]),
        "splits": _splits(crossval),
        "fits": _fits(by_point, unit),
        "predictions": _predictions(by_point, dataset.row_ids, unit),
        "outliers": _outliers(by_point, crossval.pipeline, unit),
        "learning_curves": learning_curves,
        "routes": routes_table(study, learning_curves, len(dataset) / len(dataset.row_ids)),
        "shifts": _shifts(crossval, unit),
    }


def input_tables(dataset: Dataset, unit: str) -> Tables:
    """The table `molecules`, and for a study of reactions then the table `reactions`. The last has the rows."""
    ids = {"id": dataset.row_ids, "formula": [molecule.formula for molecule in dataset.row_molecules]}
    levels = dataset.requirements.levels
    rows: dict[str, Any] = (
        ids | {"status": dataset.status} | {name: dataset.row_values(name) / ENERGY[unit] for name in levels}
    )
    if dataset.inputs.sums:  # a dropped row may lack some of its terms
        for name in (name for name, level in levels.items() if not level.is_given_by_row):
            rows[name][list(dataset.drops)] = np.nan
        for fault in dataset.inputs.row_faults:
            rows["formula"][fault.place] = ""
    if dataset.requirements.differences != "reaction":
        charges, multiplicities = dataset.inputs.packed.states[: len(dataset.row_ids)].T
        return {"molecules": pd.DataFrame(rows | {"charge": charges, "multiplicity": multiplicities})}
    return {"molecules": _species(dataset, unit), "reactions": pd.DataFrame(rows)}


def _species(dataset: Dataset, unit: str) -> pd.DataFrame:
    assert dataset.inputs.sums
    status = [UNLABELLED] * len(dataset)
    for row in dataset.used.tolist():
        for place in dataset.inputs.sums.members(row):
            status[place] = USED
    for place, note in dataset.molecule_drops.items():
        status[place] = note.cause
    levels = [name for name, level in dataset.requirements.levels.items() if not level.is_given_by_row]
    charges, multiplicities = dataset.inputs.packed.states.T
    return pd.DataFrame(
        {
            "id": dataset.inputs.ids,
            "formula": [molecule.formula for molecule in dataset.molecules],
            "status": status,
            **{name: dataset.level(name).values / ENERGY[unit] for name in levels},
            "charge": charges,
            "multiplicity": multiplicities,
        }
    )


def _splits(crossval: CrossValidation) -> pd.DataFrame:
    dataset = crossval.pipeline.dataset
    ids = np.array(dataset.row_ids, dtype=object)[dataset.used]
    parts = []
    for fold in range(crossval.splits.fold_count):
        members = crossval.members(fold)
        for role, places in (("train", members.training), ("test", members.test)):
            ranks = np.arange(len(places))
            groups = crossval.splits.groups[places]
            parts.append(pd.DataFrame({"fold": fold, "id": ids[places], "role": role, "rank": ranks, "group": groups}))
    return _stacked(parts, ["fold", "id", "role", "rank", "group"])


def _fits(by_point: dict[_Point, list[Result]], unit: float) -> pd.DataFrame:
    rows = [
        point._asdict() | {"fold": result.fold} | result.details
        for point, results in by_point.items()
        for result in results
        if result.details
    ]
    fits = pd.DataFrame(rows, columns=_FIT_COLUMNS)
    fits["inner_mae"] /= unit
    fits["weights"] = [" ".join(f"{weight:.13g}" for weight in weights) for weights in fits["weights"]]
    return fits


def _predictions(by_point: dict[_Point, list[Result]], ids: Sequence[str], unit: float) -> pd.DataFrame:
    id_array = np.array(ids, dtype=object)
    parts = [
        pd.DataFrame(
            {
                **point._asdict(),
                "fold": result.fold,
                "id": id_array[result.test.rows],
                "reference": result.test.values / unit,
                "predicted": result.predicted / unit,
                "baseline_value": result.test.first_baseline / unit,
            }
        )
        for point, results in by_point.items()
        for result in results
    ]
    return _stacked(parts, _PREDICTION_COLUMNS)


def _outliers(by_point: dict[_Point, list[Result]], pipeline: Pipeline, unit: float) -> pd.DataFrame:
    """For each route, every label that some fit found contradicted, as the largest such fit saw it. Worst first.

    Where the study has a robust model, a label that only the others find is their own error, and is not listed.
    """
    rows = [
        point._asdict()
        | {"id": name, "residual": residual / unit, "score": score}
        | {"discounted": result.recipe.load_model().robust}
        for point, results in by_point.items()
        for result in results
        for name, residual, score in zip(pipeline.label_ids(result.outliers.indices), *result.outliers[1:], strict=True)
    ]
    found = pd.DataFrame(rows, columns=_OUTLIER_COLUMNS).sort_values(["size", "score"], ascending=False, kind="stable")
    if any(results[0].recipe.load_model().robust for results in by_point.values()):
        found = found[found.groupby(["id", "target"])["discounted"].transform("any").astype(bool)]
    largest = found.drop_duplicates(["id", "target", "baseline", "model"])
    return largest.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _errors(folds: list[Result], unit: float) -> dict[str, Any]:
    """Pooled over the folds' test labels that got a prediction."""
    references = []
    predictions = []
    shifted = []
    groups = []
    for fold in folds:
        has_prediction = np.isfinite(fold.predicted)
        if has_prediction.any():
            references.append(fold.test.values[has_prediction] / unit)
            predictions.append(fold.predicted[has_prediction] / unit)
            groups.append(fold.test.groups[has_prediction])
            shifted.append(fold.shifted[has_prediction] / unit)
    if not references:
        return {"count": 0}
    fold_maes = [np.abs(found - wanted).mean() for found, wanted in zip(predictions, references, strict=True)]
    reference = np.concatenate(references)
    predicted = np.concatenate(predictions)
    errors = predicted - reference
    both_vary = np.ptp(reference) and np.ptp(predicted)
    return {
        "mae": np.abs(errors).mean(),
        "mae_std": _sample_deviation(fold_maes),
        "rmse": np.sqrt(np.mean(errors**2)),
        "r2": np.corrcoef(reference, predicted)[0, 1] ** 2 if both_vary else np.nan,
        "count": len(errors),
        "mae_offsets": np.abs(np.concatenate(shifted) - reference).mean(),
        "mae_relative": _mae_within_groups(errors, np.concatenate(groups)),
    }


def _force_errors(folds: list[Result], unit: float) -> dict[str, float]:
    """Over Cartesian components, for each ångström."""
    errors = np.concatenate([fold.force_errors for fold in folds]) / unit
    return {"force_mae": np.abs(errors).mean(), "force_rmse": np.sqrt(np.mean(errors**2))} if len(errors) else {}


def _mae_within_groups(errors: np.ndarray, groups: np.ndarray) -> float:
    """After each group's mean is taken from both sides, over the groups of several labels."""
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.bincount(group_of, errors) / sizes
    in_company = sizes[group_of] > 1
    return float(np.abs(errors - means[group_of])[in_company].mean()) if in_company.any() else np.nan


def _shifts(crossval: CrossValidation, unit: float) -> pd.DataFrame:
    """A row for each first baseline of a target. That of a list is left out if it is also a baseline by itself."""
    study = crossval.study
    pipeline = crossval.pipeline
    rows = []
    for recipe in study.recipes:
        repeated = len(recipe.baselines) > 1 and recipe.baselines[:1] in study.baselines
        if not recipe.baselines or repeated or recipe.model != study.models[0]:
            continue
        labels = pipeline.labels(recipe).take(pipeline.dataset.used)
        labels = labels.take(np.isfinite(labels.values))  # a frame may have forces alone
        if not len(labels):
            continue
        if recipe.kind == "relative":
            labels = centred(labels.in_groups(pipeline.splits.groups))
        delta = (labels.values - labels.first_baseline) / unit
        residuals = (
            labels.values - fit_shift(labels, recipe.elementwise or bool(recipe.differences)).mean(labels)
        ) / unit
        rows.append(
            {
                "baseline": recipe.baseline_label,
                "target": recipe.target,
                "shift": delta.mean(),
                "shift_se": _sample_deviation(delta) / np.sqrt(len(delta)),
                "mae_raw": np.abs(delta).mean(),
                "mae_shifted": np.abs(residuals).mean(),
                "count": len(delta),
            }
        )
    return pd.DataFrame(rows, columns=_SHIFT_COLUMNS)


def _stacked(parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)


def _sample_deviation(values: Sequence[float] | np.ndarray) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan
