"""The net charge that a SMILES string states. RDKit is optional, and reading a file must not depend on it."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
from ase.data import atomic_numbers

_TOKEN = re.compile(
    r"""\[ \d{0,3} (?P<element>[A-Z][a-z]?|[a-z]{1,2}) @{0,2} (?P<hydrogens>H\d?)?
           (?P<charge>[+-]\d|\+{1,4}|-{1,4})? (?::\d+)? \]
    | (?P<organic>Cl|Br|[BCNOPSFIbcnops]) | (?P<ring>%\d\d|\d) | (?P<bond>[-=#:/\\.]) | (?P<branch>[()])""",
    re.VERBOSE | re.ASCII,
)
_CHARGED_ATOM = re.compile(r"[+-]\d?(?::\d+)?\]")
_BOND_ORDERS = {"=": 2, "#": 3, ".": 0}
_VALENCES = {"B": (3,), "C": (4,), "N": (3, 5), "O": (2,), "P": (3, 5), "S": (2, 4, 6)}  # A halogen's is 1.


@dataclass(slots=True)
class _Atom:
    """`hydrogens` is None outside brackets, where they are implicit. `bonds` is the sum of the bond orders."""

    symbol: str
    hydrogens: int | None = None
    charge: int = 0
    bonds: int = 0

    def hydrogen_count(self) -> int:
        if self.hydrogens is not None:
            return self.hydrogens
        valences = _VALENCES.get(self.symbol.capitalize(), (1,))
        if self.symbol.islower():  # An aromatic atom gives one more electron to its ring.
            return max(valences[0] - self.bonds - 1, 0)
        return next((valence - self.bonds for valence in valences if valence >= self.bonds), 0)


def smiles_charge(text: str, numbers: np.ndarray) -> int:
    """The net charge, if `text` is a SMILES of a molecule with these atomic `numbers`. Otherwise 0."""
    if not _CHARGED_ATOM.search(text):
        return 0
    atoms = _atoms(text)
    formula = Counter(atomic_numbers.get(atom.symbol.capitalize()) for atom in atoms)
    formula[1] += sum(atom.hydrogen_count() for atom in atoms)
    if formula != Counter(numbers.tolist()):
        return 0
    return sum(atom.charge for atom in atoms)


def _atoms(text: str) -> list[_Atom]:
    """The atoms that are written out, or none if this is not a SMILES."""
    tokens = list(_TOKEN.finditer(text))
    if sum(len(token[0]) for token in tokens) != len(text):
        return []
    atoms: list[_Atom] = []
    branch_points: list[_Atom] = []
    open_rings: dict[str, tuple[_Atom, int]] = {}
    previous = None
    order = 1
    for token in tokens:
        if token["element"] or token["organic"]:
            atom = _atom(token)
            if previous:
                previous.bonds += order
                atom.bonds += order
            atoms.append(atom)
            previous = atom
        elif previous is None:
            return []
        elif token["ring"] in open_rings:
            partner, opening_order = open_rings.pop(token["ring"])
            partner.bonds += max(order, opening_order)
            previous.bonds += max(order, opening_order)
        elif token["ring"]:
            open_rings[token["ring"]] = previous, order
        elif token["branch"] == "(":
            branch_points.append(previous)
        elif token["branch"] == ")":
            previous = branch_points.pop() if branch_points else None
        order = _BOND_ORDERS.get(token[0], 1)
    return atoms


def _atom(token: re.Match[str]) -> _Atom:
    if token["organic"]:
        return _Atom(token["organic"])
    hydrogens = int(token["hydrogens"][1:] or 1) if token["hydrogens"] else 0
    signs = token["charge"] or ""
    charge = int(signs) if signs[1:].isdigit() else signs.count("+") - signs.count("-")
    return _Atom(token["element"], hydrogens, charge)
