"""The keys of a model's file. They are named here and nowhere else, so renaming a field changes no file.

Any change to them, or to what they mean, needs a new version in `upgrades.py`.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from deltaml.fits.cholesky import InverseCholesky
from deltaml.fits.novelty import Novelty
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.posterior import Posterior
from deltaml.fits.slopes import Slopes, Switch
from deltaml.fits.task import Task
from deltaml.kernels.blocks import ComputedBlocks
from deltaml.kernels.expansion import Expansion
from deltaml.molecules.packing import Packed
from deltaml.prediction.calibration import Calibration
from deltaml.prediction.surface import Surface
from deltaml.prediction.trained import Trained
from deltaml.storage.hdf import Record
from deltaml.study.recipe import Recipe

_PRIOR = {
    "shift": "shift",
    "offsets": "offsets",
    "known": "projector",
    "noise": "noise",
    "noise_ratios": "noise_ratios",
}
_ADDITIVE_PRIOR = _PRIOR | {
    "weights": "weights",
    "terms": "term_scales",
    "intensive": "intensive",
    "exact_zeros": "exact_zeros",
}

# For each model and group of keys: the field that each key holds. Another package's model is stored by its fields.
_FIELDS: dict[str, dict[str, dict[str, str]]] = {
    "paper": {
        "basis": {"tie_distance": "tie_distance"},
        "descriptors": {"vectors": "vectors"},
        "prior": _PRIOR | {"sigma": "sigma"},
    },
    "local": {
        "basis": {
            "elements": "elements",
            "centres": "centres",
            "scales": "scales",
            "axes": "axes",
            "linear_axes": "linear_axes",
            "fchl": "fchl",
            "families": "families",
            "features": "feature_names",
        },
        "descriptors": {"offsets": "offsets", "numbers": "numbers", "vectors": "vectors", "sums": "linear_sums"},
        "prior": _ADDITIVE_PRIOR,
    },
    "surface": {
        "basis": {"elements": "elements", "centres": "centres", "axes": "axes", "spectrum": "spectrum"},
        "descriptors": {
            "offsets": "offsets",
            "numbers": "numbers",
            "indices": "indices",
            "positions": "positions",
            "vectors": "vectors",
        },
        "prior": _ADDITIVE_PRIOR,
    },
}
_SITES = {
    "places": "places",
    "baselines": "baselines",
    "counts": "counts",
    "states": "states",
    "exactly_zero": "exactly_zero",
}
_CALIBRATION = {
    "misses": "residuals",
    "deviations": "deviations",
    "rarities": "rarities",
    "familiar": "familiar_limit",
    "usable": "usable_limit",
    "isomers": "isomer_factor",
}
_SLOPES = {
    "origins": "origins",
    "noise": "noise",
    "weights": "weights",
    "root": "inverse_cholesky",
    "left_out": "left_out",
}
_SURFACE = {
    "offsets": "offsets",
    "coefficients": "coefficients",
    "novelty_limit": "novelty_limit",
    "fewest_bonds": "fewest_bonds",
    "force_variance_factor": "force_variance_factor",
}
_EXPANSION = {"numbers": "numbers", "weights": "weights", "points": "points"}
_NOVELTY = {"numbers": "numbers", "vectors": "vectors", "roots": "inverse_choleskys"}
_SWITCH = {
    "usual": "usual",
    "half_on": "half_on",
    "trust": "trust",
    "sharpness": "sharpness",
    "relative_error": "relative_error",
}


def to_record(trained: Trained) -> Record:
    """The model under its keys."""
    posterior = trained.posterior
    task = posterior.task
    model = trained.recipe.model
    record = {
        "study": _study_keys(trained.name, trained.recipe),
        "elements": trained.elements,
        "weights": posterior.weights,
        **_prefixed("calibration", _values(trained.calibration, _CALIBRATION)),
        "task.labels": task.training.values,
        "task.groups": task.training.groups,
        "task.noise_classes": task.training.noise_classes,
        "task.inner": task.inner_folds,
        "task.elementwise": task.elementwise,
        "task.intensive": task.intensive,
        **_prefixed("task.operator", _operator_keys(task.training)),
        **_prefixed("task.train", _values(task.training.sites, _SITES)),
        **_prefixed("molecules", Packed.of(trained.molecules).to_record()),
        **_prefixed("notes", trained.notes),
    }
    groups = {"basis": trained.representation, "descriptors": trained.descriptors, "prior": posterior.prior}
    for group, stored in groups.items():
        record |= _prefixed(group, _values(stored, _fields(model, group, type(stored))))
    if surface := trained.surface:
        record["task.components"] = task.training.sites.components
        record |= _prefixed("surface", _values(surface, _SURFACE))
        record |= _prefixed("frames", _values(surface.sites, _SITES))
        record |= _prefixed("expansion", _values(surface.expansion, _EXPANSION))
        record |= _prefixed("novelty", _values(surface.novelty, _NOVELTY))
    else:
        assert posterior.inverse_cholesky is not None
        record["root"] = posterior.inverse_cholesky.matrix
    if trained.slopes:
        record |= _prefixed("slopes", _values(trained.slopes, _SLOPES))
        record |= _prefixed("switch", _values(trained.slopes.switch, _SWITCH))
        record |= _prefixed("copies", _values(trained.copy_descriptors, _FIELDS[model]["descriptors"]))
    return record


def from_record(record: Record) -> Trained:
    """The model that `to_record` stored. A missing key raises KeyError."""
    recipe = _recipe(record["study"])
    model = recipe.load_model()

    def built[Stored](kind: type[Stored], group: str) -> Stored:
        return _built(kind, record, group, _fields(recipe.model, group, kind))

    representation = built(model.representation_type(), "basis")
    descriptors = built(representation.descriptors_type, "descriptors")
    sites = _built(Sites.of_values, record, "task.train", _SITES)
    if model.differentiable:
        sites = replace(sites, components=record["task.components"])
    training = Observations(
        sites,
        _operator(_unprefixed("task.operator", record), len(sites)),
        record["task.labels"],
        record["task.groups"],
        record["task.noise_classes"],
        np.arange(len(record["task.labels"])),
    )
    posterior = Posterior(
        built(model.prior_type(), "prior"),
        ComputedBlocks.of(representation, descriptors),
        Task(training, record["task.inner"], record["task.elementwise"], record["task.intensive"]),
        record["weights"],
        None if model.differentiable else InverseCholesky.stored(record["root"]),
    )
    trained = Trained(
        name=record["study"]["name"],
        recipe=recipe,
        molecules=Packed.from_record(_unprefixed("molecules", record)).molecules(),
        elements=record["elements"],
        representation=representation,
        descriptors=descriptors,
        posterior=posterior,
        calibration=_built(Calibration, record, "calibration", _CALIBRATION),
        notes=_unprefixed("notes", record),
    )
    if model.differentiable:
        trained.surface = _built(
            Surface,
            record,
            "surface",
            _SURFACE,
            sites=_built(Sites.of_values, record, "frames", _SITES),
            expansion=_built(Expansion, record, "expansion", _EXPANSION),
            novelty=_built(Novelty, record, "novelty", _NOVELTY),
        )
    if _unprefixed("slopes", record):
        trained.slopes = _built(Slopes, record, "slopes", _SLOPES, switch=_built(Switch, record, "switch", _SWITCH))
        trained.copy_descriptors = _built(type(descriptors), record, "copies", _FIELDS[recipe.model]["descriptors"])
    return trained


def _study_keys(name: str, recipe: Recipe) -> dict[str, Any]:
    """The recipe under the keys of a study file. A table is named without its folder."""
    settings = recipe.model_dump(mode="json", include={"geometry", "unit", "timeout"}, exclude_none=True)
    states = recipe.model_dump(mode="json", include={"charge", "multiplicity"}, exclude_none=True)
    levels = {key: level.model_dump(mode="json", exclude_unset=True) for key, level in recipe.levels.items()}
    for source in (*levels.values(), *states.values()):
        if isinstance(source, dict) and source.get("table"):
            source["table"] = Path(source["table"]).name
    return {
        "name": name,
        "molecules": states,
        "levels": levels,
        "targets": [recipe.target],
        "baselines": [list(recipe.baselines)],
        "models": [recipe.model],
        "features": list(recipe.description.features),
        **settings,
    }


def _recipe(study: Mapping[str, Any]) -> Recipe:
    return Recipe(
        levels=study["levels"],
        target=study["targets"][0],
        baselines=study["baselines"][0],
        model=study["models"][0],
        features=study["features"],
        geometry=study["geometry"],
        unit=study["unit"],
        timeout=study.get("timeout"),
        charge=study["molecules"].get("charge"),
        multiplicity=study["molecules"].get("multiplicity"),
    )


def _operator_keys(labels: Observations) -> Record:
    """Compressed sparse rows, or nothing for the identity."""
    if labels.operator is None:
        return {}
    return {"coefficients": labels.operator.data, "sites": labels.operator.indices, "offsets": labels.operator.indptr}


def _operator(keys: Record, site_count: int) -> Any:
    if not keys:
        return None
    from scipy.sparse import csr_array

    shape = (len(keys["offsets"]) - 1, site_count)
    return csr_array((keys["coefficients"], keys["sites"], keys["offsets"]), shape, copy=True)


def _fields(model: str, group: str, kind: Any) -> dict[str, str]:
    if model in _FIELDS:
        return _FIELDS[model][group]
    own = {field.name: field.name for field in fields(kind) if field.name not in _PRIOR.values()}
    return own | _PRIOR if group == "prior" else {field.name: field.name for field in fields(kind)}


def _values(stored: object, field_of: Mapping[str, str]) -> Record:
    values = {key: getattr(stored, field) for key, field in field_of.items()}
    return {key: value.item() if isinstance(value, np.generic) else value for key, value in values.items()}


def _built[Stored](
    kind: Callable[..., Stored], record: Record, group: str, field_of: Mapping[str, str], **others: Any
) -> Stored:
    return kind(**{field: record[f"{group}.{key}"] for key, field in field_of.items()}, **others)


def _prefixed(group: str, values: Mapping[str, Any]) -> Record:
    return {f"{group}.{key}": value for key, value in values.items()}


def _unprefixed(group: str, record: Record) -> Record:
    return {key.removeprefix(f"{group}."): value for key, value in record.items() if key.startswith(f"{group}.")}
