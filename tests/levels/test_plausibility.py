"""A unit or kind is named only where the values show it."""

import numpy as np
import pandas as pd
import pytest
from support import g2, small_molecules

from deltaml import Refusal, read_molecules
from deltaml.levels.plausibility import Scales, check_kind
from deltaml.units import ENERGY

B3LYP_ATOMS = {1: -0.500273, 6: -37.846772, 7: -54.583861, 8: -75.064579, 9: -99.718730}


def assert_never_named(values, molecules, true_kind):
    """In each unit, `values` in kcal/mol pass as what they are, and a wrong declaration is given no false cure."""
    for unit, factor in ENERGY.items():
        assert Scales(molecules).evident_reading(values / factor) is None
        check_kind(values / factor, unit, true_kind, molecules, "")
    for unit, factor in ENERGY.items():
        with pytest.raises(Refusal, match="does not tell"):
            check_kind(values / factor, unit, "total" if true_kind != "total" else "atomization", molecules, "")


@pytest.mark.parametrize("unit", ENERGY)
def test_qm9_energies_show_their_unit_and_kind(unit):
    molecules = small_molecules(300)[::10]
    totals = np.array([float(each.info["u0"]) for each in molecules])
    atoms = [sum(map(B3LYP_ATOMS.get, each.numbers)) for each in molecules]
    factor = ENERGY["hartree"] / ENERGY[unit]
    assert Scales(molecules).evident_reading(totals * factor) == (unit, "total")
    assert Scales(molecules).evident_reading((totals - atoms) * factor) == (unit, "atomization")


def test_valence_totals_are_not_called_atomization_energies(shared):
    folder = shared / "cases/predictions/valence_totals"
    molecules = read_molecules(folder / "real.xyz")
    hartrees = pd.read_csv(folder / "real.csv").set_index("id")["energy"][[each.id for each in molecules]]
    assert_never_named(hartrees.to_numpy() * ENERGY["hartree"], molecules, "total")


def test_interaction_energies_are_not_called_hartrees(shared):
    dimers = read_molecules(shared / "data/ncia-hb375/dimers.xyz.xz")[::7]
    values = np.array([float(each.info["eint_ccsdt_cbs"]) for each in dimers]) * ENERGY["eV"]
    assert_never_named(values, dimers, "extensive")
    with pytest.raises(Refusal, match="does not tell") as refusal:
        check_kind(values, "kcal/mol", "atomization", dimers, "")
    assert "hartree" not in str(refusal.value)


def test_a_valence_total_in_ev_of_the_size_of_a_total_in_hartree():
    molecules, values = [g2("H2CCl2")] * 3, np.array([-1003.2, -1003.1, -1002.9])
    assert Scales(molecules).evident_reading(values) is None
    check_kind(values, "eV", "total", molecules, "")
    assert Scales(molecules).evident_reading(np.array([-959.70, -959.69, -959.68])) == ("hartree", "total")
