import numpy as np
import pytest
from pyscf import gto, scf
from pyscf.dispersion.dftd4 import DFTD4Dispersion
from support import _qm9_head, calculated, g2, write_study

from deltaml.errors import Refusal
from deltaml.levels.calculators import Failure, qm9_basis
from deltaml.molecules.ground_states import atom_multiplicity
from deltaml.molecules.molecule import Molecule
from deltaml.study.loading import load_study

HARTREE = 627.509474


def energy(molecule, method, **options):
    return calculated(method, molecule, **options)["value"] / HARTREE


def atom(symbol):
    number = gto.charge(symbol)
    return Molecule(symbol, np.array([number]), np.zeros((1, 3)), 0, atom_multiplicity(number))


def read_level(folder, **level):
    levels = {"level": {"basis": "sto-3g"} | level}
    return load_study(write_study(folder, 2, levels=levels, targets=["level"], baselines=["none"])).levels["level"]


@pytest.mark.parametrize(
    ("name", "dispersion", "cause"),
    [
        ("wb97x", "d3bj", "refitted"),
        ("wb97x", "d3zero", "refitted"),
        ("wb97x-d3bjatm", None, "refitted"),
        ("wb97x-v", "d4", "VV10"),
        ("b97m-v", "d3bj", "VV10"),
        ("wb97m-v-d3bj", None, "VV10"),
        ("pbe-d3bj", "d4", "dispersion"),
        ("b97-d", None, "dispersion: d3bj"),
        ("B97D", None, "dispersion: d3bj"),
        ("gga_xc_b97_d", None, "dispersion: d3bj"),
        ("wb97xd", None, "leave out"),
        ("wb97xd3", None, "leave out"),
        ("b973c", "d3bj", "b97-3c"),
        ("ssb_d,pbe", None, "D2"),
        ("optb88_vdw,lda_c_pw", None, "leave out"),
    ],
)
def test_dispersion_is_never_doubled_missing_or_another_functionals(tmp_path, name, dispersion, cause):
    with pytest.raises(Refusal, match=cause):
        read_level(tmp_path, compute=name, dispersion=dispersion)


@pytest.mark.parametrize(
    ("name", "dispersion"),
    [("b97-d", "d3bj"), ("wb97x-d3bj", None), ("wb97x", None), ("wb97x", "d4"), ("b97-3c", None), ("pbe-d4", "d4")],
)
def test_sound_pairs_are_accepted(tmp_path, name, dispersion):
    assert read_level(tmp_path, compute=name, dispersion=dispersion).compute == name


def test_wb97x_takes_its_own_d4_parameters():
    """They are those of Caldeweyher et al., J. Chem. Phys. 150, 154122 (2019)."""
    water = g2("H2O")
    model = DFTD4Dispersion(gto.M(atom=list(zip("OHH", water.positions, strict=True))), xc="hf")
    model.set_param(s6=1.0, s8=-0.07519516, a1=0.45094893, a2=6.78425255, s9=1.0)
    added = energy(water, "wb97x", basis="sto-3g", dispersion="d4") - energy(water, "wb97x", basis="sto-3g")
    assert added == pytest.approx(model.get_dispersion()["energy"], abs=1e-8)


@pytest.mark.parametrize(("symbol", "minority_d"), [("Fe", [0]), ("Co", [0, 2]), ("Ni", [-2, -1, 1])])
def test_a_free_atom_reaches_its_ground_configuration(symbol, minority_d):
    """Symmetry holds the reference in 3dⁿ4s², at a cost of a few mEh. The first solutions are 70 mEh above it."""
    system = gto.M(atom=symbol, basis="def2-svp", spin=5 - len(minority_d), symmetry=True, verbose=0)
    closed = {"s+0": (4, 4), "p-1": (2, 2), "p+0": (2, 2), "p+1": (2, 2)}
    d_shell = {f"d{m:+}": (1, int(m in minority_d)) for m in range(-2, 3)}
    reference = scf.UHF(system).run(irrep_nelec=closed | d_shell).e_tot
    assert -0.01 < energy(atom(symbol), "hf", basis="def2-svp") - reference < 1e-6


@pytest.mark.parametrize(("symbol", "basis"), [("H", "sto-3g"), ("He", "sto-3g"), ("F", "sto-3g"), ("C", "6-31g*")])
def test_a_stable_atom_keeps_its_energy(symbol, basis):
    plain = scf.HF(gto.M(atom=symbol, basis=basis, spin=atom(symbol).multiplicity - 1, verbose=0)).kernel()
    assert energy(atom(symbol), "hf", basis=basis) == pytest.approx(plain, abs=1e-8)


@pytest.mark.parametrize(
    ("symbol", "published"),
    {"H": -0.500273, "C": -37.846772, "N": -54.583861, "O": -75.064579, "F": -99.718730}.items(),
)
def test_gaussians_basis_gives_qm9s_atoms(symbol, published):
    assert energy(atom(symbol), "b3lyp", basis=qm9_basis.NAME) == pytest.approx(published, abs=3e-6)


@pytest.mark.parametrize("index", [0, 2, 4])
def test_gaussians_basis_gives_qm9s_molecules(index):
    molecule = _qm9_head()[index]
    assert energy(molecule, "b3lyp", basis=qm9_basis.NAME) == pytest.approx(float(molecule.info["e"]), abs=3e-6)


def test_the_plain_name_is_still_pyscfs_basis():
    plain = scf.HF(gto.M(atom="N", basis="6-31g(2df,p)", spin=3, verbose=0)).kernel()
    assert energy(atom("N"), "hf", basis="6-31g(2df,p)") == pytest.approx(plain, abs=1e-8)


def test_gaussians_basis_has_its_own_elements_and_kinds_of_function(tmp_path):
    with pytest.raises(Failure, match="only H, C, N, O, F"):
        energy(g2("SH2"), "hf", basis=qm9_basis.NAME)
    with pytest.raises(Refusal, match="remove `cartesian`"):
        read_level(tmp_path, compute="b3lyp", basis="6-31G(2df,p)-Gaussian", cartesian=True)
