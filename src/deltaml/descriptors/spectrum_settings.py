"""What defines the features of `spectrum.py`, and the same as arrays for its compiled loops."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deltaml.descriptors.harmonics import Polynomials, polynomials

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


class Tables(NamedTuple):
    """The radial functions stand in one row: those of pairs, of the density, of sending and of receiving."""

    element_count: int
    pair_count: int
    density_count: int
    cutoff: float
    centres: np.ndarray  # (functions,)
    widths: np.ndarray
    decays: np.ndarray
    curvatures: np.ndarray
    weights: np.ndarray  # (2, 2, functions)
    degree_decays: np.ndarray  # (degrees,)
    message_weights: np.ndarray  # (harmonics,)
    degree_weights: np.ndarray  # (2, degrees)
    harmonics: Polynomials

    @classmethod
    def of(cls, settings: Settings, element_count: int) -> Tables:
        radials = (settings.pairs, settings.density, settings.sending, settings.receiving)
        sizes = [radial.size for radial in radials]
        harmonics = polynomials(len(settings.degree_decays) - 1)
        return cls(
            element_count,
            settings.pairs.size,
            settings.density.size,
            settings.cutoff,
            centres=np.concatenate([np.linspace(radial.first, radial.last, radial.size) for radial in radials]),
            widths=np.repeat([radial.width for radial in radials], sizes),
            decays=np.repeat([radial.decay for radial in radials], sizes),
            curvatures=np.repeat([radial.curvature for radial in radials], sizes),
            weights=np.repeat(np.stack([radial.weights for radial in radials], axis=2), sizes, axis=2),
            degree_decays=np.array(settings.degree_decays),
            message_weights=np.array(settings.message_weights)[harmonics.degrees],
            degree_weights=np.array(settings.degree_weights),
            harmonics=harmonics,
        )

    @property
    def feature_count(self) -> int:
        channels = self.element_count * (self.density_count + 1)
        return self.element_count * self.pair_count + len(self.degree_decays) * channels * (channels + 1) // 2
