"""The lowest SCF solution of a free atom, whose orbitals are so near in energy that the first is often not it."""

from typing import Any

import numpy as np
from pyscf import gto, scf

from deltaml.levels.calculators import Failure
from deltaml.units import HARTREE

_D_AND_F_BLOCKS = (*range(21, 30), *range(39, 48), *range(57, 80), *range(89, 104))
_OUTER_S_ELECTRONS = ((1, 1), (1, 0))  # of each spin, in the configurations s² and s¹
_LEAST_GAIN = 0.005 / HARTREE  # the orientation of an atom on a functional's grid is worth less
_MOST_DESCENTS = 10


def lowest_solution(field: Any) -> Any:
    """A stable solution, from the mean field of an atom that has been run. Without a lower one, it is `field`.

    A stable solution can still have the wrong configuration, as UHF nickel's 3d⁹4s has. So an open-shell transition
    metal also starts from each occupation of its outer s orbital.
    """
    lowest = _stable(field) if field.converged else field
    if not field.mol.spin or gto.charge(field.mol.atom_symbol(0)) not in _D_AND_F_BLOCKS:
        return lowest
    for electrons in _OUTER_S_ELECTRONS:
        start = _with_outer_s(field, electrons)
        if start is None or not start.converged:
            continue
        solution = _stable(start)
        if not lowest.converged or solution.e_tot < lowest.e_tot - _LEAST_GAIN:
            lowest = solution
    return lowest


def _stable(field: Any) -> Any:
    """Follow internal instabilities downhill. A restricted solution stays restricted."""
    for _ in range(_MOST_DESCENTS):
        orbitals = _downhill(field)
        if orbitals is None:
            return field
        lower = _minimised(field, orbitals, field.mo_occ)
        if lower.e_tot > field.e_tot - _LEAST_GAIN:
            return field
        field = lower
        if not field.converged:
            break
    raise Failure("the free atom's SCF did not reach a stable solution")


def _downhill(field: Any) -> Any:
    """The orbitals rotated along an instability, or None if there is none."""
    can_rotate = field.get_grad(field.mo_coeff, field.mo_occ).any()  # in a minimal basis, symmetry may forbid it
    if field.mol.nelectron == 1 or not can_rotate:
        return None
    local = field.copy()
    local.nlc = False  # VV10's share of the orbital Hessian is tiny, and would take most of the time
    orbitals, _, stable, _ = local.stability(return_status=True)
    return None if stable else orbitals


def _with_outer_s(field: Any, electrons: tuple[int, int]) -> Any:
    """The solution from the orbitals of the ion that lacks these electrons, which go to its lowest empty s orbital."""
    if min(np.subtract(field.mol.nelec, electrons)) < 1:
        return None
    ion = field.mol.copy()
    ion.charge += sum(electrons)
    ion.spin -= electrons[0] - electrons[1]
    ion.build()
    core = scf.UHF(ion).run(chkfile=None)
    s_functions = [shell.endswith("s") for _, _, shell, _ in ion.ao_labels(fmt=False)]
    occupations = np.array(core.mo_occ)
    for spin in np.flatnonzero(electrons):
        orbitals = core.mo_coeff[spin]
        s_character = (orbitals * (core.get_ovlp() @ orbitals))[s_functions].sum(axis=0)
        empty_s = np.flatnonzero((s_character > 0.5) & (occupations[spin] == 0))
        if not empty_s.size:
            return None
        occupations[spin, empty_s[0]] = 1
    return _minimised(field, core.mo_coeff, occupations)


def _minimised(field: Any, orbitals: Any, occupations: np.ndarray) -> Any:
    """Second-order steps keep the occupations, where DIIS could fall back to the solution that was left."""
    return field.copy().newton().run(orbitals, occupations).undo_soscf()
