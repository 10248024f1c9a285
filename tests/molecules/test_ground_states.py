import pytest
from ase.data import atomic_numbers
from pyscf.data.elements import CONFIGURATION

from deltaml.molecules.ground_states import atom_multiplicity


def test_every_multiplicity_fits_its_electrons():
    for number in range(1, 119):
        for charge in range(-4, number + 1):
            electrons, unpaired = number - charge, atom_multiplicity(number, charge) - 1
            assert 0 <= unpaired <= electrons and (electrons - unpaired) % 2 == 0, (number, charge)


def test_neutral_atoms_follow_hunds_rule_on_pyscfs_configurations():
    other_configuration = {atomic_numbers[symbol] for symbol in ("Tb", "Bk")}  # PySCF has f⁸d¹ for the ground f⁹
    for number in set(range(1, 104)) - other_configuration:
        shells = zip(CONFIGURATION[number], (2, 6, 10, 14), strict=True)
        unpaired = sum(min(count % capacity, -count % capacity) for count, capacity in shells)
        assert atom_multiplicity(number) == unpaired + 1, number


@pytest.mark.parametrize(
    ("symbol", "charge", "term"),
    [
        ("H", 1, "1S"),
        ("O", 1, "4S"),
        ("C", -1, "4S"),
        ("Cl", -1, "1S"),
        ("Ca", 1, "2S"),
        ("Ti", 2, "3F"),
        ("V", -1, "5D"),
        ("Cr", 3, "4F"),
        ("Mn", 2, "6S"),
        ("Fe", 1, "6D"),
        ("Fe", 2, "5D"),
        ("Fe", 3, "6S"),
        ("Cu", 1, "1S"),
        ("Zn", 2, "1S"),
        ("Ag", 1, "1S"),
        ("Ce", 3, "2F"),
        ("Gd", 3, "8S"),
        ("Lu", 3, "1S"),
        ("Hg", 2, "1S"),
        ("Pb", 2, "1S"),
    ],
)
def test_ions_have_their_ground_terms(symbol, charge, term):
    assert atom_multiplicity(atomic_numbers[symbol], charge) == int(term[:-1])
