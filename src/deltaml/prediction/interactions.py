"""Interaction energies: each complex less its fragments."""

from collections.abc import Iterator

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules.complexes import fragments_of
from deltaml.prediction.case import OK, Case
from deltaml.prediction.differences import Terms, differences
from deltaml.prediction.predictor import Predictor


def as_interactions(predictor: Predictor, batches: Iterator[list[Case]]) -> Iterator[list[Case]]:
    """Predicted complexes, with their interaction energies in the place of their own values."""
    for cases in batches:
        fragments = {case: _fragments(case) for case in cases if case.status == OK}
        predictor.complete([fragment for own in fragments.values() for fragment in own])
        sums = [_terms(case, fragments.get(case, [])) for case in cases]
        for case, energy in zip(cases, list(differences(predictor, sums)), strict=True):
            case.status = energy.status
            case.value = energy.value
            case.deviation = energy.deviation
            case.in_domain = energy.in_domain
            case.baselines = np.array([energy.baseline])
            case.shifted = np.nan
        yield cases


def _fragments(whole: Case) -> list[Case]:
    try:
        molecules = fragments_of(whole.molecule)
    except Refusal as error:
        whole.status = str(error)
        return []
    return [Case(molecule.id, OK, molecule, molecule) for molecule in molecules]


def _terms(whole: Case, fragments: list[Case]) -> Terms | str:
    if whole.status != OK:
        return whole.status
    for fragment in fragments:
        if fragment.status != OK:
            return f"`{fragment.id}`: {fragment.status}"
    return {whole: 1.0} | dict.fromkeys(fragments, -1.0)
