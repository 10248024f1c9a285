"""From a study to one trained model: choosing its target, baseline and model, and training on every label."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from deltaml.errors import Refusal
from deltaml.pipeline.inputs import inputs_key
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction.runs import releases
from deltaml.prediction.trained import Trained, train
from deltaml.prediction.versions import CORRECTIONS
from deltaml.storage.hdf import Record
from deltaml.storage.housekeeping import using
from deltaml.study.fields import nearest
from deltaml.study.loading import load_study
from deltaml.study.schema import Study

_PROBES = 5


def changed(study: Study, **keys: Any) -> Study:
    """The study with other values for some keys."""
    return Study.model_validate(study.model_dump(mode="json", exclude_unset=True) | keys)


def chosen_study(path: Path, target: str | None = None, baseline: str | None = None, model: str | None = None) -> Study:
    """The study at `path` with one target, baseline and model, by default its last, and no other level."""
    study = load_study(path, {"explore": None}, to_run=not target)
    target = target or study.targets[-1]
    if target not in study.declared:
        raise Refusal(f"{path}: `{target}` is not under `levels`. {nearest(target, study.declared)}")
    comparable = [pair.label for pair in changed(study, targets=[target]).pairs] or ["none"]
    choice = {"targets": [target], "baselines": [baseline or comparable[-1]], "models": [model or study.models[-1]]}
    study = load_study(path, choice | {"explore": None})
    needed = {name: level for name, level in study.levels.items() if name in (target, *study.baselines[0])}
    return changed(study, levels=needed, sizes=[])


@contextmanager
def enrolled(study: Study, owner: Path, command: str, inputs: Record | None = None) -> Iterator[Pipeline]:
    """The study's pipeline for a `command`. Pruning the cache spares the files that the block uses.

    The `owner` is the study's file, or for `inputs` that come from no file, the working folder.
    """
    source = inputs or inputs_key(study)
    with using(study.cache, owner, command) as used:
        pipeline = Pipeline(study, source)
        try:
            yield pipeline
        finally:
            used |= pipeline.cache.used


def train_all(pipeline: Pipeline) -> Trained:
    """Train the first pair and model of the pipeline's study, and note the calculators and the validated error."""
    study = pipeline.study
    trained = train(pipeline, study.pairs[0], study.models[0])
    trained.notes["calculators"] = releases(study, study.pairs[0])
    trained.notes["validated"] = errors(trained.misses) | {"grouping": pipeline.splits["grouping"]}
    trained.notes["probes"] = _probes(pipeline, trained)
    return trained


def _probes(pipeline: Pipeline, trained: Trained) -> dict[str, Any]:
    """A few of the smaller training molecules, with the energies of their feature runs, to test other versions on."""
    by_size = np.argsort([len(molecule.numbers) for molecule in trained.molecules], kind="stable")
    places = np.unique(by_size[np.linspace(0, len(by_size) // 2, _PROBES).astype(int)]).tolist()
    indices = [pipeline.levels.molecules.index(trained.molecules[place]) for place in places]
    runs = pipeline.electronic(trained.study.features)
    energies = {program: [float(found[index]["value"]) for index in indices] for program, found in runs.items()}
    return {"places": places, "energies": energies, "corrections": list(CORRECTIONS)}


def errors(misses: np.ndarray) -> dict[str, Any]:
    """The summary of held-out errors that a model's file holds, in kcal/mol."""
    return {"mae": float(np.abs(misses).mean()), "rmse": float(np.sqrt(np.mean(misses**2))), "count": len(misses)}
