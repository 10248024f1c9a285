"""A model that was trained on all of its labels, with intervals calibrated on left-out residuals."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from ase.data import chemical_symbols

from deltaml.descriptors.nearest import NearestNeighbours
from deltaml.descriptors.types import Descriptors
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.posterior import Posterior, Prediction
from deltaml.fits.slopes import Slopes, Switched
from deltaml.kernels.blocks import ComputedBlocks, SharedBlocks
from deltaml.kernels.representation import Pieces, Representation
from deltaml.levels.calculation import Electronic
from deltaml.levels.kinds import DIFFERENCES, exactly_zero
from deltaml.levels.vetting import Vetter
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Packed
from deltaml.prediction.calibration import Calibration
from deltaml.prediction.surface import Evaluated, Surface
from deltaml.study.recipe import Recipe


class Encoded(NamedTuple):
    """New molecules as a model sees them, and its `posterior` with a kernel that knows their `sites` too."""

    descriptors: Descriptors
    sites: Sites
    posterior: Posterior
    pieces: Pieces | None  # whose places follow the sites'


class Assessed(NamedTuple):
    """Predictions for n molecules, in kcal/mol. An interval is some `conformal_quantile` of `deviations` wide."""

    values: np.ndarray
    deviations: np.ndarray
    in_domain: np.ndarray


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
    calibration: Calibration
    slopes: Slopes | None = None
    copy_descriptors: Descriptors | None = None  # of the slopes' copies
    surface: Surface | None = None  # of a model that gives forces, which predicts through it
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def training_sites(self) -> Sites:
        """One for each of the `molecules`."""
        return self.surface.sites if self.surface else self.posterior.training.sites

    @cached_property
    def has_zero(self) -> bool:
        """Whether any label was more than a force. Forces alone leave each molecule's energy on an unknown zero."""
        return bool(self.posterior.training.are_values.any())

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
            name: Vetter(self.molecules, values, level.reaches(self.recipe.site_kind))
            for (name, level), values in zip(levels.items(), self.training_sites.baselines.T, strict=True)
            if level.kind not in DIFFERENCES
        }

    def objection(self, molecule: Molecule) -> str:
        """Why the molecule can get no number, or nothing."""
        if unseen := sorted(set(molecule.numbers.tolist()) - self.seen_elements):
            return f"no training molecule has {', '.join(chemical_symbols[number] for number in unseen)}"
        if self._is_zero_by_definition(molecule):
            return ""
        if (molecule.charge, molecule.multiplicity) not in self._seen_states:
            return f"no training molecule has charge {molecule.charge} with multiplicity {molecule.multiplicity}"
        if too_large := self.representation.size_objection(len(molecule.numbers), self.largest_size):
            return too_large
        if self.posterior.task.elementwise and self.recipe.has_absolute_labels and self.has_zero:
            counts = np.sum(molecule.numbers[:, None] == self.elements, axis=0)
            if not self.posterior.prior.determines(counts[None]).all():
                return "the training formulas do not determine its elements' offsets"
        return ""

    def encode(
        self,
        structures: list[Molecule],
        baselines: np.ndarray,
        electronic: Electronic,
        descriptors: Descriptors | None = None,
    ) -> Encoded:
        """Structures that raise no `objection`, at the model's geometry, with (n, baselines) of the target's kind.

        Their `descriptors` in the model's representation may be at hand.
        """
        descriptors = descriptors or self.representation.describe(structures, electronic)
        pieces = self.representation.describe_pieces(structures, electronic) if self.slopes else None
        known = [self.descriptors, *([self.copy_descriptors] if self.copy_descriptors else [])]
        new = [descriptors, *([pieces.descriptors] if pieces else [])]
        sites = self.sites_of(structures, baselines, first_place=sum(map(len, known)))
        blocks = SharedBlocks(ComputedBlocks.of(self.representation, *known, *new))
        posterior = replace(self.posterior, blocks=blocks)
        if not self.recipe.has_absolute_labels:  # a molecule gets a value on some zero, which cancels in balanced sums
            posterior = replace(posterior, prior=replace(posterior.prior, projector=np.eye(len(self.elements))))
        return Encoded(descriptors, sites, posterior, pieces)

    def sites_of(self, structures: list[Molecule], baselines: np.ndarray, first_place: int = 0) -> Sites:
        """The values of new structures."""
        packed = Packed.of(structures)
        return Sites.of_values(
            places=first_place + np.arange(len(structures)),
            baselines=baselines,
            counts=packed.flat.counts(self.elements),
            states=packed.states,
            exactly_zero=exactly_zero(self.recipe.site_kind, packed),
        )

    def evaluate(self, descriptors: Any, sites: Sites, baseline_gradients: list[np.ndarray] | None = None) -> Evaluated:
        """`Surface.evaluate`, for a model that has one."""
        assert self.surface
        basis: Any = self.representation
        return self.surface.evaluate(basis, descriptors, sites, baseline_gradients)

    def assess_surface(self, evaluated: Evaluated, queries: Observations) -> Assessed:
        """Sums over evaluated molecules, whose errors are taken as independent."""
        variances = self.calibration.variance_factors(queries) * queries.squared().observe(evaluated.variances)
        in_domain = queries.squared().observe(1.0 - evaluated.in_domain) == 0
        return Assessed(queries.observe(evaluated.values), np.sqrt(variances), in_domain)

    def assess(self, encoded: Encoded, sums: Observations | None = None) -> Assessed:
        """Each molecule's own value, or else these sums over the encoded sites.

        A deviation can be familiar only for a query of the kind that the model was calibrated on.
        """
        queries = sums or Observations.of(encoded.sites)
        if self.surface:
            return self.assess_surface(self.evaluate(encoded.descriptors, encoded.sites), queries)
        prediction = self._adjusted(encoded.posterior.predict(queries), queries, self._switched(encoded))
        deviations = np.sqrt(prediction.variances)
        larger = self._heavy_atoms(encoded.sites) > self._heavy_atoms(self.training_sites).max()
        in_domain = queries.squared().observe(larger.astype(float)) == 0
        if bool(sums) == bool(self.recipe.differences):
            in_domain &= deviations <= self.calibration.familiar_limit
        if sums or self.recipe.has_absolute_labels:
            in_domain &= deviations <= self.calibration.usable_limit
        return Assessed(prediction.means, deviations, in_domain)

    def predict_left_out(self, encoded: Encoded, labels: np.ndarray) -> Prediction:
        """Other structures of the molecules with these `labels`, each as if its group had not been trained on."""
        queries = Observations.of(encoded.sites, groups=self.posterior.training.groups[labels])
        switched = self._switched(encoded)
        prediction = self._adjusted(encoded.posterior.leave_group_out(queries), queries, switched)
        if self.slopes:
            return prediction._replace(means=prediction.means + switched.shares * self.slopes.left_out[labels])
        return prediction

    def _adjusted(self, prediction: Prediction, queries: Observations, switched: Switched) -> Prediction:
        variances = prediction.variances + queries.squared().observe(switched.variances)
        factors = self.calibration.variance_factors(queries)
        return Prediction(prediction.means + queries.observe(switched.values), factors * variances)

    def _switched(self, encoded: Encoded) -> Switched:
        """The slopes' correction of each site. Pieces that lie apart are switched one by one, so that they add up."""
        sites = encoded.sites
        if not self.slopes:
            return Switched(*np.zeros((3, len(sites))))
        switched = self.slopes.switched(encoded.posterior, sites)
        if pieces := encoded.pieces:
            places = sites.places[-1] + 1 + np.arange(len(pieces.owners))
            counts = pieces.descriptors.counts(self.elements)
            piece_sites = replace(sites.take(pieces.owners), places=places, counts=counts)
            by_piece = self.slopes.switched(encoded.posterior, piece_sites)
            switched.values[pieces.owners] = np.bincount(pieces.owners, by_piece.values)[pieces.owners]
            switched.variances[pieces.owners] = np.bincount(pieces.owners, by_piece.variances)[pieces.owners]
        return switched

    def nearest(self, encoded: Encoded, count: int) -> np.ndarray:
        """For each molecule, the places of the closest training molecules."""
        return self._neighbours.nearest(encoded.descriptors.pooled(self.elements), count)

    def _is_zero_by_definition(self, molecule: Molecule) -> bool:
        if len(molecule.numbers) > 1:
            return False
        zero = exactly_zero(self.recipe.site_kind, Packed.of([molecule]))
        return not self.posterior.prior.is_learned(replace(self.training_sites.take(slice(1)), exactly_zero=zero))[0]

    def _heavy_atoms(self, sites: Sites) -> np.ndarray:
        return sites.counts[:, self.elements > 1].sum(axis=1)

    @cached_property
    def _neighbours(self) -> NearestNeighbours:
        return NearestNeighbours(self.descriptors.pooled(self.elements))

    @cached_property
    def _seen_states(self) -> set[tuple[int, ...]]:
        return set(map(tuple, self.training_sites.states.tolist()))
