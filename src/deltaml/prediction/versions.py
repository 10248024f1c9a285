"""Whether the installed calculators give a model the values that it was trained on."""

from collections.abc import Sequence

import numpy as np

from deltaml.errors import Refusal
from deltaml.levels.calculation import Calculation
from deltaml.levels.calculators import Calculator
from deltaml.levels.calculators.builtin import CORRECTIONS, RESTARTED_RELAXATIONS
from deltaml.prediction.case import OK, Case
from deltaml.prediction.trained import Trained
from deltaml.study.recipe import Recipe

_MOST_DRIFT = 0.02  # kcal/mol


def releases(recipe: Recipe) -> dict[str, str]:
    """The version and revision of each installed program that a new molecule needs, by method."""
    calculators = [step.calculator for step in recipe.prediction_requirements().steps]
    return {calculator.method: _release(calculator) for calculator in calculators if calculator.installed}


def missing_corrections(trained: Trained) -> frozenset[str]:
    """The corrections to our calculators that came after the model's training."""
    return frozenset(CORRECTIONS) - set(trained.notes["probes"]["corrections"])


def reverted_for_predictions(trained: Trained) -> frozenset[str]:
    """A model has learned the offset of its free atoms and of its dispersion term, so it must go on with both.

    A stalled relaxation is no such offset.
    """
    return missing_corrections(trained) - {RESTARTED_RELAXATIONS}


def change(trained: Trained, needed: Sequence[Calculation]) -> str:
    """Which programs have another version than in training, in words, or nothing. A missing one is refused."""
    changes = {}
    for step in needed:
        then = trained.notes["calculators"].get(step.method)
        now = _release(step.calculator)
        if then == now:
            continue
        if absence := step.calculator.absence():
            raise Refusal(absence)
        changes[step.method] = f"{step.method} was {then} and is now {now}"
    return "; ".join(changes.values())


def verdict(trained: Trained, change: str, probed: Sequence[Case]) -> str:
    """Refuse a `change` that gives the model's probes other values than they had, or else give a warning's text."""
    probes = trained.notes["probes"]
    baselines = np.array([case.baselines for case in probed])
    drift = np.abs(baselines - trained.training_sites.baselines[probes["places"]]).max(initial=0)
    for prefix, stored in probes["energies"].items():
        energies = np.array([case.electronic[prefix].get("value", np.nan) for case in probed])
        drift = max(drift, np.abs(energies - stored).max())
    failure = next((case.status for case in probed if case.status != OK), "")
    if failure or drift > _MOST_DRIFT:
        effect = failure or f"values moved by up to {drift:.3g} kcal/mol"
        raise Refusal(f"{change}. On training molecules, {effect}. Install that version, or train again")
    return f"{change}, but {len(probed)} training molecules keep their values"


def _release(calculator: Calculator) -> str:
    return f"{calculator.release}, revision {calculator.revision}"
