import ctypes
from dataclasses import replace

import numpy as np
import pytest
from ase.data import chemical_symbols
from mopactools import api, binding
from support import _qm9_head, g2

from deltaml.levels.calculators import Failure, mopac
from deltaml.molecules.molecule import Molecule


def numerical_gradient(molecule, step=2e-3):
    def heat(shift):
        return mopac.run(replace(molecule, positions=molecule.positions + shift), "pm7")["value"]

    shifts = step * np.eye(molecule.positions.size).reshape(-1, *molecule.positions.shape)
    return np.array([(heat(shift) - heat(-shift)) / (2 * step) for shift in shifts])


@pytest.mark.parametrize("name", ["dsgdb9nsd_000130", "dsgdb9nsd_000133"])
def test_a_stalled_search_goes_on_to_a_minimum(name):
    """One run of MOPAC's optimiser leaves these with gradient norms of 12 and 6 kcal/mol/Å."""
    molecule = next(each for each in _qm9_head() if each.id == name)
    relaxed = replace(molecule, positions=mopac.run(molecule, "pm7", "relax")["positions"])
    assert np.linalg.norm(numerical_gradient(relaxed)) < 1.5


def test_a_search_that_converges_is_not_restarted():
    water = g2("H2O")
    once = mopac._solve(water, "pm7", water.positions, api.MopacState(), relax=True)
    np.testing.assert_array_equal(mopac.run(water, "pm7", "relax")["positions"].ravel(), once.coord_update)


def test_a_search_that_keeps_stalling_gives_no_positions(monkeypatch):
    def stalling(*arguments, solve=mopac._solve, **keys):
        found = solve(*arguments, **keys)
        found.coord_deriv = np.full(9, 4.0)
        return found

    monkeypatch.setattr(mopac, "_solve", stalling)
    with pytest.raises(Failure, match=r"gradient norm stays at 12\.0"):
        mopac.run(g2("H2O"), "pm7", "relax")


@pytest.mark.parametrize("method", mopac.ELEMENTS)
def test_a_models_elements_are_those_with_orbitals_in_mopacs_tables(method):
    mopac.run(g2("H2"), method)  # loads the model's parameters
    tables = [(ctypes.c_double * 83).in_dll(binding.libmopac, f"parameters_c_mp_{name}_") for name in ("uss", "zs")]
    fitted = {chemical_symbols[index + 1] for index in np.flatnonzero(np.all(tables, axis=0))}
    if method == "rm1":
        fitted -= set(chemical_symbols[57:72])
    assert mopac.ELEMENTS[method] == fitted


def test_pm6_org_gives_copper_no_number():
    chloride = Molecule("CuCl", np.array([29, 17]), np.array([[0, 0, 0], [0, 0, 2.05]]))
    with pytest.raises(Failure, match="no parameters for Cu"):
        mopac.run(chloride, "pm6-org")
