"""The error of predictions from SMILES, which is not that of given structures: the conformer is ours."""

from typing import Any

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules.molecule import Molecule
from deltaml.prediction.case import OK, Case
from deltaml.prediction.predictor import Predictor
from deltaml.prediction.smiles import Smiles, build, perceive, rdkit
from deltaml.prediction.trained import Trained
from deltaml.prediction.training import MOST_EXACT_VARIANCES, error_summary
from deltaml.runtime.progress import progress
from deltaml.study.recipe import Recipe

_MOST_MEASURED = 200


def check_route(recipe: Recipe) -> None:
    """Refuse SMILES without RDKit, or with a baseline that belongs to a structure that we do not have."""
    if recipe.differences:
        raise Refusal(f"a model of {recipe.kind} energies needs structures, not SMILES")
    if recipe.differentiable:
        raise Refusal(f"the model `{recipe.model}` gives the energy at a structure, so it takes no SMILES")
    for name, level in recipe.baseline_levels.items():
        if not level.compute:
            raise Refusal(f"the baseline `{name}` is not computed here, so this model needs structures, not SMILES")
    rdkit()


def measure_route(trained: Trained) -> dict[str, Any]:
    """Rebuild training molecules from their SMILES, and predict each as if its group had been left out.

    Gives the errors in kcal/mol, the number `tried`, and the `scores` that set this route's intervals.
    """
    if not trained.posterior.is_exact:
        raise Refusal(
            f"the error from SMILES is measured only for exact models of up to {MOST_EXACT_VARIANCES:,} labels"
        )
    originals = trained.molecules[:_MOST_MEASURED]  # in order of rank
    built = [
        build(Smiles(original.id, perceive(original), ""), trained.objection)
        for original in progress(originals, "SMILES route")
    ]
    with Predictor(trained, built=True) as predictor:
        cases = predictor.prepared(built)
        rebuilt = [place for place, case in enumerate(cases) if _is_rebuilt(case, originals[place])]
        if not rebuilt:
            raise Refusal("no training molecule could be rebuilt from its SMILES, so that route has no measured error")
        encoded = predictor.encode([cases[place] for place in rebuilt])
    prediction = trained.predict_left_out(encoded, np.array(rebuilt))
    residuals = trained.posterior.training.values[rebuilt] - prediction.means
    scores = np.abs(residuals) / np.sqrt(prediction.variances)
    return error_summary(residuals) | {"tried": len(originals), "scores": scores.tolist()}


def _is_rebuilt(case: Case, original: Molecule) -> bool:
    """Perception can lose a spin state or add hydrogens, and the label is then not this molecule's."""
    built = case.molecule
    return case.status == OK and built.formula == original.formula and built.multiplicity == original.multiplicity
