"""6-31G(2df,p) as Gaussian builds it, in which QM9 was computed.

PySCF's basis of that name splits the d exponents of 6-311G(d), where Gaussian splits that of 6-31G(d). Gaussian also
takes six Cartesian d functions with seven spherical f functions, and PySCF cannot mix the two kinds.
"""

from pyscf import gto

from deltaml.levels.calculators import Failure

NAME = "6-31g(2df,p)-gaussian"
ELEMENTS = ("H", "C", "N", "O", "F")

_D_EXPONENTS = (1.6, 0.4)
_SPREAD = 0.01  # relative


def shells(symbol: str) -> list:
    """An element's shells, for spherical functions."""
    if symbol not in ELEMENTS:
        raise Failure(f"{NAME} has only {', '.join(ELEMENTS)}")
    published = gto.basis.load("6-31g(2df,p)", symbol)
    if symbol == "H":
        return published
    others = [shell for shell in published if shell[0] != 2]
    d_shells = [[2, [exponent, 1.0]] for exponent in _D_EXPONENTS]
    return others + d_shells + [_sixth_function(exponent) for exponent in _D_EXPONENTS]


def _sixth_function(exponent: float) -> list:
    """The s function r² exp(−αr²), which a Cartesian d shell holds beside the five spherical ones.

    It is −d/dα of exp(−αr²), taken as a central difference. PySCF's coefficients are those of normalised
    primitives, which carry a factor α^¾.
    """
    lower, upper = exponent * (1 - _SPREAD), exponent * (1 + _SPREAD)
    return [0, [upper, -(upper**-0.75)], [lower, lower**-0.75]]
