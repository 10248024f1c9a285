"""Whether forces that were read can be right: by themselves, and beside those of a baseline."""

from collections.abc import Iterator

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Flat
from deltaml.molecules.rigid import rigid_motions

_MOST_RIGID_SHARE = 0.05  # of a gradient's norm, that would move or turn the whole molecule
_GRID_NOISE = 1.5  # kcal/mol/Å of that part, which a coarse integration grid can leave
_ALIGNED = 0.7  # the cosine from which two levels' forces must be of one size
_OPPOSED = -0.5
_SIZES = (0.66, 1.75)  # of forces over a baseline's. A wrong bohr gives 0.53 or 1.89, and PM7's soft bonds up to 1.6
_UNLIKE = 0.45  # a frame's difference between the levels, as a share of the larger of the two
_UNUSUAL = 3.0  # that share and that difference, over their medians


def gradient_fault(molecule: Molecule, gradient: np.ndarray) -> str:
    """Why this cannot be the gradient of an isolated molecule at these positions, or nothing."""
    if not np.isfinite(gradient).all():
        return "has a component that is not a number"
    rigid = rigid_motions(molecule.positions)
    coefficients, *_ = np.linalg.lstsq(rigid, gradient.ravel(), rcond=1e-6)
    if np.linalg.norm(rigid @ coefficients) > _GRID_NOISE + _MOST_RIGID_SHARE * np.linalg.norm(gradient):
        return "has a net force or torque, as it would in another orientation or order of atoms"
    return ""


def compare_forces(
    gradients: np.ndarray, reference: np.ndarray, flat: Flat, chosen: np.ndarray, names: tuple[str, str]
) -> Iterator[tuple[int, str]]:
    """The place and cause of each `chosen` molecule whose gradient is far from the reference, as few others are.

    A level that is the reference times a wrong factor is refused. Near minima two levels' forces are unrelated, and
    nothing can be told.
    """
    own_squares = flat.totals(np.vecdot(gradients, gradients))
    reference_squares = flat.totals(np.vecdot(reference, reference))
    products = flat.totals(np.vecdot(gradients, reference))
    places = np.flatnonzero(chosen & np.isfinite(products) & (own_squares + reference_squares > 0))
    if not len(places):
        return
    own, other, products = np.sqrt(own_squares[places]), np.sqrt(reference_squares[places]), products[places]
    cosine = np.median(products / np.maximum(own * other, 1e-30))
    ratio = np.median(own / np.maximum(other, 1e-30))
    name, reference_name = names
    if cosine < _OPPOSED:
        raise Refusal(
            f"the forces of `{name}` point against those of `{reference_name}`, so one level has gradients. "
            "Write its `forces` as {array: NAME, negate: true}"
        )
    if cosine > _ALIGNED and not _SIZES[0] < ratio < _SIZES[1]:
        raise Refusal(
            f"the forces of `{name}` are {ratio:.3g} times those of `{reference_name}`, so one level has another unit. "
            "Write its `forces` as {array: NAME, unit: hartree/bohr}, with the right unit"
        )
    differences = np.sqrt((own**2 + other**2 - 2 * products).clip(0))
    shares = differences / np.maximum(own, other)
    unlike = shares > min(max(_UNLIKE, _UNUSUAL * np.median(shares)), 0.95)
    unlike &= differences > _UNUSUAL * np.median(differences)
    for place in places[unlike & (cosine > _ALIGNED)].tolist():
        yield place, f"the forces of `{name}` are far from those of `{reference_name}`: check their sign and unit"
