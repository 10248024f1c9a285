"""Whether the installed calculators give a model the values that it was trained on."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from deltaml.errors import Refusal
from deltaml.levels.calculators import Calculation, dispersion_of
from deltaml.molecules.molecule import Molecule
from deltaml.prediction.runs import release
from deltaml.prediction.trained import Trained

CORRECTIONS = ("restarted_relaxations", "stable_atoms", "wb97x_d4")
"""Corrections to some results of a program, which leave its revision as it is. A model lists those that it has."""

_MOST_DRIFT = 0.02  # kcal/mol


class Probed(Protocol):
    """A training molecule that was computed again."""

    status: str
    baselines: np.ndarray
    electronic: dict[str, dict[str, np.ndarray]]


def as_trained(
    trained: Trained, needed: Sequence[Calculation], *, probing: bool = False
) -> dict[Calculation, dict[str, object]]:
    """The options with which each calculation gives what it gave in training.

    A model has learnt the offset of its free atoms and of its dispersion term, so it must go on with both. Stalling
    is no such offset, and is repeated only when `probing`.
    """
    missing = set(CORRECTIONS) - set(trained.notes.get("probes", {}).get("corrections", ()))
    overrides: dict[Calculation, dict[str, object]] = {step: {} for step in needed}
    for step, options in overrides.items():
        if "restarted_relaxations" in missing and probing and step.program.name == "mopac" and step.task == "relax":
            options["restart"] = False
        if "stable_atoms" in missing and step.program.name == "abinitio":
            options["stabilise"] = False
        dispersion = step.options.get("dispersion")
        if "wb97x_d4" in missing and dispersion_of(step.method, step.options) != dispersion:
            options["dispersion"] = f"{dispersion}:wb97x"
    return overrides


def change(trained: Trained, needed: Sequence[Calculation]) -> str:
    """Which programs have another version than in training, in words, or nothing. A missing one is refused."""
    then = trained.notes["calculators"]
    now = {step.method: release(step) for step in needed}
    changed = [method for method in now if then.get(method) != now[method]]
    return "; ".join(f"{method} was {then.get(method)} and is now {now[method]}" for method in changed)


def probes(trained: Trained) -> list[Molecule]:
    """The training molecules on which another version is tested."""
    return [trained.molecules[place] for place in trained.notes["probes"]["places"]]


def stored_baselines(trained: Trained) -> np.ndarray:
    """The baselines that the `probes` had in training, of shape (probes, baselines)."""
    return trained.task.train.baselines[trained.notes["probes"]["places"]]


def verdict(trained: Trained, change: str, probed: Sequence[Probed]) -> str:
    """Refuse a `change` that gives the probes other values than they had, or else give a warning's text."""
    baselines = np.array([probe.baselines for probe in probed])
    drift = np.abs(baselines - stored_baselines(trained)).max(initial=0)
    for program, stored in trained.notes["probes"]["energies"].items():
        energies = np.array([probe.electronic[program].get("value", np.nan) for probe in probed])
        drift = max(drift, np.abs(energies - stored).max())
    failure = next((probe.status for probe in probed if probe.status != "ok"), "")
    if failure or drift > _MOST_DRIFT:
        effect = failure or f"values moved by up to {drift:.3g} kcal/mol"
        raise Refusal(f"{change}. On training molecules, {effect}. Install that version, or train again")
    return f"{change}, but {len(probed)} training molecules keep their values"
