"""Sums of predictions, such as reaction energies. Errors that the molecules share cancel, so intervals narrow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from deltaml.fits.observations import Observations
from deltaml.levels.calculation import AS_GIVEN
from deltaml.levels.relaxation import Relaxed, merged, refusal
from deltaml.molecules.reactions import imbalance
from deltaml.prediction.case import OK, Case
from deltaml.prediction.predictor import Predictor
from deltaml.prediction.trained import Assessed

Terms = Mapping[Case, float]
"""The coefficient of each predicted molecule."""

_MOST_MEMBERS = 200  # of one batch
_MOST_SUMS = 2000


class Difference(NamedTuple):
    """In kcal/mol. `reference` is from the labels, and `baseline` from the uncorrected first baseline."""

    status: str
    value: float = np.nan
    deviation: float = np.nan
    in_domain: bool = False
    reference: float = np.nan
    baseline: float = np.nan


def collapsed(cases: Sequence[Case], geometry: str) -> dict[Case, str]:
    """The cases that relaxation moved onto another of them, each with the status that says so."""
    if geometry == AS_GIVEN:
        return {}
    ready = [case for case in cases if case.status == OK]
    causes = merged([Relaxed(case.molecule, case.structure) for case in ready])
    return {ready[place]: refusal(geometry, cause) for place, cause in causes.items()}


def differences(predictor: Predictor, sums: Iterable[Terms | str]) -> Iterator[Difference]:
    """Each sum as one query of the model. Text stands for a sum that has no value, and says why."""
    batch: list[Terms | str] = []
    members: dict[Case, int] = {}
    for terms in sums:
        if not (isinstance(terms, str) or predictor.trained.recipe.has_absolute_labels):
            terms = imbalance((case.molecule, count) for case, count in terms.items()) or terms
        batch.append(terms)
        if not isinstance(terms, str):
            for case in terms:
                members.setdefault(case, len(members))
        if len(members) >= _MOST_MEMBERS or len(batch) >= _MOST_SUMS:
            yield from _of_batch(predictor, batch, members)
            batch = []
            members = {}
    yield from _of_batch(predictor, batch, members)


def _of_batch(predictor: Predictor, batch: list[Terms | str], members: dict[Case, int]) -> Iterator[Difference]:
    sums = [terms for terms in batch if not isinstance(terms, str)]
    assessed = zip(*_assessed(predictor, sums, members), strict=True) if sums else iter(())
    for terms in batch:
        if isinstance(terms, str):
            yield Difference(terms)
            continue
        _, deviation, in_domain = next(assessed)
        yield Difference(
            OK,
            value=sum(coefficient * case.value for case, coefficient in terms.items()),
            deviation=float(deviation),
            in_domain=bool(in_domain) and all(case.in_domain for case in terms),
            reference=sum(coefficient * case.label for case, coefficient in terms.items()),
            baseline=sum(coefficient * case.first_baseline for case, coefficient in terms.items()),
        )


def _assessed(predictor: Predictor, sums: list[Terms], members: dict[Case, int]) -> Assessed:
    coefficients = [coefficient for terms in sums for coefficient in terms.values()]
    columns = [members[case] for terms in sums for case in terms]
    row_offsets = np.cumsum([0, *map(len, sums)])
    operator = csr_array((coefficients, columns, row_offsets), (len(sums), len(members)), dtype=float)
    encoded = predictor.encode(list(members))
    return predictor.trained.assess(encoded, Observations.of(encoded.sites, operator=operator))
