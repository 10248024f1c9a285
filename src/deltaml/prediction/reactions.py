"""Reactions over predicted molecules, with the values that a table gives for whole reactions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules.reactions import Reaction, imbalance
from deltaml.prediction.case import OK, Case
from deltaml.prediction.differences import Difference, Terms, collapsed, differences
from deltaml.prediction.predictor import Predictor
from deltaml.prediction.table import Table
from deltaml.sheets.text import number
from deltaml.study.recipe import Recipe
from deltaml.units import ENERGY


def terms_of(reaction: Reaction, cases: Mapping[str, Case], geometry: str) -> Terms | str:
    """The reaction over molecules that were predicted at this `geometry`, or why it has no value."""
    terms = {cases[name]: count for name, count in reaction.coefficients.items()}
    for case in terms:
        if case.status != OK:
            return f"`{case.id}`: {case.status}"
    if cause := imbalance((case.molecule, count) for case, count in terms.items()):
        return cause
    if causes := collapsed(list(terms), geometry):
        case, cause = next(iter(causes.items()))
        return f"`{case.id}`: {cause}"
    return reaction.fault or terms


def reaction_energies(
    predictor: Predictor, reactions: Sequence[Reaction], cases: Mapping[str, Case], table: Path | None = None
) -> list[Difference]:
    """Of reactions over predicted `cases`. Their `table` may hold labels, and must hold baselines of kind reaction."""
    recipe = predictor.trained.recipe
    sums = [terms_of(reaction, cases, recipe.geometry) for reaction in reactions]
    for column, (name, level) in enumerate(recipe.baseline_levels.items()):
        if level.is_given_by_row:
            values = _tabled(recipe, name, reactions, table)
            if np.isnan(values).all():
                raise Refusal(f"the baseline `{name}` needs a column `{name}` beside the reactions, in {level.unit}")
            predictor.given.check_size(name, column, values)
            sums = [_carrying(terms, name, column, value) for terms, value in zip(sums, values, strict=True)]
            if carriers := [next(iter(terms)) for terms in sums if not isinstance(terms, str)]:
                predictor.predict(carriers)
    energies = list(differences(predictor, sums))
    if not recipe.differences:
        return energies
    labels = _tabled(recipe, recipe.target, reactions, table if recipe.kind == "reaction" else None).tolist()
    return [energy._replace(reference=label) for energy, label in zip(energies, labels, strict=True)]


def _tabled(recipe: Recipe, name: str, reactions: Sequence[Reaction], path: Path | None) -> np.ndarray:
    """A level's value for each reaction in kcal/mol, under its name or its training column. NaN where it has none."""
    level = recipe.levels[name]
    headers = [name, level.column] if isinstance(level.column, str) else [name]
    ids = dict.fromkeys((reaction.id for reaction in reactions), True)
    cells = Table(path, lambda: ids).cells(headers, level) if path and not level.compute else None
    if not cells:
        return np.full(len(reactions), np.nan)
    sign = -1 if level.negate else 1
    return sign * ENERGY[level.unit] * np.array([number(cells[reaction.id].text) for reaction in reactions])


def _carrying(terms: Terms | str, name: str, column: int, value: float) -> Terms | str:
    """The terms with a copy of one molecule first, which carries all of the reaction's value of a baseline."""
    if isinstance(terms, str):
        return terms
    if np.isnan(value):
        return f"no value for the baseline `{name}`"
    case = max(terms, key=lambda case: abs(terms[case]))
    if not terms[case]:
        return "nothing reacts"
    carrier = replace(case, baselines=case.baselines.copy())
    carrier.baselines[column] += value / terms[case]
    return {carrier: terms[case]} | {other: count for other, count in terms.items() if other is not case}
