"""The error of predictions from SMILES, which is not that of given structures: the conformer is ours."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from deltaml.cli.output import progress
from deltaml.errors import Refusal
from deltaml.prediction.predictor import OK, Predictor
from deltaml.prediction.smiles import build, perceive, rdkit
from deltaml.prediction.trained import Trained
from deltaml.prediction.training import errors
from deltaml.study.schema import Study

_MOST_MEASURED = 200


def check_route(study: Study) -> None:
    """Refuse SMILES without RDKit, or with a baseline that belongs to a structure that we do not have."""
    for name, level in study.pairs[0].members.items():
        if not level.compute:
            raise Refusal(f"the baseline `{name}` is not computed here, so this model needs structures, not SMILES")
    rdkit()


def measure_route(trained: Trained) -> dict[str, Any]:
    """Rebuild training molecules from their SMILES, and predict each as if its group had been left out.

    Gives the errors in kcal/mol, the number `tried`, and the `scores` that set this route's intervals.
    """
    sample = trained.molecules[:_MOST_MEASURED]  # in order of rank
    shown: Iterable = progress(sample, "SMILES route")
    built = [build(twin.id, perceive(twin), "", trained.objection) for twin in shown]
    with Predictor(trained, built=True) as predictor:
        cases = predictor.prepared(built)
        twins = np.array(
            [place for place, case in enumerate(cases) if _is_twin(case.status, built[place], sample[place])]
        )
        if not len(twins):
            raise Refusal("no training molecule could be rebuilt from its SMILES, so that route has no measured error")
        values, deviations = trained.without_own_group(predictor.assess([cases[twin] for twin in twins]), twins)
    misses = trained.task.labels[twins] - values
    return errors(misses) | {"tried": len(sample), "scores": (np.abs(misses) / deviations).tolist()}


def _is_twin(status: str, built: Any, original: Any) -> bool:
    """Perception can lose a spin state or add hydrogens, and the label is then not this molecule's."""
    return status == OK and all(getattr(built, key) == getattr(original, key) for key in ("formula", "multiplicity"))
