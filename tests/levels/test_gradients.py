"""The task `gradient` against central differences of the task `energy`, and `follow` against that task."""

from dataclasses import replace

import numpy as np
import pytest
from ase.data import atomic_masses
from support import calculated, g2
from tblite.exceptions import TBLiteRuntimeError

from deltaml.levels.calculation import Calculation
from deltaml.levels.calculators import Failure, mopac, xtb
from deltaml.molecules.molecule import Molecule


def shaken(molecule, seed=0, scale=0.05):
    shift = np.random.default_rng(seed).normal(scale=scale, size=molecule.positions.shape)
    return replace(molecule, positions=molecule.positions + shift)


def assert_is_slope(method, molecule, step=2e-3, within=0.01, **options):
    found = calculated(method, molecule, "gradient", **options)
    assert found.keys() == {"value", "gradient"}
    assert (found["gradient"].shape, found["gradient"].dtype) == (molecule.positions.shape, np.float64)
    direction = np.random.default_rng(1).normal(size=molecule.positions.shape)
    direction /= np.linalg.norm(direction)
    ahead, behind = (
        calculated(method, replace(molecule, positions=molecule.positions + shift), **options)["value"]
        for shift in (step * direction, -step * direction)
    )
    assert found["value"] == pytest.approx((ahead + behind) / 2, abs=1000 * step**2)
    assert np.vdot(found["gradient"], direction) == pytest.approx((ahead - behind) / (2 * step), abs=within)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    assert found["value"] == pytest.approx(expected["value"], abs=1e-4)
    np.testing.assert_allclose(found["gradient"], expected["gradient"], atol=0.01)


WATER, AMINO = shaken(g2("H2O")), shaken(g2("NH2", multiplicity=2))
DIMER = Molecule("dimer", np.tile(WATER.numbers, 2), np.vstack([WATER.positions, WATER.positions - [0, -2.3, 1.7]]))
IODIDE = Molecule("HI", np.array([53, 1]), np.array([[0, 0, 0], [0.1, 0.2, 1.7]]))


@pytest.mark.parametrize("method", ["gfn2", *mopac.ELEMENTS])
@pytest.mark.parametrize("molecule", [DIMER, AMINO, shaken(g2("SH2"))], ids=lambda molecule: molecule.id)
def test_semi_empirical_gradients(method, molecule):
    assert_is_slope(method, molecule)


@pytest.mark.parametrize(
    ("method", "molecule", "options"),
    [
        ("hf", WATER, {"density_fit": True, "dispersion": "d3bj"}),
        ("hf", IODIDE, {"basis": "lanl2dz"}),
        ("pbe", shaken(g2("LiH")), {"dispersion": "d4"}),
        ("mp2", AMINO, {"frozen_core": True}),
        ("mp2", shaken(g2("H2", charge=-2)), {}),  # with no empty orbital
        ("ccsd", WATER, {"frozen_core": True}),
        ("ccsd(t)", shaken(g2("LiH")), {}),
        ("ccsd(t)", AMINO, {}),
    ],
)
def test_pyscf_gradients(method, molecule, options, capfd):
    assert_is_slope(method, molecule, **{"basis": "sto-3g"} | options)
    assert not capfd.readouterr().out


def test_the_grids_gradient_is_that_of_the_centred_molecule():
    assert_is_slope("realspace", shaken(g2("SH2")), step=0.01, within=0.3, spacing=0.25, margin=3)


@pytest.mark.parametrize(("method", "options"), [("gfn2", {}), ("pm7", {}), ("hf", {"basis": "sto-3g"})])
def test_a_free_atom_feels_no_force(method, options):
    atom = g2("N", multiplicity=4)
    expected = {"value": calculated(method, atom, **options)["value"], "gradient": np.zeros((1, 3))}
    assert_same(calculated(method, atom, "gradient", **options), expected)


def test_a_spin_that_gfn2_cannot_hold_has_no_gradient():
    with pytest.raises(Failure, match="too few valence electrons"):
        calculated("gfn2", g2("Li", multiplicity=4), "gradient")


@pytest.mark.parametrize("method", ["gfn2", "pm7"])
def test_following_gives_the_tasks_arrays_after_steps_and_jumps(method):
    step = Calculation.of(method).calculator.follow(DIMER)
    for seed, scale in enumerate([0, 0.01, 0.01, 0.2, 0]):
        moved = shaken(DIMER, seed, scale)
        assert_same(step(moved.positions), calculated(method, moved, "gradient"))


def test_following_outlives_a_failure():
    step = xtb.follow(WATER)
    before = step(WATER.positions)
    with pytest.raises(Failure):
        step(np.zeros((3, 3)))
    assert_same(step(WATER.positions), before)


def test_a_restart_that_fails_gives_way_to_a_cold_start(monkeypatch):
    def only_cold(calculator, last=None, singlepoint=xtb.Calculator.singlepoint):
        if last is not None:
            raise TBLiteRuntimeError("SCF not converged")
        return singlepoint(calculator)

    monkeypatch.setattr(xtb.Calculator, "singlepoint", only_cold)
    step = xtb.follow(WATER)
    assert_same(step(WATER.positions), step(WATER.positions))


def test_dynamics_on_gfn2_conserve_energy():
    step, masses, positions = xtb.follow(WATER), atomic_masses[WATER.numbers, None], WATER.positions.copy()
    velocities, interval = np.zeros((3, 3)), 0.002  # about 0.1 fs
    found, totals = step(positions), []
    for _ in range(200):
        velocities -= interval / 2 * found["gradient"] / masses
        positions += interval * velocities
        found = step(positions)
        velocities -= interval / 2 * found["gradient"] / masses
        totals.append(found["value"] + (masses * velocities**2).sum() / 2)
    assert np.ptp(totals) < 0.01
