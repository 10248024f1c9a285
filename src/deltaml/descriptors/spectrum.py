"""Smooth features of each atom's surroundings, with their derivatives by the positions.

An atom's features are a radial distribution for each element of neighbour, and the power spectrum Σₘ cₐₗₘ c_bₗₘ of its
neighbour density. A channel a is an element with a radial function, or else a message: the neighbours' own densities of
one element, summed. Messages carry torsions and conjugation. Every pair fades out at the cutoff with two derivatives.

A molecule's atoms come in order of element. `kinds` are their elements' indices, and `heavy` is 1 but for hydrogen.
Arrays of pairs are indexed by centre, then by neighbour.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from deltaml.descriptors.spectrum_settings import Tables

_USUAL_BOND = 1.4  # Å
_ROOT_TWO = 2**0.5  # the weight of an entry that stands for two of a symmetric matrix
_SENDING = -2  # among the radial functions
_RECEIVING = -1


class _Pairs(NamedTuple):
    """All is zero for a pair beyond the cutoff, and for an atom with itself."""

    inverse_distances: np.ndarray  # (n, n)
    directions: np.ndarray  # (n, n, 3)
    radial: np.ndarray  # (n, n, functions)
    slopes: np.ndarray  # (n, n, functions) by the distance
    damping: np.ndarray  # (n, n, harmonics)
    monomials: np.ndarray  # (n × n, monomials)
    harmonics: np.ndarray  # (n, n, harmonics)


@njit(cache=True, nogil=True, fastmath=True)
def fill_features(tables: Tables, kinds: np.ndarray, heavy: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    """Add to `out`, of shape (n, features)."""
    pairs = _pairs(tables, heavy, positions)
    channels, _ = _channels(tables, kinds, pairs)
    for i in range(len(kinds)):
        for j in range(len(kinds)):
            for function in range(tables.pair_count):
                out[i, kinds[j] * tables.pair_count + function] += pairs.radial[i, j, function]
        feature = tables.element_count * tables.pair_count
        for degree, weight in enumerate(tables.degree_weights[heavy[i]]):
            for a in range(channels.shape[1]):
                for b in range(a + 1):
                    product = 0.0
                    for order in range(degree**2, (degree + 1) ** 2):
                        product += channels[i, a, order] * channels[i, b, order]
                    out[i, feature] += weight * product * (1.0 if a == b else _ROOT_TWO)
                    feature += 1


@njit(cache=True, nogil=True, fastmath=True)
def derivatives(
    tables: Tables, kinds: np.ndarray, heavy: np.ndarray, positions: np.ndarray, axes: np.ndarray, axes_of: np.ndarray
) -> np.ndarray:
    """The derivatives of each atom's features along k axes, by all coordinates, of shape (n, k, 3n).

    Atom i has `axes[axes_of[i]]`, of shape (k, features).
    """
    count = len(kinds)
    k = axes.shape[1]
    pairs = _pairs(tables, heavy, positions)
    channels, sent = _channels(tables, kinds, pairs)
    tangential = _tangential(tables, pairs)
    message_gradients = _message_gradients(tables, kinds, pairs, tangential, sent)
    starts = np.searchsorted(kinds, np.arange(tables.element_count + 1))
    density_channels = tables.element_count * tables.density_count

    out = np.empty((count, k, 3 * count))
    matrices = np.empty((0, 0, 0))
    by_message = np.empty((k, message_gradients.shape[1]))
    for i in range(count):
        own_axes = axes[axes_of[i]]
        if i == 0 or axes_of[i] != axes_of[i - 1]:
            matrices = _spectrum_matrices(tables, own_axes)
        by_channel = _by_channel(matrices, channels[i], tables.degree_weights[heavy[i]])
        for axis in range(k):
            _copy(by_channel[axis, density_channels:].reshape(-1), by_message[axis])
        np.dot(by_message, message_gradients[i], out[i])
        pair_gradients = _pair_gradients(tables, pairs, tangential, i)
        for element in range(tables.element_count):
            first, last = 3 * starts[element], 3 * starts[element + 1]
            if last > first:
                of_element = np.dot(_by_pair_term(tables, own_axes, by_channel, element), pair_gradients[first:last].T)
                for axis in range(k):
                    row = out[i, axis, first:last]
                    for coordinate in range(len(row)):
                        row[coordinate] += of_element[axis, coordinate]
        for axis in range(k):
            _balance(out[i, axis], i)
    return out


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _pairs(tables: Tables, heavy: np.ndarray, positions: np.ndarray) -> _Pairs:
    count = len(heavy)
    exponents = tables.harmonics.exponents
    inverse_distances = np.zeros((count, count))
    directions = np.zeros((count, count, 3))
    radial = np.zeros((count, count, len(tables.centres)))
    slopes = np.zeros(radial.shape)
    damping = np.zeros((count, count, len(tables.harmonics.degrees)))
    monomials = np.zeros((count * count, len(exponents)))
    powers = np.ones((len(tables.degree_decays), 3))
    for i in range(count):
        for j in range(i):
            square = 0.0
            for axis in range(3):
                square += (positions[j, axis] - positions[i, axis]) ** 2
            closeness = 1 - square / tables.cutoff**2
            if closeness <= 0:
                continue
            inverse = 1 / np.sqrt(square)
            inverse_distances[i, j] = inverse_distances[j, i] = inverse
            log = -np.log(inverse * _USUAL_BOND)
            fading_log_slope = -6 / (inverse * closeness * tables.cutoff**2)
            for function in range(len(tables.centres)):
                scaled = (log - tables.centres[function]) / tables.widths[function]
                decay = tables.decays[function] + tables.curvatures[function] * log
                value = closeness**3 * np.exp(-decay * log - scaled**2 / 2)
                by_log = decay + tables.curvatures[function] * log + scaled / tables.widths[function]
                for centre, neighbour in ((i, j), (j, i)):
                    weighted = value * tables.weights[heavy[centre], heavy[neighbour], function]
                    radial[centre, neighbour, function] = weighted
                    slopes[centre, neighbour, function] = weighted * (fading_log_slope - by_log * inverse)
            for degree, degree_decay in enumerate(tables.degree_decays):
                factor = np.exp(-degree_decay * log)
                for order in range(degree**2, (degree + 1) ** 2):
                    damping[i, j, order] = damping[j, i, order] = factor
            for axis in range(3):
                directions[i, j, axis] = (positions[j, axis] - positions[i, axis]) * inverse
                directions[j, i, axis] = -directions[i, j, axis]
                for exponent in range(1, len(powers)):
                    powers[exponent, axis] = powers[exponent - 1, axis] * directions[i, j, axis]
            for monomial in range(len(exponents)):
                x, y, z = exponents[monomial, 0], exponents[monomial, 1], exponents[monomial, 2]
                value = powers[x, 0] * powers[y, 1] * powers[z, 2]
                monomials[i * count + j, monomial] = value
                monomials[j * count + i, monomial] = -value if (x + y + z) % 2 else value
    harmonics = np.dot(monomials, tables.harmonics.values).reshape(damping.shape)
    return _Pairs(inverse_distances, directions, radial, slopes, damping, monomials, harmonics)


@njit(cache=True, nogil=True, fastmath=True)
def _channels(tables: Tables, kinds: np.ndarray, pairs: _Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Each atom's c, of shape (n, channels, harmonics) with the messages last, and what each atom sends."""
    count, _, orders = pairs.harmonics.shape
    density_channels = tables.element_count * tables.density_count
    channels = np.zeros((count, density_channels + tables.element_count, orders))
    sent = np.zeros((count, tables.element_count, orders))
    for i in range(count):
        for j in range(count):
            for function in range(tables.density_count):
                channel = kinds[j] * tables.density_count + function
                radial = pairs.radial[i, j, tables.pair_count + function]
                for order in range(orders):
                    channels[i, channel, order] += radial * pairs.damping[i, j, order] * pairs.harmonics[i, j, order]
            sending = pairs.radial[i, j, _SENDING]
            for order in range(orders):
                sent[i, kinds[j], order] += sending * tables.message_weights[order] * pairs.harmonics[i, j, order]
    receiving = np.ascontiguousarray(pairs.radial[:, :, _RECEIVING])
    messages = np.dot(receiving, sent.reshape(count, -1))
    for i in range(count):
        _copy(messages[i], channels[i, density_channels:].reshape(-1))
    return channels, sent


@njit(cache=True, nogil=True, fastmath=True)
def _tangential(tables: Tables, pairs: _Pairs) -> np.ndarray:
    """The gradients of each pair's harmonics by the neighbour's position, of shape (n, n, 3, harmonics)."""
    count, _, orders = pairs.harmonics.shape
    degrees = tables.harmonics.degrees.astype(np.float64)
    gradients = np.dot(pairs.monomials, tables.harmonics.gradients).reshape(count, count, 3, orders)
    for i in range(count):
        for j in range(count):
            inverse = pairs.inverse_distances[i, j]
            for axis in range(3):
                along = pairs.directions[i, j, axis]
                for order in range(orders):
                    radial_part = degrees[order] * along * pairs.harmonics[i, j, order]
                    gradients[i, j, axis, order] = (gradients[i, j, axis, order] - radial_part) * inverse
    return gradients


@njit(cache=True, nogil=True, fastmath=True)
def _pair_gradients(tables: Tables, pairs: _Pairs, tangential: np.ndarray, i: int) -> np.ndarray:
    """Of the terms that each neighbour adds to atom i's radial distribution and density, of shape (3n, terms)."""
    count, _, orders = pairs.harmonics.shape
    decays = tables.degree_decays[tables.harmonics.degrees]
    gradients = np.empty((3 * count, tables.pair_count + tables.density_count * orders))
    of_slope = np.empty(orders)
    of_value = np.empty(orders)
    for j in range(count):
        inverse = pairs.inverse_distances[i, j]
        for axis in range(3):
            row = gradients[3 * j + axis]
            along = pairs.directions[i, j, axis]
            for function in range(tables.pair_count):
                row[function] = along * pairs.slopes[i, j, function]
            for order in range(orders):
                damping = pairs.damping[i, j, order]
                of_slope[order] = damping * along * pairs.harmonics[i, j, order]
                of_value[order] = damping * tangential[i, j, axis, order] - decays[order] * inverse * of_slope[order]
            for function in range(tables.density_count):
                slope = pairs.slopes[i, j, tables.pair_count + function]
                value = pairs.radial[i, j, tables.pair_count + function]
                terms = row[tables.pair_count + function * orders :]
                for order in range(orders):
                    terms[order] = slope * of_slope[order] + value * of_value[order]
    return gradients


@njit(cache=True, nogil=True, fastmath=True)
def _message_gradients(
    tables: Tables, kinds: np.ndarray, pairs: _Pairs, tangential: np.ndarray, sent: np.ndarray
) -> np.ndarray:
    """Of each atom's messages, of shape (n, elements × harmonics, 3n), but for the columns of that atom itself."""
    count, elements, orders = sent.shape
    of_sent = np.zeros((count, elements * orders, 3 * count))
    for i in range(count):
        for j in range(count):
            for axis in range(3):
                slope = pairs.slopes[i, j, _SENDING] * pairs.directions[i, j, axis]
                value = pairs.radial[i, j, _SENDING]
                for order in range(orders):
                    gradient = slope * pairs.harmonics[i, j, order] + value * tangential[i, j, axis, order]
                    gradient *= tables.message_weights[order]
                    of_sent[i, kinds[j] * orders + order, 3 * j + axis] += gradient
                    of_sent[i, kinds[j] * orders + order, 3 * i + axis] -= gradient
    receiving = np.ascontiguousarray(pairs.radial[:, :, _RECEIVING])
    gradients = np.dot(receiving, of_sent.reshape(count, -1)).reshape(of_sent.shape)

    sent_by_coordinate = np.repeat(sent.reshape(count, -1).T.copy(), 3).reshape(-1, 3 * count)
    for i in range(count):
        of_receiving = np.repeat(pairs.slopes[i, :, _RECEIVING], 3) * pairs.directions[i].ravel()
        for term in range(elements * orders):
            for coordinate in range(3 * count):
                gradients[i, term, coordinate] += of_receiving[coordinate] * sent_by_coordinate[term, coordinate]
    return gradients


@njit(cache=True, nogil=True, fastmath=True)
def _spectrum_matrices(tables: Tables, axes: np.ndarray) -> np.ndarray:
    """For each degree and axis, the symmetric M with which cᵀMc / 2 is the power spectrum along it."""
    channels = tables.element_count * (tables.density_count + 1)
    matrices = np.empty((len(tables.degree_decays), len(axes) * channels, channels))
    for axis in range(len(axes)):
        feature = tables.element_count * tables.pair_count
        for degree in range(len(matrices)):
            matrix = matrices[degree, axis * channels :]
            for a in range(channels):
                for b in range(a + 1):
                    matrix[a, b] = matrix[b, a] = axes[axis, feature] * (2.0 if a == b else _ROOT_TWO)
                    feature += 1
    return matrices


@njit(cache=True, nogil=True, fastmath=True)
def _by_channel(matrices: np.ndarray, channels: np.ndarray, degree_weights: np.ndarray) -> np.ndarray:
    """The derivatives of one atom's power spectrum along the axes by its c, of shape (k, channels, harmonics)."""
    by_channel = np.empty((matrices.shape[1], channels.shape[1]))
    for degree, weight in enumerate(degree_weights):
        first = degree**2
        product = np.dot(matrices[degree], weight * channels[:, first : (degree + 1) ** 2])
        for order in range(2 * degree + 1):
            for row in range(len(product)):
                by_channel[row, first + order] = product[row, order]
    return by_channel.reshape(-1, *channels.shape)


@njit(cache=True, nogil=True)
def _by_pair_term(tables: Tables, axes: np.ndarray, by_channel: np.ndarray, element: int) -> np.ndarray:
    """The derivatives along the axes by the terms of `_pair_gradients`, for neighbours of one element."""
    density_terms = tables.density_count * by_channel.shape[2]
    by_density = by_channel.reshape(len(axes), -1)
    by_term = np.empty((len(axes), tables.pair_count + density_terms))
    for axis in range(len(axes)):
        _copy(axes[axis, element * tables.pair_count :], by_term[axis, : tables.pair_count])
        _copy(by_density[axis, element * density_terms :], by_term[axis, tables.pair_count :])
    return by_term


@njit(cache=True, nogil=True)
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """As much as the target holds. numba's own assignment to a slice is slower, to compile and to run."""
    for index in range(len(target)):
        target[index] = source[index]


@njit(cache=True, nogil=True, fastmath=True)
def _balance(gradient: np.ndarray, atom: int) -> None:
    """Set one atom's components so that moving all atoms together changes nothing."""
    for axis in range(3):
        gradient[3 * atom + axis] -= gradient[axis::3].sum()
