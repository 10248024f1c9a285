"""A genetic search for the lowest value in a library, in which a model judges the offspring."""

from collections.abc import Callable

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

Judge = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the places of the evaluated molecules and of some candidates, to a guess at each candidate's value."""

FOUNDERS = 10
BATCH = 5
_PARENTS = 20
_CHILDREN = 200
_NEWCOMERS = 100
_HINTED = 50
_MUTATION = 0.5  # in standard deviations of each coordinate


def generation(
    points: np.ndarray,
    hints: np.ndarray | None,
    known: np.ndarray,
    values: np.ndarray,
    free: np.ndarray,
    judge: Judge,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The `free` molecules to evaluate next, given the `values` of the `known` ones, and the judge's guesses.

    A child takes each coordinate from one of two good parents, mutates, and becomes the nearest free molecule. Random
    newcomers and those with the lowest `hints` join the children, and the judge picks among all.
    """
    parents = known[np.argsort(values, kind="stable")[:_PARENTS]]
    children = _breed(points, parents, rng)
    nearest = free[pairwise_distances_argmin(children, points[free])]
    newcomers = rng.permutation(free)[:_NEWCOMERS]
    candidates = np.union1d(nearest, newcomers)
    if hints is not None:
        hinted = free[np.argsort(hints[free], kind="stable")[:_HINTED]]
        candidates = np.union1d(candidates, hinted)
    guesses = judge(known, candidates)
    best = np.argsort(guesses, kind="stable")[:BATCH]
    return candidates[best], guesses[best]


def _breed(points: np.ndarray, parents: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Tournament selection among `parents`, which are sorted best first; then uniform crossover, and mutation."""
    contestants = rng.integers(len(parents), size=(2, 2, _CHILDREN))
    winners = parents[contestants.min(axis=0)]
    mothers, fathers = points[winners]
    children = np.where(rng.random(mothers.shape) < 0.5, mothers, fathers)
    children += _MUTATION * points.std(axis=0) * rng.normal(size=children.shape)
    return children


def evolve(
    points: np.ndarray, values: np.ndarray, hints: np.ndarray | None, judge: Judge, evaluations: int, seed: int
) -> np.ndarray:
    """The places of the molecules in the order of their evaluation. A value is read only once it has been paid for.

    The founders have the lowest `hints`, or else are random.
    """
    rng = np.random.default_rng(seed)
    places = np.arange(len(points))
    order = rng.permutation(places) if hints is None else np.argsort(hints, kind="stable")
    known = order[:FOUNDERS]
    while len(known) < min(evaluations, len(points)):
        free = np.setdiff1d(places, known)
        chosen, _ = generation(points, hints, known, values[known], free, judge, rng)
        known = np.append(known, chosen)
    return known[:evaluations]
