"""Each operator against a closed form or a dense solver."""

import ast

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf
from support import CHECKOUT

pytest.importorskip("pyscf")

from deltaml.realspace.chebyshev import filtered, lanczos_bounds, ritz
from deltaml.realspace.grid import REACH, Grid
from deltaml.realspace.hamiltonian import Hamiltonian
from deltaml.realspace.hartree import Hartree
from deltaml.realspace.mixing import Broyden
from deltaml.realspace.pseudo import projectors, pseudopotential
from deltaml.realspace.slicing import eigenvalues_between
from deltaml.realspace.xc import FUNCTIONALS, exchange_correlation

ORIGIN = np.zeros((1, 3))


def squares(grid, centre=(0, 0, 0)):
    return sum(np.ix_(*((axis - middle) ** 2 for axis, middle in zip(grid.axes, centre, strict=True))))


def oscillator(spacing, margin, dtype, nonlocal_parts=False):
    grid = Grid.around(ORIGIN, spacing, margin)
    parts = list(projectors(grid, np.array([0.1, 0.2, 0]), pseudopotential("Si", "gth-pade"))) * nonlocal_parts
    hamiltonian = Hamiltonian(grid, parts, dtype)
    hamiltonian.set_potential(grid.kept(squares(grid)) / 2)
    return hamiltonian


def test_it_imports_nothing_from_the_rest():
    trees = [ast.parse(path.read_text()) for path in (CHECKOUT / "src/deltaml/realspace").glob("*.py")]
    modules = {node.module for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert {module.split(".")[1] for module in modules if module.startswith("deltaml")} == {"realspace"}


def test_the_stencil_has_its_order():
    errors = []
    for spacing in (0.3, 0.2):
        grid = Grid.around(ORIGIN, spacing, 9.0)
        r2 = grid.kept(squares(grid))
        found = Hamiltonian(grid, [], np.float64).apply(np.exp(-r2 / 2)[None])[0]
        errors.append(np.abs(found - (3 - r2) / 2 * np.exp(-r2 / 2)).max())
    assert np.log(errors[0] / errors[1]) / np.log(1.5) == pytest.approx(2 * REACH, abs=0.8)


def test_filtering_finds_the_oscillators_levels():
    hamiltonian = oscillator(0.4, 5.5, np.float32)
    states = ritz(hamiltonian, np.random.default_rng(0).standard_normal((14, hamiltonian.grid.size), np.float32))
    for _ in range(12):
        states = ritz(hamiltonian, filtered(hamiltonian, states, lanczos_bounds(hamiltonian)[1]))
    np.testing.assert_allclose(states.energies[:10], [1.5, *[2.5] * 3, *[3.5] * 6], atol=1e-4)
    np.testing.assert_allclose(states.vectors @ states.vectors.T, np.eye(14), atol=1e-4)


@given(st.floats(0.7, 1.0), st.tuples(*[st.floats(-1, 1)] * 3))
def test_a_gaussian_charge_has_its_free_space_potential(width, centre):
    grid = Grid.around(np.array([[0, 0, 0], centre]), 0.38, 7.0)
    r = np.sqrt(squares(grid, centre)) + 1e-12
    charge = np.exp(-((r / width) ** 2) / 2) / (2 * np.pi * width**2) ** 1.5
    np.testing.assert_allclose(Hartree(grid, 7.0)(charge), erf(r / width / 2**0.5) / r, atol=1e-6)


@pytest.mark.parametrize("symbol", ["O", "Si", "Br"])
def test_the_nonlocal_part_matches_pyscfs_integrals(symbol):
    from pyscf import gto
    from pyscf.gto.pp_int import get_gth_pp

    basis = [[momentum, [0.7, 1.0]] for momentum in range(3)]
    entry = gto.format_pseudo({symbol: "gth-pbe"})[symbol]
    atoms = [gto.M(atom=symbol, basis=basis, pseudo={symbol: pp}, spin=None) for pp in (entry, [*entry[:4], 0])]
    grid = Grid.around(ORIGIN + 0.03, 0.2, 5.0)
    points = np.column_stack([grid.kept(axis) for axis in np.meshgrid(*grid.axes, indexing="ij")])
    block = atoms[0].eval_gto("GTOval", points - 0.03).T * grid.volume**0.5
    parts = list(projectors(grid, np.full(3, 0.03), pseudopotential(symbol, "gth-pbe")))
    found = Hamiltonian(grid, parts, np.float64).apply(block) - Hamiltonian(grid, [], np.float64).apply(block)
    np.testing.assert_allclose(block @ found.T, get_gth_pp(atoms[0]) - get_gth_pp(atoms[1]), atol=1e-4)


@pytest.mark.parametrize("spins", [1, 2])
@pytest.mark.parametrize("xc", FUNCTIONALS)
def test_the_exchange_correlation_potential_is_the_energys_derivative(xc, spins):
    grid, code = Grid.around(ORIGIN, 0.4, 4.0), FUNCTIONALS[xc].code
    densities = np.array([np.exp(-grid.kept(squares(grid, (spin / 2, 0, 0))) / (1 + spin)) for spin in range(spins)])
    change = 1e-5 * densities * np.random.default_rng(0).normal(size=densities.shape)
    ahead, behind = (exchange_correlation(grid, code, densities + sign * change)[0] for sign in (1, -1))
    expected = grid.volume * np.vdot(exchange_correlation(grid, code, densities)[1], change)
    assert (ahead - behind) / 2 == pytest.approx(expected, rel=1e-4)


def test_broyden_solves_a_problem_on_which_damping_diverges():
    slopes, mixer, value = np.array([-6.0, -2.0, 0.5, 0.9]), Broyden(np.ones(4)), np.zeros(4)
    for _ in range(25):
        value = mixer.next(value, slopes * value + 1)
    np.testing.assert_allclose(value, 1 / (1 - slopes), rtol=1e-4)


@pytest.mark.parametrize("nonlocal_parts", [False, True])
def test_slices_give_a_dense_solvers_eigenvalues(nonlocal_parts, monkeypatch):
    hamiltonian = oscillator(0.7, 3.5, np.float64, nonlocal_parts)
    dense = np.linalg.eigvalsh(hamiltonian.apply(np.eye(hamiltonian.grid.size)))
    assert lanczos_bounds(hamiltonian)[1] > dense[-1]
    low, high = lanczos_bounds(hamiltonian, 1000)
    assert dense[0] - 0.01 < low < dense[0] < dense[-1] < high
    monkeypatch.setattr("deltaml.realspace.slicing._A_SLICE", 12)
    for low, high in ((-50, 3.0), (2.0, 6.2), (dense[0] + 0.01, dense[0] + 0.1), (500, 600), (3, 2)):
        np.testing.assert_allclose(
            eigenvalues_between(hamiltonian, low, high), dense[(low <= dense) & (dense <= high)], atol=1e-8
        )


def test_a_degenerate_level_on_the_border_of_two_slices_is_found_once(monkeypatch):
    hamiltonian = oscillator(0.7, 3.5, np.float64)
    dense = np.linalg.eigvalsh(hamiltonian.apply(np.eye(hamiltonian.grid.size)))
    monkeypatch.setattr("deltaml.realspace.slicing._A_SLICE", 6)
    np.testing.assert_allclose(eigenvalues_between(hamiltonian, dense[1] - 1.4, dense[1] + 1.4), dense[:10], atol=1e-8)
