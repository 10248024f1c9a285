import shutil
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltaml import read_molecules
from deltaml.errors import Refusal
from deltaml.molecules import outputs
from deltaml.molecules.checks import checked

pytest.importorskip("cclib")

RULE = " " + "-" * 69
ORCA_END = "****ORCA TERMINATED NORMALLY****\n"
GAUSSIAN_END = " Normal termination of Gaussian 16 at Mon Jan  1 00:00:00 2024.\n"
ORCA_THERMO = """Electronic energy                ...    -75.50000000 Eh
Zero point energy                ...      0.00850000 Eh       5.33 kcal/mol
Total Enthalpy                    ...    -75.48820000 Eh
Final Gibbs free energy         ...    -75.50840000 Eh
"""
GAUSSIAN_THERMO = """ Zero-point correction=                           0.008500 (Hartree/Particle)
 Sum of electronic and zero-point Energies=            -75.491500
 Sum of electronic and thermal Enthalpies=             -75.488200
 Sum of electronic and thermal Free Energies=          -75.508400
"""
THERMO = {"zpve": 0.0085, "u0": -75.4915, "h": -75.4882, "g": -75.5084}
RADICAL = {"charge": 0, "multiplicity": 2, "scf": -75.4, "homo": -0.3, "lumo": -0.1, "gap": 0.2}


def orca(keywords="UKS B3LYP D3BJ def2-SVP Opt", basis="def2-SVP", body="", tail=""):
    steps = [
        f"""CARTESIAN COORDINATES (ANGSTROEM)
---------------------------------
  O      0.000000    0.000000    0.000000
  H      0.000000    0.000000    {z:.6f}

 Total Charge           Charge          ....    0
 Multiplicity           Mult            ....    2
               *           SCF CONVERGED AFTER   6 CYCLES          *
Total Energy       :          {scf:.8f} Eh           -2051.73843 eV
ORBITAL ENERGIES
----------------
                 SPIN UP ORBITALS
  NO   OCC          E(Eh)            E(eV)
   0   1.0000      -0.600000       -16.3268
   1   1.0000      -0.350000        -9.5240
   2   0.0000       0.050000         1.3606
*Only the first 10 virtual orbitals were printed.

                 SPIN DOWN ORBITALS
  NO   OCC          E(Eh)            E(eV)
   0   1.0000      -0.300000        -8.1634
   1   0.0000      -0.100000        -2.7211
*Only the first 10 virtual orbitals were printed.
{body}
FINAL SINGLE POINT ENERGY       {scf - 0.100000000012:.12f}
"""
        for z, scf in [(1.1, -75.3), (0.97, -75.4)]
    ]
    head = f"   * O   R   C   A *\nYour calculation utilizes the basis: {basis}\n|  1> ! {keywords} # MP2\n"
    return head + "".join(steps) + tail + ORCA_END


def gaussian(route="opt b3lyp/6-31g(d)", scf="UB3LYP", body="", z=0.97):
    return f""" Entering Gaussian System, Link 0=g16
{RULE}
 #p {route}
{RULE}
 Charge =  0 Multiplicity = 2
                         Standard orientation:
{RULE}
 Center     Atomic      Atomic             Coordinates (Angstroms)
 Number     Number       Type             X           Y           Z
{RULE}
      1          8           0        0.000000    0.000000    0.000000
      2          1           0        0.000000    0.000000    {z:.6f}
{RULE}
 Standard basis: 6-31G(d) (6D, 7F)
 SCF Done:  E({scf}) =  -75.4000000000     A.U. after   10 cycles
 Alpha  occ. eigenvalues --   -0.60000  -0.35000
 Alpha virt. eigenvalues --    0.05000
  Beta  occ. eigenvalues --   -0.30000
  Beta virt. eigenvalues --   -0.10000   0.06000
{body}{GAUSSIAN_END}"""


@pytest.fixture
def read(tmp_path):
    def read(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return read_molecules(tmp_path)

    return read


MP2 = " E2 =    -0.1000000000D+00 EUMP2 =    -0.75500000000012D+02\n"
CCSD = MP2 + " DE(Corr)= -0.12000000     E(CORR)=     -75.520000000     Delta=-1.00D-08\n"
G4 = """ E(ZPE)=                     0.008500 E(Thermal)=                 0.010000
 G4(0 K)=                  -75.491500 G4 Energy=                 -75.489100
 G4 Enthalpy=              -75.488200 G4 Free Energy=            -75.508400
"""


@pytest.mark.parametrize(
    ("text", "method", "values"),
    [
        (orca(tail=ORCA_THERMO), "ORCA B3LYP D3BJ/DEF2-SVP", {"energy": -75.500000000012, **THERMO}),
        (
            orca("CCSD(T) TightSCF", body="E(MP2) ... -0.05\nE(TOT) ... -75.49\nE(CCSD(T)) ... -75.5"),
            "ORCA CCSD(T)/DEF2-SVP",
            {"energy": -75.500000000012, "cc": -75.5},
        ),
        (gaussian(body=GAUSSIAN_THERMO), "Gaussian B3LYP/6-31G(D)", {"energy": -75.4, **THERMO}),
        (gaussian("b3lyp empiricaldispersion=g\n d3bj"), "Gaussian B3LYP GD3BJ/6-31G(D)", {"energy": -75.4}),
        (gaussian("mp2", "UHF", MP2), "Gaussian MP2/6-31G(D)", {"energy": -75.500000000012, "mp2": -75.500000000012}),
        (
            gaussian(body=GAUSSIAN_THERMO, z=1.1)
            + gaussian("ccsd(t)", "ROHF", CCSD + " CCSD(T)= -0.75530000001D+02\n"),
            "Gaussian CCSD(T)/6-31G(D)",
            {"energy": -75.530000001, "cc": -75.530000001, "mp2": -75.500000000012},
        ),
        (
            gaussian("b2plyp", "UB2PLYP", " E2(B2PLYP) =    -0.1000000000D+00 E(B2PLYP) =    -0.755000000D+02\n"),
            "Gaussian B2PLYP/6-31G(D)",
            {"energy": -75.5},
        ),
    ],
)
def test_last_geometry_and_its_energies(read, text, method, values):
    (molecule,) = read({"job.out": text})
    assert (molecule.id, molecule.formula, molecule.positions[1, 2]) == ("job", "HO", 0.97)
    assert molecule.info.pop("method") == method
    assert {key: float(value) for key, value in molecule.info.items()} == RADICAL | values


def test_composite_method(read):
    info = read({"job.log": gaussian("g4", "UHF", MP2 + G4)})[0].info
    assert {key: float(info[key]) for key in (*THERMO, "energy")} == THERMO | {"energy": -75.5}
    assert info["method"] == "Gaussian G4"
    assert "mp2" not in info


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (orca().removesuffix(ORCA_END), "ORCA did not terminate normally"),
        (orca()[: orca().rindex("  H  ")], "ORCA did not terminate normally"),
        (orca(tail="SCF NOT CONVERGED AFTER 125 CYCLES\n"), "the SCF did not converge"),
        (orca(tail="FINAL SINGLE POINT ENERGY -75.1 (Wavefunction not fully converged!)\n"), "the wavefunction did"),
        (orca(tail="The optimization did not converge but reached the maximum\n"), "the optimisation did not"),
        (gaussian() + " Link1:  Proceeding to internal job step number  2.\n", "Gaussian did not terminate"),
        (gaussian().replace("ity = 2", "ity = 1").removesuffix(GAUSSIAN_END), "Gaussian did not terminate"),
        (gaussian(body=" Optimization stopped.\n"), "the optimisation did not converge"),
        (gaussian().replace(" SCF Done", " >>>>>>>>>> Convergence criterion not met.\n SCF Done"), "the SCF did not"),
    ],
)
def test_a_failed_job_keeps_only_its_geometry(read, text, cause):
    failed, good = read({"a.out": text, "b.out": orca("PBE")})
    assert failed.info.pop("failed").startswith(cause)
    assert (failed.formula, failed.info) == ("HO", {"charge": "0"})
    assert "failed" not in good.info


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.out": orca()[:150]}, r"a.out, line \d+: the output ends without a geometry"),
        ({"a.out": orca().replace("0.970000", "********")}, r"a.out, line \d+: the table of coordinates"),
        ({"slurm-1.out": "done\n"}, "slurm-1.out, line 1: not an output of ORCA or Gaussian"),
        ({"a.out": orca(), "b.out": orca("B3LYP")}, "a.out was run with ORCA B3LYP D3BJ.*b.out with ORCA B3LYP/"),
        ({"a.out": orca("HF"), "b.out": orca("HF", "cc-pVDZ")}, "DEF2-SVP, but b.out with ORCA HF/CC-PVDZ"),
        ({"a.log": gaussian(), "b.log": gaussian(scf="UPBE1PBE")}, "a.log .* b.log"),
    ],
)
def test_refusals(read, files, message):
    with pytest.raises(Refusal, match=message):
        read(files)


def test_only_jobs_are_read_from_folders_and_archives(read, tmp_path, tmp_path_factory):
    atom = "1\n\nH 0 0 0\n"
    files = {"a.out": orca(), "a_2.out": orca("d3bj b3lyp RKS PAL8 Freq DefGrid3 def2/J"), "a_3.xyz": atom}
    strays = {"a.xyz": atom, "a_trj.xyz": atom * 2, "a_atom53.out": orca("HF"), "slurm-123.out": "\0", "run.log": ""}
    assert [molecule.id for molecule in read(files | strays)] == ["a", "a_2", "a_3"]
    archive = shutil.make_archive(tmp_path_factory.mktemp("packed") / "jobs", "gztar", tmp_path)
    assert [molecule.id for molecule in read_molecules(archive)] == ["a", "a_2", "a_3"]


def test_without_cclib(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "cclib", None)
    with pytest.raises(Refusal, match=r"a\.out.*pip install cclib"):
        read({"a.out": orca()})


@settings(max_examples=300)
@given(st.sampled_from([orca(tail=ORCA_THERMO), gaussian(body=CCSD), gaussian(body=G4)]), st.data())
def test_damage_raises_nothing(text, data):
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        patch = data.draw(st.sampled_from(["9" * 30, " nan ", " 1e308 "]) | st.text(" \n019-.*", max_size=4))
        text = text[:start] + patch + text[start + data.draw(st.integers(0, 30)) :]
    (frame,) = checked(outputs.parse(text.split("\n")), None)
    assert frame.fault or ("energy" in frame.info) != ("failed" in frame.info)
