"""Smooth features of each atom's surroundings, with their derivatives by the positions.

An atom's features are a radial distribution for each element of neighbour, and the power spectrum Σₘ cₐₗₘ c_bₗₘ of its
neighbour density. A channel a is an element with a radial function, or else a message: the neighbours' own densities of
one element, summed. Messages carry torsions and conjugation. Every pair fades out at the cutoff with two derivatives.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from deltaml.descriptors.harmonics import degrees, harmonics, solid_gradients

_USUAL_BOND = 1.4  # Å

Weights = Sequence[Sequence[float]]
"""By whether the centre is heavier than hydrogen, then by whether the neighbour is."""


class Radial(NamedTuple):
    """`size` Gaussians of x = ln(r / 1.4 Å), from `first` to `last`, times exp(−decay·x − curvature·x²)."""

    size: int
    first: float
    last: float
    width: float
    decay: float
    curvature: float
    weights: Weights


class Settings(NamedTuple):
    """The defaults minimise the left-out force error on frames of malonaldehyde and toluene."""

    cutoff: float = 5.5  # Å
    pairs: Radial = Radial(12, -0.45, 1.3, 0.55, 1.5, 0.6, ((0.08, 0.12), (0.07, 0.12)))
    density: Radial = Radial(5, -0.27, 1.17, 0.26, 0.0, 0.26, ((0.12, 0.38), (0.17, 0.3)))
    sending: Radial = Radial(1, -0.24, -0.24, 0.46, 0.0, 0.0, ((0.6, 0.53), (0.6, 0.53)))
    receiving: Radial = Radial(1, -0.24, -0.24, 0.46, 0.0, 0.0, ((0.8, 0.8), (0.58, 0.58)))
    degree_decays: Sequence[float] = (0.2, 0.35, 0.8, -0.1)  # a further power of 1/r in the density
    message_weights: Sequence[float] = (0.1, 0.37, 0.3, 0.26)  # by degree
    degree_weights: Weights = ((0.21, 0.52, 0.76, 0.8), (0.21, 0.94, 1.17, 0.48))  # by centre, then by degree

    @classmethod
    def from_lists(cls, values: Sequence) -> Settings:
        """From the nested lists that JSON makes of it."""
        fields = zip(cls(), values, strict=True)
        return cls._make(Radial(*value) if isinstance(default, Radial) else value for default, value in fields)


class _Functions(NamedTuple):
    """Radial functions of shape (n, n, size), and their derivatives by the distance."""

    values: np.ndarray
    slopes: np.ndarray


class Spectrum:
    """The `features`, of shape (n, features), of one molecule whose atoms are in order of atomic number.

    `elements` name the channels, and must hold all of the molecule's. Arrays of pairs are indexed by centre, then by
    neighbour.
    """

    def __init__(self, settings: Settings, elements: np.ndarray, numbers: np.ndarray, positions: np.ndarray) -> None:
        count = len(numbers)
        self._settings = settings
        self._highest = len(settings.degree_decays) - 1
        self._degrees = degrees(self._highest)
        self._heavy = (numbers > 1).astype(int)
        self._membership = (elements[:, None] == numbers).astype(float)
        self.runs = [slice(*ends) for ends in pairwise([*np.searchsorted(numbers, elements), count])]
        """The atoms of each element."""

        vectors = positions - positions[:, None]
        self._distances = np.linalg.norm(vectors, axis=2)
        np.fill_diagonal(self._distances, settings.cutoff)
        self._directions = vectors / self._distances[..., None]
        self._logs = np.log(self._distances / _USUAL_BOND)[..., None]
        self._pairs = self._functions(settings.pairs)
        self._radial = self._functions(settings.density)
        self._sending = self._functions(settings.sending)
        self._receiving = self._functions(settings.receiving)
        self._harmonics = harmonics(self._directions.reshape(-1, 3), self._highest).reshape(count, count, -1)
        self._damping = np.exp(-self._logs * settings.degree_decays)[..., self._degrees]

        by_channel = self._membership[:, None] * self._radial.values.mT[:, None]
        density = by_channel.reshape(count, -1, count) @ (self._damping * self._harmonics)
        self._message_weights = np.array(settings.message_weights)[self._degrees]
        self._sent = self._membership @ (self._sending.values * self._harmonics) * self._message_weights
        messages = np.tensordot(self._receiving.values[..., 0], self._sent, 1)
        degree_weights = np.array(settings.degree_weights)[self._heavy[:, None], self._degrees]
        self._root_weights = np.sqrt(degree_weights)[:, None]
        self._channels = np.concatenate([density, messages], axis=1) * self._root_weights  # (n, channels, harmonics)

        blocks = [self._membership @ self._pairs.values]
        blocks += [self._channels[..., orders] @ self._channels[..., orders].mT for orders in self._orders()]
        self.features = np.hstack([block.reshape(count, -1) for block in blocks])

    def derivatives(self, directions: Sequence[np.ndarray]) -> np.ndarray:
        """The derivatives of each atom's features along k `directions`, by all coordinates, of shape (n, k, 3n).

        Each element has its own directions: of shape (its atoms, k, features), or (1, k, features) if its atoms share
        them. They must be combinations of features, so that their blocks of the power spectrum are symmetric.
        """
        count = len(self._heavy)
        by_pair_function, by_channel = self._channel_weights(directions)
        k = by_channel.shape[1]
        elements = len(self.runs)
        by_density = by_channel[:, :, :-elements].reshape(count, k, elements, -1)
        by_message = by_channel[:, :, -elements:].reshape(count, k, -1)

        solid = solid_gradients(self._directions.reshape(-1, 3), self._highest).reshape(count, count, 3, -1)
        along_bond = self._directions[..., None] * self._harmonics[:, :, None]
        tangential = (solid - self._degrees * along_bond) / self._distances[..., None, None]
        density_gradients = self._density_gradients(along_bond, tangential)
        pair_gradients = self._directions[..., None] * self._pairs.slopes[:, :, None]

        by_neighbour = np.empty((count, k, 3 * count))
        for element, run in enumerate(self.runs):
            if width := 3 * (run.stop - run.start):
                columns = slice(3 * run.start, 3 * run.stop)
                of_density = by_density[:, :, element] @ density_gradients[:, run].reshape(count, width, -1).mT
                of_pairs = by_pair_function[:, :, element] @ pair_gradients[:, run].reshape(count, width, -1).mT
                by_neighbour[:, :, columns] = of_density + of_pairs
        by_neighbour += by_message @ self._message_gradients(along_bond, tangential)

        by_atom = by_neighbour.reshape(count, k, count, 3)
        centres = np.arange(count)
        by_atom[centres, :, centres] -= by_atom.sum(axis=2)  # moving all atoms together changes nothing
        return by_neighbour

    def _orders(self) -> Iterator[slice]:
        return (slice(degree**2, (degree + 1) ** 2) for degree in range(self._highest + 1))

    def _functions(self, radial: Radial) -> _Functions:
        distances = self._distances[..., None]
        logs = self._logs
        scaled = (logs - np.linspace(radial.first, radial.last, radial.size)) / radial.width
        weights = np.array(radial.weights)[self._heavy[:, None], self._heavy, None]
        shapes = weights * np.exp(-(radial.decay + radial.curvature * logs) * logs - scaled**2 / 2)
        log_slopes = -(radial.decay + 2 * radial.curvature * logs + scaled / radial.width) / distances

        cutoff = self._settings.cutoff
        closeness = (1 - (distances / cutoff) ** 2).clip(0)
        fading = closeness**3
        fading_slopes = -6 * distances / cutoff**2 * closeness**2
        return _Functions(shapes * fading, shapes * (fading_slopes + fading * log_slopes))

    def _channel_weights(self, directions: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives by the radial distributions, and by the unweighted channels."""
        count, channels, harmonic_count = self._channels.shape
        k = directions[0].shape[1]
        first = len(self.runs) * self._settings.pairs.size
        by_pair_function = np.empty((count, k, first))
        by_channel = np.empty((count, k * channels, harmonic_count))
        weighted = 2 * self._channels * self._root_weights
        for run, own in zip(self.runs, directions, strict=True):
            if run.stop > run.start:
                by_pair_function[run] = own[..., :first]
                spectra = own[..., first:].reshape(len(own), k, -1, channels, channels)
                for degree, orders in enumerate(self._orders()):
                    matrices = spectra[:, :, degree].reshape(len(own), -1, channels)
                    by_channel[run, :, orders] = matrices @ weighted[run, :, orders]
        return by_pair_function.reshape(count, k, len(self.runs), -1), by_channel.reshape(count, k, channels, -1)

    def _density_gradients(self, along_bond: np.ndarray, tangential: np.ndarray) -> np.ndarray:
        """Of each pair's terms by the neighbour's position, of shape (n, n, 3, radial functions, harmonics)."""
        decay_slopes = np.array(self._settings.degree_decays)[self._degrees] / self._distances[..., None, None]
        angular = np.stack([along_bond, tangential - decay_slopes * along_bond], axis=3)
        angular *= self._damping[:, :, None, None]
        radial = np.stack([self._radial.slopes, self._radial.values], axis=3)
        return radial[:, :, None] @ angular

    def _message_gradients(self, along_bond: np.ndarray, tangential: np.ndarray) -> np.ndarray:
        """Of shape (n, elements × harmonics, 3n), but for a term on each centre that makes the rows sum to zero."""
        count = len(self._heavy)
        centres = np.arange(count)
        by_pair = self._sending.slopes[..., None] * along_bond + self._sending.values[..., None] * tangential
        by_pair = np.moveaxis(by_pair * self._message_weights, 3, 1)
        of_sent = self._membership[:, None, :, None] * by_pair[:, None]  # (sender, element, harmonic, atom, axis)
        of_sent[centres, :, :, centres] -= of_sent.sum(axis=3)
        gradients = np.tensordot(self._receiving.values[..., 0], of_sent, 1)
        of_receiving = self._receiving.slopes * self._directions
        gradients += np.moveaxis(self._sent, 0, 2)[..., None] * of_receiving[:, None, None]
        return gradients.reshape(count, -1, 3 * count)
