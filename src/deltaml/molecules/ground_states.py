"""The spin of free atoms and atomic ions. Exceptions to Hund's rule follow NIST's tables of ground levels."""

from ase.data import atomic_numbers, ground_state_magnetic_moments

_LAWRENCIUM = 103

# By charge, the multiplicities that the rules below do not give.
# Cerium's lowest level is an open-shell singlet, which no determinant describes. Its triplet is 0.65 kcal/mol higher.
# fmt: off
_EXCEPTIONS = {
    -1: {"V": 5, "Zr": 4, "Nb": 5, "Rh": 3},
    0: {"Ce": 3, "Es": 4, "Lr": 2},
    1: {
        "Mn": 7, "Fe": 6, "Y": 1, "Tc": 7, "Eu": 9, "Gd": 10, "Tb": 7, "Dy": 6, "Ho": 5, "Er": 4, "Tm": 3, "Lu": 1,
        "Hf": 2, "Re": 7, "Os": 6, "Ir": 5, "Ac": 1, "Pa": 3, "U": 4, "Am": 9, "Cm": 8, "Bk": 7, "Cf": 6, "Es": 5,
        "Fm": 4, "Md": 3, "Lr": 1,
    },
    2: {"Gd": 9},
}
# fmt: on
_EXCEPTIONS_BY_NUMBER = {
    (atomic_numbers[symbol], charge): multiplicity
    for charge, multiplicities in _EXCEPTIONS.items()
    for symbol, multiplicity in multiplicities.items()
}

# The electrons in each subshell, in the order in which a cation fills them: d and f come before the next s.
_CATION_SUBSHELLS = (2, 2, 6, 2, 6, 10, 2, 6, 10, 2, 6, 14, 10, 2, 6, 14, 10, 2, 6)


def atom_multiplicity(atomic_number: int, charge: int = 0) -> int:
    """The multiplicity of the ground state of an atom or atomic ion. It always fits the number of electrons."""
    electrons = int(atomic_number) - charge
    if (atomic_number, charge) in _EXCEPTIONS_BY_NUMBER:
        return _EXCEPTIONS_BY_NUMBER[atomic_number, charge]
    if not 0 < electrons <= _LAWRENCIUM:
        return electrons % 2 + 1
    if charge > 0:
        return _cation_multiplicity(electrons)
    if charge < 0:
        return atom_multiplicity(electrons)
    return int(ground_state_magnetic_moments[electrons]) + 1


def _cation_multiplicity(electrons: int) -> int:
    """Hund's rule for the last subshell."""
    for capacity in _CATION_SUBSHELLS:
        if electrons <= capacity:
            break
        electrons -= capacity
    return min(electrons, capacity - electrons) + 1
