"""A model that was trained on all of its labels, with intervals calibrated on left-out residuals."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from ase.data import chemical_symbols

from deltaml.descriptors.nearest import NearestNeighbours
from deltaml.descriptors.types import Descriptors
from deltaml.errors import Refusal
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.posterior import Posterior
from deltaml.kernels.blocks import ComputedBlocks
from deltaml.kernels.representation import Representation
from deltaml.levels.calculation import Electronic
from deltaml.levels.vetting import Vetter
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Packed
from deltaml.study.recipe import Recipe

_FAMILIAR = 0.99  # the share of left-out training molecules whose deviation counts as inside the domain


class Encoded(NamedTuple):
    """New molecules as a model sees them, and its `posterior` with a kernel that knows their `sites` too."""

    descriptors: Descriptors
    sites: Sites
    posterior: Posterior


class Assessed(NamedTuple):
    """Predictions for n molecules, in kcal/mol. An interval is some `conformal_quantile` of `deviations` wide."""

    values: np.ndarray
    deviations: np.ndarray
    in_domain: np.ndarray


def conformal_quantile(scores: np.ndarray, confidence: float) -> float:
    """The half-width of an interval, in deviations, from held-out |error| / deviation."""
    rank = math.ceil(confidence * (len(scores) + 1) - 1e-9)
    if rank > len(scores):
        needed = math.ceil(confidence / (1 - confidence) - 1e-9)
        raise Refusal(f"a {confidence:.1%} interval needs {needed} held-out errors, and the model has {len(scores)}")
    return float(np.sort(scores)[rank - 1])


@dataclass
class Trained:
    """All that a model's file holds. `recipe` says how a new structure is prepared."""

    name: str  # of the study
    recipe: Recipe
    molecules: list[Molecule]  # one for each training site, as given
    elements: np.ndarray  # the atomic numbers that name the columns of the sites' counts
    representation: Representation
    descriptors: Descriptors  # of the training sites
    posterior: Posterior
    residuals: np.ndarray  # of labels that were left out with their group, or for a large set of a held-out sample
    deviations: np.ndarray  # the model's own standard deviations of those
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def training_sites(self) -> Sites:
        return self.posterior.training.sites

    @property
    def scores(self) -> np.ndarray:
        """Left-out errors in deviations, for `conformal_quantile`."""
        return np.abs(self.residuals) / self.deviations

    @cached_property
    def largest_size(self) -> int:
        """The atoms of the largest training molecule."""
        return int(self.training_sites.sizes.max())

    @cached_property
    def seen_elements(self) -> set[int]:
        return set(self.elements[self.training_sites.counts.any(axis=0)].tolist())

    @cached_property
    def vetters(self) -> dict[str, Vetter]:
        """For each baseline, the judge of values that come with new molecules."""
        levels = self.recipe.baseline_levels
        return {
            name: Vetter(self.molecules, values, level.reaches(self.recipe.kind))
            for (name, level), values in zip(levels.items(), self.training_sites.baselines.T, strict=True)
        }

    def objection(self, molecule: Molecule) -> str:
        """Why the molecule can get no number, or nothing."""
        if unseen := sorted(set(molecule.numbers.tolist()) - self.seen_elements):
            return f"no training molecule has {', '.join(chemical_symbols[number] for number in unseen)}"
        if (molecule.charge, molecule.multiplicity) not in self._seen_states:
            return f"no training molecule has charge {molecule.charge} with multiplicity {molecule.multiplicity}"
        if too_large := self.representation.size_objection(len(molecule.numbers), self.largest_size):
            return too_large
        if self.posterior.task.elementwise:
            counts = np.sum(molecule.numbers[:, None] == self.elements, axis=0)
            if not self.posterior.prior.determines(counts[None]).all():
                return "the training formulas do not determine its elements' offsets"
        return ""

    def encode(self, structures: list[Molecule], baselines: np.ndarray, electronic: Electronic) -> Encoded:
        """Structures that raise no `objection`, at the model's geometry, with (n, baselines) of the target's kind."""
        packed = Packed.of(structures)
        sites = Sites(np.arange(len(structures)), baselines, packed.flat.counts(self.elements), packed.states)
        return self.encode_described(self.representation.describe(structures, electronic), sites)

    def encode_described(self, descriptors: Descriptors, sites: Sites) -> Encoded:
        """`encode`, for sites whose descriptors in the model's representation are at hand, in the same order."""
        blocks = ComputedBlocks.of(self.representation, self.descriptors, descriptors)
        places = len(self.descriptors) + np.arange(len(sites))
        return Encoded(descriptors, replace(sites, places=places), replace(self.posterior, blocks=blocks))

    def assess(self, encoded: Encoded) -> Assessed:
        """Each molecule's own value."""
        prediction = encoded.posterior.predict(Observations.of(encoded.sites))
        deviations = np.sqrt(prediction.variances)
        familiar = deviations <= np.quantile(self.deviations, _FAMILIAR)
        no_larger = self._heavy_atoms(encoded.sites) <= self._heavy_atoms(self.training_sites).max()
        return Assessed(prediction.means, deviations, familiar & no_larger)

    def nearest(self, encoded: Encoded, count: int) -> np.ndarray:
        """For each molecule, the places of the closest training molecules."""
        return self._neighbours.nearest(encoded.descriptors.pooled(self.elements), count)

    def _heavy_atoms(self, sites: Sites) -> np.ndarray:
        return sites.counts[:, self.elements > 1].sum(axis=1)

    @cached_property
    def _neighbours(self) -> NearestNeighbours:
        return NearestNeighbours(self.descriptors.pooled(self.elements))

    @cached_property
    def _seen_states(self) -> set[tuple[int, ...]]:
        return set(map(tuple, self.training_sites.states.tolist()))
