"""Sums of predictions, such as reaction energies. Errors that the molecules share cancel, so intervals narrow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from deltaml.levels.relaxation import Relaxed, merged, refusal
from deltaml.prediction.predictor import OK, Case, Predictor

Terms = Mapping[Case, float]
"""The coefficient of each predicted molecule."""

_MOST_MEMBERS = 200  # of one covariance matrix


def collapsed(cases: Sequence[Case], geometry: str) -> dict[Case, str]:
    """The cases that relaxation moved onto another of them, each with the status that says so."""
    ready = [case for case in cases if case.status == OK and geometry != "as_given"]
    causes = merged([Relaxed(case.molecule, case.structure) for case in ready])
    return {ready[index]: refusal(geometry, cause) for index, cause in causes.items()}


class Difference(NamedTuple):
    """In kcal/mol. `reference` is from the labels, and `baseline` from the uncorrected first baseline."""

    status: str
    value: float = np.nan
    deviation: float = np.nan
    in_domain: bool = False
    reference: float = np.nan
    baseline: float = np.nan


def differences(predictor: Predictor, sums: Iterable[Terms | str]) -> Iterator[Difference]:
    """Σ cᵢ predictionᵢ with deviation √(cᵀ C c) for each sum. Text stands for one that has no value, and says why."""
    batch: list[Terms | str] = []
    places: dict[Case, int] = {}
    for terms in sums:
        batch.append(terms)
        for case in () if isinstance(terms, str) else filter(terms.get, terms):
            places.setdefault(case, len(places))
        if len(places) >= _MOST_MEMBERS:
            yield from _of_batch(predictor, batch, places)
            batch, places = [], {}
    yield from _of_batch(predictor, batch, places)


def _of_batch(predictor: Predictor, batch: list[Terms | str], places: dict[Case, int]) -> Iterator[Difference]:
    everyone = np.arange(len(places))
    covariance = predictor.trained.covariance(predictor.assess(list(places)), everyone) if places else np.empty((0, 0))
    for terms in batch:
        if isinstance(terms, str):
            yield Difference(terms)
            continue
        chosen, coefficients = [places[case] for case in terms if terms[case]], np.array(list(terms.values()))
        value, reference, baseline = (coefficients @ [(case.value, case.label, case.start) for case in terms]).tolist()
        counted = coefficients[coefficients != 0]
        variance = counted @ covariance[np.ix_(chosen, chosen)] @ counted
        inside = all(case.in_domain for case in terms)
        yield Difference(OK, value, float(np.sqrt(max(variance, 0))), inside, reference, baseline)
