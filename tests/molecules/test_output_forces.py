"""Forces from real outputs, and from tables in each program's format that are put into real outputs."""

import lzma
import re
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from deltaml.molecules import outputs
from deltaml.units import BOHR

pytest.importorskip("cclib")

METHOXY = "right/g_methoxy_b2plypd3.out"
ORCA_DFT = "right/orca_water_pbe0_d3bj_freq.out"


@pytest.fixture(scope="module")
def output(shared):
    @cache
    def output(name):
        text = lzma.decompress((shared / "cases" / "outputs" / f"{name}.xz").read_bytes()).decode()
        return "".join(f"{line.rstrip()}\n" for line in text.splitlines())

    return output


def read(text):
    (frame,) = outputs.parse(text.splitlines())
    assert "energy" in frame.info
    return frame


def test_gaussian_forces_are_turned_as_gaussian_turns_them(output):
    """Its table for the standard orientation holds the gradient, despite the heading."""
    text = output(METHOXY)
    rows = text.partition("Forces in standard orientation:\n")[2].splitlines()[4:9]
    assert_allclose(read(text).vectors["forces"] * BOHR, -np.loadtxt(rows)[:, 2:], atol=2e-9)


def test_gaussian_gives_the_last_step_of_an_optimisation(output):
    text = output("right/g_hcn_triplet_optfreq.out")
    optimisation = "".join(text.partition("Normal termination of Gaussian")[:2])
    assert_allclose(read(optimisation).vectors["forces"], read(text).vectors["forces"], atol=1e-5)


def test_gaussian_forces_do_the_work_between_two_steps(output):
    text = output("right/g09_opt_unconverged.log")
    ends = [match.start() for match in re.finditer("Cartesian Forces:", text)]
    first, second = (read(text[:end] + "\n Normal termination of Gaussian") for end in ends[:2])
    mean_force = (first.vectors["forces"] + second.vectors["forces"]) / 2
    work = np.sum(mean_force * (second.positions - first.positions))
    assert work == pytest.approx(float(first.info["energy"]) - float(second.info["energy"]), rel=0.1)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Input orientation", "Nothing"),
        ("1.309136", "1.319136"),  # another geometry
        ("0.000002300", "0.020002300"),  # a net force
        ("0.000002300", "***********"),
    ],
)
def test_doubtful_forces_cost_nothing_else(output, old, new):
    frame = read(output(METHOXY).replace(old, new))
    assert not frame.vectors
    assert frame.info == read(output(METHOXY)).info


@pytest.mark.parametrize(
    "name",
    [
        "right/g_ethene_cbsqb3.log",
        "g4mp2_summary/g4mp2_85_methanol.out",
        "right/orca_anion_ts_optfreq.out",
        "other_programs/xtb_dvb_opt.out",
    ],
)
def test_no_forces_from_a_stage_or_an_earlier_step(output, name):
    assert not read(output(name)).vectors


def rows(label, table, first=1):
    return "".join(
        label.format(place) + "".join(f"{number:15.9f}" for number in row) + "\n"
        for place, row in enumerate(table, first)
    )


def orca(heading):
    return lambda gradient, _: f"\n{heading}\n" + rows("{:4}   H   :", gradient) + "\n"


def orca_mp2(gradient, _):
    return "\nThe final MP2 gradient\n" + rows("{:3}:", gradient, 0) + "\n"


def psi4(gradient, _):
    return "\n  -Total Gradient:\n     Atom  X  Y  Z\n    ------   -----\n" + rows("{:8}", gradient) + "\n"


def qchem(gradient, _):
    blocks = [gradient[start : start + 6] for start in range(0, len(gradient), 6)]
    return "\n Gradient of SCF Energy\n" + "".join("     1     2\n" + rows("{:5}", block.T) for block in blocks)


def nwchem(gradient, positions):
    table = np.hstack([positions / BOHR, gradient])[:, [1, 2, 0, 4, 5, 3]]  # in another orientation
    return (
        "\n     DFT ENERGY GRADIENTS\n\n    atom  coordinates  gradient\n  x y z x y z\n" + rows("{:4} C", table) + "\n"
    )


def molpro(level):
    heading = f"\n {level} GRADIENT FOR STATE 1.1\n\n Atom     dE/dx     dE/dy     dE/dz\n\n"
    return lambda gradient, _: heading + rows("{:4}", gradient) + "\n"


ORCA_SCF = orca("CARTESIAN GRADIENT\n------------------\n")
ORCA_FINAL = "FINAL SINGLE POINT ENERGY"
AS_GRADIENT = (r"\benergy\(", "gradient(")


@pytest.mark.parametrize(
    ("name", "after", "table", "edit", "usable"),
    [
        (ORCA_DFT, ORCA_FINAL, ORCA_SCF, None, True),
        ("right/orca6_water_mp2.out", "MP2 TOTAL ENERGY", orca_mp2, None, True),
        ("right/orca6_water_mp2.out", ORCA_FINAL, ORCA_SCF, None, False),
        ("right/orca6_water_ccsdt.out", ORCA_FINAL, ORCA_SCF, None, False),
        ("right/orca6_water_ccsdt.out", ORCA_FINAL, orca("CARTESIAN GRADIENT (NUMERICAL)\n-----"), None, True),
        ("orca_tddft/dvb_td.out", ORCA_FINAL, ORCA_SCF, None, False),
        ("other_programs/psi4_dvb_d3.out", "Total Energy =", psi4, AS_GRADIENT, True),
        ("other_programs/psi4_water_ccsdt.out", "Total Energy =", psi4, None, False),
        ("other_programs/qchem_dvb_d3.out", "Sum of atomic charges", qchem, None, True),
        ("other_programs/qchem_water_ccsdt.out", "Sum of atomic charges", qchem, None, False),
        ("other_programs/nwchem_dvb_d3.out", "Total DFT energy", nwchem, None, True),
        ("other_programs/nwchem_water_ccsdt.out", "Total SCF energy", nwchem, None, False),
        ("other_programs/molpro_dvb_d3.out", "1.1 Dipole moment", molpro("SCF"), None, True),
        ("other_programs/molpro_water_ccsdt.out", "!CCSD(T) total", molpro("CCSD(T)"), None, True),
        ("other_programs/molpro_water_ccsdt.out", "!CCSD(T) total", molpro("SCF"), None, False),
    ],
)
def test_a_gradient_counts_only_for_the_final_energy(output, name, after, table, edit, usable):
    text = re.sub(*edit, output(name)) if edit else output(name)
    plain = read(text)
    gradient = 0.01 * (plain.positions - plain.positions.mean(axis=0))
    place = text.index("\n", text.rindex(after))
    frame = read(text[:place] + table(gradient, plain.positions) + text[place:])
    assert frame.info == plain.info
    assert not plain.vectors
    if usable:
        assert_allclose(frame.vectors["forces"], -gradient / BOHR, atol=1e-8)
    else:
        assert not frame.vectors


def test_a_torque_gives_no_forces(output):
    text = output(ORCA_DFT)
    positions = read(text).positions
    twist = 0.01 * np.cross([0, 0, 1], positions - positions.mean(axis=0))
    assert not read(text + ORCA_SCF(twist, positions)).vectors
