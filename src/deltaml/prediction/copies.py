"""Distorted copies of training molecules, prepared as those were, for `fits.slopes`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltaml.descriptors.types import Descriptors
from deltaml.fits.observations import Sites
from deltaml.fits.slopes import MOST_ANCHORS, Copies
from deltaml.kernels.representation import Representation
from deltaml.levels.calculation import AS_GIVEN, electronic_at
from deltaml.levels.kinds import ENERGIES
from deltaml.molecules.graphs import graph_labels
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Packed, flatten
from deltaml.molecules.strain import look_like_minima, strained
from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.inputs import Inputs
from deltaml.pipeline.pipeline import Pipeline
from deltaml.study.recipe import FEATURE_METHODS, Recipe, Requirements

_MOST_COPIES = 250
_MOST_COPIES_EACH = 3
_FIRST_HOLDERS = 15  # of each element, which are copied before any others
_FEWEST_GRAPHS = 5  # fewer are a scan, a trajectory or the conformers of one molecule


class DescribedCopies(NamedTuple):
    copies: Copies
    descriptors: Descriptors


def distorted_copies(
    pipeline: Pipeline, recipe: Recipe, representation: Representation, molecules: list[Molecule], sites: Sites
) -> DescribedCopies | None:
    """Of the training `molecules`, which have these `sites`. None unless they are minima and the target their energy.

    Semi-empirical baselines are computed for the copies. Any other is taken to have its minimum there too.
    """
    if recipe.model != "local" or recipe.geometry != AS_GIVEN or recipe.kind not in ENERGIES:
        return None
    origins = _origins(molecules[:MOST_ANCHORS], sites.take(slice(MOST_ANCHORS)))
    if not len(origins):
        return None
    distorted = [strained(molecules[origin], np.random.default_rng(seed)) for seed, origin in enumerate(origins)]
    strains = np.array([each.energy for each in distorted])
    computed = {
        name: level
        for name, level in recipe.baseline_levels.items()
        if level.compute in FEATURE_METHODS and level.geometry in (None, AS_GIVEN)
    }
    features = recipe.description.features
    inputs = Inputs(Packed.of([each.structure for each in distorted]))
    dataset = Dataset(inputs, Requirements(recipe.protocol, computed, features=features), pipeline.calculate)
    baselines = sites.baselines[origins] + strains[:, None]
    for column, name in enumerate(recipe.baselines):
        if name in computed:
            baselines[:, column] = dataset.level(name, kind=recipe.kind).values

    kept = dataset.kept
    if not len(kept):
        return None
    electronic = electronic_at(dataset.electronic(features), kept)
    descriptors = representation.describe([dataset.structures[place] for place in kept], electronic)
    copy_sites = replace(sites.take(origins[kept]), places=len(sites) + np.arange(len(kept)), baselines=baselines[kept])
    return DescribedCopies(Copies(copy_sites, origins[kept], strains[kept]), descriptors)


def _origins(molecules: list[Molecule], sites: Sites) -> np.ndarray:
    """The places of the molecules to copy. In a small set, each comes several times."""
    holders = [np.flatnonzero(counts)[:_FIRST_HOLDERS] for counts in sites.counts.T]
    by_priority = dict.fromkeys([*np.concatenate(holders).tolist(), *range(len(molecules))])
    candidates = np.array([place for place in by_priority if sites.sizes[place] > 1][: 2 * _MOST_COPIES], int)
    if len(candidates) < _FEWEST_GRAPHS:
        return candidates[:0]
    chosen = [molecules[place] for place in candidates]
    are_minima = look_like_minima(chosen)
    if are_minima.mean() < 0.5 or len(np.unique(graph_labels(flatten(chosen)))) < _FEWEST_GRAPHS:
        return candidates[:0]
    return np.tile(candidates[are_minima], _MOST_COPIES_EACH)[:_MOST_COPIES]
