"""Hartree-Fock, density functionals, MP2, CCSD and CCSD(T) through PySCF. Open shells are unrestricted."""

import re
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from importlib import import_module
from io import StringIO
from typing import Any, NamedTuple

import numpy as np
from ase.data import chemical_symbols
from pyscf import cc, dft, gto, mp, scf
from pyscf.data.elements import chemcore
from scipy.linalg import eigvalsh

from deltaml.levels.calculators import Failure, Task, qm9_basis
from deltaml.levels.calculators.dispersion import check_pairing
from deltaml.levels.calculators.stability import lowest_solution
from deltaml.molecules.molecule import Molecule
from deltaml.units import BOHR, HARTREE

_CORRELATED = ("mp2", "ccsd", "ccsd(t)")
_ORBITAL_GRADIENT = 3e-6  # hartree; unlike an energy, a nuclear gradient is off in first order of it
# Families of bases whose core potential PySCF keeps under another name.
_POTENTIALS = {
    r"(?:aug)?ccp(?:wc)?v.zpp": "ccpvdzpp",
    r"(ccecp(?:he|reg|28|36)?)(?:aug)?ccpv.z": r"\1",
    r"bfdv.z": "bfd",
    r"def2mtzvpp?": "def2svp",
}

warnings.filterwarnings("ignore", "(Basis|ECP) may be available")  # we refuse or drop, with our own message


class Settings(NamedTuple):
    """A level as PySCF must be given it, and the bytes that it may use."""

    method: str
    memory: float
    basis: str
    frozen_core: bool
    cartesian: bool
    dispersion: str | None
    density_fit: bool


def check(settings: Settings) -> None:
    """Raise ValueError for a functional, basis or dispersion correction that PySCF does not know."""
    method = settings.method
    hydrogen = Molecule("H2", np.array([1, 1]), np.array([[0, 0, 0], [0, 0, 0.74]]))
    if method in _CORRELATED and settings.dispersion:
        raise ValueError(f"{method} holds dispersion already: remove `dispersion`")
    if method in _CORRELATED and settings.density_fit:
        raise ValueError("`density_fit` is for hf and functionals")
    if method not in _CORRELATED and settings.frozen_core:
        raise ValueError("`frozen_core` is for mp2, ccsd and ccsd(t)")
    if method == "lda":
        raise ValueError("`lda` is exchange alone in PySCF. Write `svwn` for the usual LDA, or `slater`")
    if settings.basis == qm9_basis.NAME:
        if settings.cartesian:
            raise ValueError(f"`{qm9_basis.NAME}` has Cartesian d and spherical f functions: remove `cartesian`")
    elif not any(_has_basis(settings.basis, symbol) for symbol in chemical_symbols[1:87]):
        raise ValueError(f"PySCF has no basis `{settings.basis}`")
    try:
        field = _mean_field(hydrogen, settings._replace(basis="sto-3g"))
        if method not in ("hf", *_CORRELATED):
            _check_functional(field.xc)
    except LookupError, ValueError, NotImplementedError:
        raise ValueError(f"`{method}` is neither a method nor a functional that PySCF knows") from None
    try:
        if field.do_disp():
            import_module("pyscf.dispersion")
            field.get_dispersion()
    except ImportError, OSError:
        raise ValueError("dispersion needs an extra: pip install pyscf-dispersion") from None
    except (RuntimeError, ValueError, NotImplementedError) as error:
        raise ValueError(f"no dispersion correction for {method}: {error}") from None
    if method not in ("hf", *_CORRELATED):
        check_pairing(field)


def run(
    molecule: Molecule, settings: Settings, task: Task = "energy", *, stabilise: bool = True
) -> dict[str, np.ndarray]:
    """One energy, with or without its gradient, or the gap between the mean field's orbitals."""
    if task == "gradient" and len(molecule.numbers) == 1:
        return run(molecule, settings, stabilise=stabilise) | {"gradient": np.zeros((1, 3))}
    try:
        field = _mean_field(molecule, settings).run(conv_tol_grad=_ORBITAL_GRADIENT if task == "gradient" else None)
        if not field.converged:
            field = field.newton().run(field.mo_coeff, field.mo_occ).undo_soscf()
        if len(molecule.numbers) == 1 and stabilise:
            field = lowest_solution(field)
        if not field.converged:
            raise Failure("the SCF did not converge")
        if task == "gap":
            return {"value": np.array(_gap(field) * HARTREE)}
        correlation, differentiate = _correlation(field, settings)
        arrays = {"value": np.array((field.e_tot + correlation) * HARTREE)}
        if task == "gradient":
            with redirect_stdout(StringIO()):  # the orbitals' response warns of residuals of 10⁻⁸, at any verbosity
                arrays["gradient"] = (differentiate() if correlation else _field_gradient(field)) * (HARTREE / BOHR)
    except NotImplementedError as error:
        raise Failure(f"PySCF has no such {task} for {settings.method}: {error}") from None
    except (RuntimeError, np.linalg.LinAlgError) as error:
        raise Failure(" ".join(str(error).split())) from None
    return arrays


def _check_functional(name: str) -> None:
    """PySCF reads an unknown name as a formula: the double hybrid `wb97x-2` as ωB97X minus functional number 2."""
    exchange, terms = dft.libxc.parse_xc(name)
    if not (any(exchange) or terms) or ("-" in name and "*" not in name and any(share <= 0 for _, share in terms)):
        raise ValueError(name)


def _has_basis(basis: str, symbol: str) -> bool:
    with suppress(Exception):  # a malformed name can raise anything in PySCF
        return bool(gto.basis.load(basis, symbol))
    return False


def _potential(basis: str, symbol: str) -> list:
    """The core potential that a basis was made for, if any. Without it, the basis would give nonsense."""
    name = basis.partition("@")[0]
    for family, potential in _POTENTIALS.items():
        if match := re.fullmatch(family, re.sub("[-_ ]", "", name)):
            name = match.expand(potential)
    with suppress(RuntimeError, KeyError, OSError, TypeError):
        if found := gto.basis.load_ecp(name, symbol):
            return found
    if symbol not in ("H", "He") and not _holds_core(basis, symbol):
        raise Failure(f"{basis} has no functions for the core of {symbol}, and PySCF has no core potential for it")
    return []


def _holds_core(basis: str, symbol: str) -> bool:
    """Whether a basis comes near to −Z²/2, the energy of one electron at the bare nucleus."""
    shells = [shell for shell in gto.basis.load(basis, symbol) if shell[0] == 0]
    atom = gto.M(atom=symbol, basis={symbol: shells}, spin=None, verbose=0)
    lowest = eigvalsh(atom.intor("int1e_kin") + atom.intor("int1e_nuc"), atom.intor("int1e_ovlp"))[0]
    return bool(lowest < -0.9 * atom.atom_charge(0) ** 2 / 2)


def _mean_field(molecule: Molecule, settings: Settings) -> Any:
    method = settings.method
    symbols = [chemical_symbols[number] for number in molecule.numbers]
    basis: Any = settings.basis
    if basis == qm9_basis.NAME:
        basis = {symbol: qm9_basis.shells(symbol) for symbol in set(symbols)}
        potentials = {}
    else:
        potentials = {symbol: found for symbol in set(symbols) if (found := _potential(basis, symbol))}
    system = gto.M(
        atom=list(zip(symbols, molecule.positions.tolist(), strict=True)),
        basis=basis,
        ecp=potentials,
        cart=settings.cartesian,
        charge=molecule.charge,
        spin=molecule.multiplicity - 1,
        max_memory=settings.memory / 1e6,
        verbose=0,
    )
    field = scf.HF(system) if method in ("hf", *_CORRELATED) else dft.KS(system, xc=method)
    field = field.density_fit("def2-universal-jkfit") if settings.density_fit else field
    return field.set(disp=settings.dispersion, max_cycle=100, chkfile=None)


def _gap(field: Any) -> float:
    levels, filled = np.ravel(field.mo_energy), np.ravel(field.mo_occ) > 0
    if filled.all() or not filled.any():
        raise Failure("no occupied or no empty orbital")
    return levels[~filled].min() - levels[filled].max()


def _correlation(field: Any, settings: Settings) -> tuple[float, Callable[[], np.ndarray]]:
    """The energy beyond the mean field's, and a function that gives the whole energy's gradient."""
    frozen = chemcore(field.mol) if settings.frozen_core else 0
    active = field.mol.nelectron - 2 * frozen
    if settings.method not in _CORRELATED or active < 2:
        return 0.0, partial(_field_gradient, field)
    if settings.method == "mp2":
        perturbation = mp.MP2(field, frozen=frozen)
        return perturbation.kernel(with_t2=False)[0], lambda: perturbation.nuc_grad_method().kernel()
    cluster = cc.CCSD(field, frozen=frozen).set(max_cycle=100)
    integrals = cluster.ao2mo()
    cluster.kernel(eris=integrals)
    if not cluster.converged:
        raise Failure("CCSD did not converge")
    triples = settings.method == "ccsd(t)" and active > 2
    energy = cluster.e_corr + (cluster.ccsd_t(eris=integrals) if triples else 0)
    return energy, partial(_cluster_gradient, cluster, integrals, triples=triples)


def _field_gradient(field: Any) -> np.ndarray:
    """A functional's grid moves with the atoms, which PySCF leaves out by default."""
    gradients = field.nuc_grad_method()
    if isinstance(field, dft.KohnShamDFT):
        gradients.grid_response = True
    return gradients.kernel()


def _cluster_gradient(cluster: Any, integrals: Any, *, triples: bool) -> np.ndarray:
    """PySCF would go on with Λ equations that have not converged, so they are solved here."""
    name = "u" * isinstance(cluster, cc.uccsd.UCCSD) + "ccsd" + "_t" * triples
    equations, gradients = import_module(f"pyscf.cc.{name}_lambda"), import_module(f"pyscf.grad.{name}")
    amplitudes = cluster.t1, cluster.t2
    converged, *multipliers = equations.kernel(
        cluster, integrals, *amplitudes, max_cycle=cluster.max_cycle, tol=cluster.conv_tol_normt, verbose=0
    )
    if not converged:
        raise Failure("the Λ equations of CCSD did not converge")
    return gradients.Gradients(cluster).kernel(*amplitudes, *multipliers, integrals)
