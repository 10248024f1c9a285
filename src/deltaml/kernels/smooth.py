"""The representation of the model `surface`, and its kernel's blocks between energies and gradients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from deltaml.descriptors import limits
from deltaml.descriptors.smooth import SmoothBasis, SmoothDescriptors
from deltaml.kernels import derivatives
from deltaml.kernels.blocks import Blocks, Points
from deltaml.kernels.derivatives import Frames
from deltaml.kernels.expansion import Expansion
from deltaml.kernels.representation import Representation
from deltaml.levels.calculation import Electronic
from deltaml.molecules.molecule import Molecule
from deltaml.runtime.threads import spread


@dataclass(frozen=True)
class SmoothEnvironments(SmoothBasis, Representation[SmoothDescriptors]):
    """Each atom's power spectrum on a `SmoothBasis`. The kernel has one part."""

    descriptors_type = SmoothDescriptors

    @classmethod
    def fit(cls, molecules: Sequence[Molecule], electronic: Electronic) -> Self:
        limits.check_surface(molecules)
        return cls.of(molecules)

    def describe(self, molecules: Sequence[Molecule], electronic: Electronic) -> SmoothDescriptors:
        return self.descriptors_of(molecules)

    def compare(self, a: SmoothDescriptors, b: SmoothDescriptors) -> np.ndarray:
        ours = Frames.of(a)
        return derivatives.compare(ours, ours if b is a else Frames.of(b))[None]

    def diagonal(self, a: SmoothDescriptors) -> np.ndarray:
        alone = [a.take(np.array([molecule])) for molecule in range(len(a))]
        return np.array([[self.compare(each, each).item() for each in alone]])

    def size_objection(self, atoms: int, largest_trained: int) -> str:
        return limits.size_objection(atoms)


class _Gathered(NamedTuple):
    """The molecules of some points, each once, with the points' indices and components."""

    places: np.ndarray
    descriptors: SmoothDescriptors
    members: list[np.ndarray]
    components: list[np.ndarray]


class GradientBlocks(Blocks):
    """Blocks between values and derivatives, from the descriptors that `fetch` gives for any places.

    Jacobians are kept until they fill `room` bytes.
    """

    def __init__(self, basis: Any, fetch: Callable[[np.ndarray], Any], room: float) -> None:
        self._basis: SmoothEnvironments = basis
        self._fetch = fetch
        self._room = room
        self._jacobians: dict[int, np.ndarray] = {}

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        left = self._fetch(a)
        return self._basis.compare(left, left if b is a else self._fetch(b))

    def diagonal(self, places: np.ndarray) -> np.ndarray:
        return self._basis.diagonal(self._fetch(places))

    def between(self, a: Points, b: Points) -> np.ndarray:
        a_frames, a_rows = self._frames(a)
        same = np.array_equal(a.places, b.places) and np.array_equal(a.components, b.components)
        b_frames, b_rows = (a_frames, a_rows) if same else self._frames(b)
        matrix = derivatives.compare(a_frames, b_frames)
        for axis, rows in enumerate((a_rows, b_rows)):
            if not np.array_equal(rows, np.arange(matrix.shape[axis])):
                matrix = matrix.take(rows, axis=axis)
        return matrix[None]

    def expansion(self, points: Points, weights: np.ndarray) -> Expansion:
        """The sum of the kernel's columns at these points, with these weights."""
        gathered = self._gathered(points)
        descriptors = gathered.descriptors
        value_weights = np.zeros(len(descriptors))
        directions = np.zeros(descriptors.vectors.shape)

        def fill(molecule: int) -> None:
            atoms = descriptors.atoms(molecule)
            size = 1 + 3 * (atoms.stop - atoms.start)
            by_component = np.bincount(gathered.components[molecule], weights[gathered.members[molecule]], size)
            value_weights[molecule] = by_component[0]
            if by_component[1:].any():
                directions[atoms] = self._jacobian(gathered, molecule) @ by_component[1:]

        spread(fill, range(len(descriptors)))
        return Expansion.of(descriptors, value_weights, directions)

    def evaluate(self, expansion: Expansion, points: Points) -> np.ndarray:
        """Its value or derivative at each point."""
        gathered = self._gathered(points)
        descriptors = gathered.descriptors
        atomic = expansion.at(descriptors)
        values = np.add.reduceat(atomic.values, descriptors.offsets[:-1])
        if points.components.any():
            gradients = self._basis.pulled_back(descriptors, atomic.by_vector)
        else:
            gradients = [np.empty(0)] * len(descriptors)
        found = np.empty(len(points.places))
        for molecule, members in enumerate(gathered.members):
            found[members] = np.append(values[molecule], gradients[molecule])[gathered.components[molecule]]
        return found

    def _gathered(self, points: Points) -> _Gathered:
        order = points.places.argsort(kind="stable")
        places, starts = np.unique(points.places[order], return_index=True)
        members = np.split(order, starts[1:])
        return _Gathered(places, self._fetch(places), members, [points.components[some] for some in members])

    def _frames(self, points: Points) -> tuple[Frames, np.ndarray]:
        """The points' molecules with the columns of their Jacobians that are asked for, and each point's row."""
        gathered = self._gathered(points)
        wanted = [np.union1d(components, [0]) for components in gathered.components]

        def columns(molecule: int) -> np.ndarray | None:
            coordinates = wanted[molecule][1:] - 1
            if not len(coordinates):
                return None
            jacobian = self._jacobian(gathered, molecule)
            return jacobian if len(coordinates) == jacobian.shape[2] else jacobian.take(coordinates, axis=2)

        frames = Frames.of(gathered.descriptors, spread(columns, range(len(wanted))))
        rows = np.empty(len(points.places), int)
        for molecule, members in enumerate(gathered.members):
            rows[members] = frames.starts[molecule] + np.searchsorted(wanted[molecule], gathered.components[molecule])
        return frames, rows

    def _jacobian(self, gathered: _Gathered, molecule: int) -> np.ndarray:
        place = gathered.places[molecule]
        if place in self._jacobians:
            return self._jacobians[place]
        jacobian = self._basis.jacobian(gathered.descriptors, molecule)
        if jacobian.nbytes <= self._room:
            self._room -= jacobian.nbytes
            self._jacobians[place] = jacobian
        return jacobian
