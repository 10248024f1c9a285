import csv
import lzma
import math
import re
import shutil
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltaml import read_molecules
from deltaml.errors import Refusal
from deltaml.molecules import outputs
from deltaml.molecules.checks import checked
from deltaml.molecules.outputs.conditions import shared_conditions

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


def read_text(text):
    (frame,) = checked(outputs.parse(text.split("\n")), None)
    assert not frame.fault
    return frame


def archive(fields):
    return f" 1\\1\\HOST\\SP\\\\Version=G16\\{fields}\\RMSD=1.0e-09\\\\@\n\n"


# The numbers of methanol's G4 summary in RMG-Py's test data, as Gaussian 16 A.03 labels them.
G4_OUT_OF_STEP = """ Temperature=              298.150000 Pressure=                      1.000000
 E(ZPE)=                     0.050463 E(Thermal)=                    0.053794
 E(QCISD(T))=             -115.374482 E(Empiric)=                   -0.048629
 E(CCSD(T))=                -0.048629 E(Empiric)=                   -0.012034
 DE(Plus)=                  -0.110133 DE(2DF)=                      -0.143942
 E(Delta-G3XP)=             -0.013007 DE(HF)=                     -115.651764
 G4(0 K)=                 -115.648433 G4 Energy=                  -115.647489
 G4 Enthalpy=             -115.674511 G4 Free Energy=

"""


@pytest.mark.parametrize("entry", [archive("G4=-115.6517642"), ""])
def test_g4_with_labels_out_of_step(entry):
    info = read_text(gaussian("g4", "UHF", G4_OUT_OF_STEP + entry)).info
    assert [info[key] for key in ("u0", "h", "g")] == ["-115.651764", "-115.647489", "-115.674511"]
    assert info["energy"] == "-115.702227"


def test_g2_is_not_the_g2mp2_that_it_also_prints():
    totals = """ {0}(0 K)=  {1:.6f} {0} Energy=  {2:.6f}\n {0} Enthalpy=  {3:.6f} {0} Free Energy=  {4:.6f}\n"""
    summary = " Temperature=  298.150000 Pressure=  1.000000\n E(ZPE)=  0.008500 E(Thermal)=  0.010856\n"
    for name, u0 in [("G1", -75.64), ("G2", -75.65), ("G2MP2", -75.66)]:
        summary += totals.format(name, u0, u0 + 0.002356, u0 + 0.0033, u0 - 0.017)
    info = read_text(gaussian("g2", "UHF", summary + archive("G1=-75.64\\G2=-75.65\\G2MP2=-75.66"))).info
    assert (info["method"], info["u0"]) == ("Gaussian G2", "-75.650000")


def analysis(atm=1):
    """Thermochemistry that starts from the energy -75.4."""
    return f" Temperature   298.150 Kelvin.  Pressure   {atm:.5f} Atm.\n" + GAUSSIAN_THERMO.replace("-75.49", "-75.39")


def with_block(block):
    return orca().replace("# MP2\n", f"\n|  2> {block}\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (gaussian("g4", "UHF", G4_OUT_OF_STEP + archive("G4=-115.66")), "contradicts its archive"),
        (gaussian("g4", "UHF", G4_OUT_OF_STEP.replace("-0.110133", "-0.120133")), "the sum of its terms"),
        (gaussian(body=archive("HF=-75.4\\MP2=-75.6")), "the archive entry gives -75.6"),
        (gaussian(body=analysis().replace("75.3915", "75.2915")), "the thermochemistry gives"),
        (orca().replace("Total Energy", "TOTAL SCF ENERGY\nTotal Energy"), "the sum of its terms"),
        (gaussian("b3lyp/sto-3g counterpoise=2"), "counterpoise"),
        (gaussian("b3lyp/sto-3g charge"), "point charges"),
        (gaussian("oniom(b3lyp/sto-3g:uff)"), "ONIOM"),
        (gaussian("casscf(2,2)/sto-3g"), "multireference"),
        (gaussian("cis(d,nstates=2)/sto-3g"), "excited-state"),
        (gaussian("ccsd/sto-3g", "UHF"), "correlated method"),
        (gaussian("eomccsd/sto-3g", "UHF", CCSD + " Total Energy, E(CIS/TDA) =  -75.1\n"), "excited-state"),
        (with_block('%pointcharges "water.pc"'), "point charges"),
        (with_block("%casscf nel 3 norb 3 nroots 2 end"), "several states"),
        (orca("STEOM-DLPNO-CCSD"), "excited-state"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_no_guess(text, cause):
    info = read_text(text).info
    assert cause in info["failed"]
    assert not {"energy", "scf", "u0", "homo", "method"} & set(info)


def test_displaced_points_of_numerical_frequencies_are_passed_over():
    reference = gaussian("b3lyp freq=numer").removesuffix(GAUSSIAN_END)
    displaced = gaussian(z=0.971).replace("-75.4000000000", "-75.3999").partition("Multiplicity = 2\n")[2]
    ending = f" Original coordinates restored.\n - Thermochemistry -\n{analysis()}{archive('HF=-75.4')}"
    frame = read_text(reference + displaced.replace(GAUSSIAN_END, ending + GAUSSIAN_END))
    assert (float(frame.info["energy"]), frame.positions[1, 2]) == (-75.4, 0.97)
    assert "g" in frame.info


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (gaussian("mp2", "UHF", MP2), gaussian("mp2=fc pop=full 6d", "UHF", MP2), True),
        (gaussian("mp2", "UHF", MP2), gaussian("mp2(full)/6-31g*", "UHF", MP2), False),
        (gaussian("b3lyp"), gaussian("b3lyp 5d"), False),
        (gaussian("b3lyp"), gaussian("b3lyp iop(3/76=1000001500)"), False),
        (orca("DLPNO-CCSD(T)"), orca("DLPNO-CCSD(T) NormalPNO FrozenCore LargePrint"), True),
        (orca("DLPNO-CCSD(T)"), orca("DLPNO-CCSD(T) TightPNO"), False),
        (orca("PBE D3", "6-31G*"), orca("PBE D3BJ", "6-31G(d)"), True),
    ],
    ids=lambda value: "",
)
def test_only_what_changes_an_energy_is_compared(first, second, same):
    assert (read_text(first).method == read_text(second).method) == same


def test_core_levels_printed_as_asterisks():
    core = " Alpha  occ. eigenvalues -- **********-482.71234-100.12345\n Alpha  occ."
    info = read_text(gaussian().replace(" Alpha  occ.", core)).info
    assert (float(info["homo"]), float(info["lumo"])) == (-0.3, -0.1)


@pytest.fixture
def cases(shared):
    return shared / "cases" / "outputs"


def unpacked(path):
    return lzma.decompress(path.read_bytes()).decode()


@pytest.mark.parametrize("folder", ["right", "other_programs"])
def test_real_outputs(cases, folder):
    with (cases / folder / "expected.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert len(rows) >= 9
    for row in rows:
        (molecule,) = read_molecules(cases / folder / row["file"])
        state = (molecule.formula, str(molecule.charge), str(molecule.multiplicity))
        assert state == (row["formula"], row["charge"], row["multiplicity"]), row["file"]
        if row["energy_hartree"]:
            assert float(molecule.info["energy"]) == pytest.approx(float(row["energy_hartree"]), abs=1e-9), row["file"]
        else:
            assert "energy" not in molecule.info
            assert molecule.info["failed"]


@pytest.mark.parametrize(
    ("path", "method", "values"),
    [
        (
            "g4mp2_summary",
            "Gaussian G4MP2",
            {"u0": -115.571053, "h": -115.566778, "g": -115.593799, "energy": -115.621516},
        ),
        ("mp5", "Gaussian MP5/STO-3G", {"energy": -75.017172934}),
        ("orca_tddft/dvb_td.out.xz", "ORCA B3LYP EXCITED STATE 1/STO-3G", {"scf": -382.055107107}),
        ("orca_mrci/O2_MRCI.log.xz", "ORCA CASSCF MRCI/AUG-CC-PVTZ", {"energy": -150.132440347903}),
    ],
)
def test_real_methods(cases, path, method, values):
    (molecule,) = read_molecules(cases / path)
    assert molecule.info["method"] == method
    assert {key: float(molecule.info[key]) for key in values} == pytest.approx(values, abs=1e-8)


def test_real_sets(cases):
    energies = [float(molecule.info["energy"]) for molecule in read_molecules(cases / "pop_full")]
    assert sorted(energies) == [-382.308266602, -382.308241783]
    assert [molecule.id for molecule in read_molecules(cases / "xtb_g98")] == ["dvb_ir"]
    for folder in ("orca_tddft", "two_solvent_models"):
        with pytest.raises(Refusal, match="must have one method"):
            read_molecules(cases / folder)


def test_programs_agree_on_one_molecule(cases):
    """Psi4, NWChem and Q-Chem ran water at one geometry with HF/STO-3G. Molpro's is in bohr."""
    folder = cases / "other_programs"
    for program in ("psi4", "nwchem", "qchem"):
        (water,) = read_molecules(folder / f"{program}_water_ccsdt.out.xz")
        assert math.dist(*water.positions[:2]) == pytest.approx(0.99)
        assert float(water.info["scf"]) == pytest.approx(-74.96432877, abs=1e-8)
        assert float(water.info["gap"]) == pytest.approx(0.959, abs=1e-3)
    (water,) = read_molecules(folder / "molpro_water_ccsdt.out.xz")
    assert math.dist(*water.positions[:2]) == pytest.approx(0.97897784)


def test_a_real_output_cut_short_has_no_energy(cases):
    for path in (cases / "other_programs").glob("*.xz"):
        lines = unpacked(path).splitlines()
        for share in (0.3, 0.6, 0.9):
            (frame,) = outputs.parse(lines[: int(share * len(lines))])
            assert frame.fault or "terminate normally" in frame.info["failed"], path.name


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("psi4_water_ccsdt", "'ccsd(t)'", "'ccsd(t)', bsse_type='cp'", "counterpoise"),
        ("psi4_water_ccsdt", "'ccsd(t)'", "'eom-ccsd'", "EOM-CCSD"),
        ("psi4_water_ccsdt", "'ccsd(t)'", "'mp2/cc-pv[dt]z'", "extrapolation"),
        ("psi4_dvb_d3", "and wave function converged", "and/or wave function did not converge", "did not converge"),
        ("qchem_dvb_d3", "$rem", "$external_charges\n0 0 9 1\n$end\n$rem", "point charges"),
        ("qchem_dvb_d3", "$rem", "$rem\njobtype\tbsse", "counterpoise"),
        ("qchem_water_ccsdt", "= ccsd(t)", "= eom-ccsd", "EOM-CCSD"),
        ("nwchem_dvb_d3", "Total iterative time", "NWChem TDDFT Module", "excited"),
        ("molpro_water_ccsdt", "!CCSD(T) total", "!MRCI STATE 1.1", "MRCI"),
        ("molpro_water_ccsdt", "-76.24083806", "-76.25083806", "the closing table"),
        ("xtb_dvb_opt", "GEOMETRY OPTIMIZATION CONVERGED", "FAILED TO CONVERGE GEOMETRY", "did not converge"),
    ],
)
def test_no_guess_in_other_programs(cases, name, old, new, cause):
    info = read_text(unpacked(cases / "other_programs" / f"{name}.out.xz").replace(old, new)).info
    assert cause in info["failed"]
    assert "energy" not in info


def test_a_pseudopotential_does_not_change_the_element(cases):
    text = unpacked(cases / "other_programs" / "molpro_water_ccsdt.out.xz")
    frame = read_text(text.replace("1  O       8.00", "1  TE     24.00"))
    assert frame.numbers.tolist() == [52, 1, 1]


def test_files_beside_an_xtb_job(cases, read):
    optimisation = unpacked(cases / "other_programs" / "xtb_dvb_opt.out.xz")
    single_point = optimisation.replace("final structure:", "")
    atom = "1\n\nH 0 0 0\n"
    files = {"job.out": optimisation, "dvb_opt.xyz": atom, "xtbopt.xyz": atom, "h.out": single_point, "h.xyz": atom}
    assert [(molecule.id, molecule.formula) for molecule in read(files)] == [("h", "H"), ("job", "C10H10")]


def test_enthalpies_of_two_temperatures_are_refused(cases):
    molecules = read_molecules(cases / "two_temperatures")
    shared_conditions(molecules, "energy")
    shared_conditions(molecules[:1] * 2, "g")
    for key in ("h", "G"):
        with pytest.raises(Refusal, match=r"298\.15 K in Al_298K.* 400 K in Al_400K"):
            shared_conditions(molecules, key)


def test_pressure_matters_to_the_free_energy_alone(read):
    molecules = read({f"{atm}.log": gaussian(body=analysis(atm)) for atm in (1, 24)})
    shared_conditions(molecules, "h")
    with pytest.raises(Refusal, match=r"1 atm .* 24 atm"):
        shared_conditions(molecules, "g")


def test_dummy_atoms_of_a_z_matrix_are_left_out():
    dummy = "      2         -1           0        1.000000    0.000000    0.000000\n"
    text = gaussian().replace("Standard orientation", "Z-Matrix orientation")
    frame = read_text(text.replace("      2          1 ", dummy + "      3          1 "))
    assert frame.numbers.tolist() == [8, 1]
    assert frame.positions[1].tolist() == [0, 0, 0.97]


def other_program(cases, name):
    lines = unpacked(cases / "other_programs" / f"{name}.out.xz").splitlines()
    return "\n".join(line.rstrip() for line in lines) + "\n"


def edited(text, pattern, replacement):
    text, count = re.subn(pattern, replacement, text)
    assert count
    return text


@pytest.mark.parametrize(
    ("name", "pattern", "replacement"),
    [
        pytest.param("psi4_water_ccsdt", r"\)\n+(-{74}\n)", r")\1", id="Psi4 input without a last line break"),
        pytest.param("psi4_water_ccsdt", r"(molecule )", "# " + "-" * 74 + r"\n\1", id="Psi4 input with a rule"),
        pytest.param("psi4_dvb_d3", r" +Blend: .*\n", "", id="Psi4 1.0"),
        pytest.param("qchem_dvb_d3", r"User input:", "User input: 2 of 2", id="Q-Chem with numbered jobs"),
        pytest.param("qchem_water_ccsdt", r"\$end\n+(-{60})", r"$end\1", id="Q-Chem input without a last line break"),
    ],
)
def test_other_layouts_give_the_same_values(cases, name, pattern, replacement):
    text = other_program(cases, name)
    assert read_text(edited(text, pattern, replacement)).info == read_text(text).info


def test_q_chem_without_its_input_is_not_taken_for_hartree_fock(cases):
    text = edited(other_program(cases, "qchem_dvb_d3"), "User input:", "")
    assert "$rem" in read_text(text).info["failed"]


MOLPRO_OPTIMISATION = """
 ITER.   ENERGY(OLD)    ENERGY(NEW)      DE          GRADMAX
   1   -76.24083806   -76.24120000    -0.00036194  0.01000000
   2   -76.24120000   -76.24130507    -0.00010507  0.00010000

 END OF GEOMETRY OPTIMIZATION.

 Current geometry (xyz format, in Angstrom)

    3
 {title}
 O          0.0000000000        0.0000000000        0.0000000000
 H          0.9660000000        0.0000000000        0.0000000000
 H         -0.2000000000        0.9450000000        0.0000000000

 PROGRAM * HESSIAN
 FREQUENCIES * CALCULATION OF NORMAL MODES FOR CCSD(T)
 Zero point energy:  0.02150000 [H]     4718.70 [1/CM]
 Molpro calculation terminated
"""


@pytest.mark.parametrize(
    "title", ["CCSD(T)/CC-PVDZ  ENERGY=-76.24130507", "CCSD(T)/O=CC-PVDZ,H=CC-PVDZ  ENERGY=-76.24"]
)
def test_molpro_optimisation_without_a_heading(cases, title):
    """Version 2018 prints no `PROGRAM * OPT`, and a long title loses digits of the energy."""
    frame = read_text(other_program(cases, "molpro_water_ccsdt") + MOLPRO_OPTIMISATION.format(title=title))
    assert (frame.info["energy"], frame.info["u0"]) == ("-76.24130507", "-76.21980507")
    assert frame.positions[1, 0] == 0.966
    assert "scf" not in frame.info


def test_nwchem_optimisation_with_numerical_gradients(cases):
    """The last energy in the output is that of a displaced point."""
    steps = "NWChem Geometry Optimization\nNWChem Numerical Gradients Module\n@    3     -75.01790000 -5.9D-07\n"
    text = edited(other_program(cases, "nwchem_water_ccsdt"), r"(?= +CITATION)(?<=\n)", steps)
    info = read_text(text).info
    assert (info["method"], info["energy"]) == ("NWChem CCSD(T)/STO-3G", "-75.01790000")
    assert not {"scf", "cc", "homo"} & set(info)


def test_nwchem_shells_and_range_separation_are_compared(cases):
    text = other_program(cases, "nwchem_dvb_d3")
    block = "Range-Separation Parameters\n ---\n Alpha : 0.19\n Beta : 0.46\n Gamma : {}\n\n"
    tuned = [edited(text, "(?=Grid Information)", block.format(gamma)) for gamma in (0.33, 0.25)]
    spherical = edited(text, r"\(cartesian\)", "(spherical)")
    assert len({read_text(each).method for each in (text, spherical, *tuned)}) == 4


def test_psi4_numerical_frequencies_after_a_run_at_another_level(cases):
    """Version 1.2 numbers its displacements, and runs the undisplaced molecule last."""
    text = other_program(cases, "psi4_water_ccsdt")
    start = re.search(r"\n +SCF\n", text).start()
    end = text.rindex("\n", 0, text.index("exiting successfully"))
    reference = text[start:end]
    earlier = reference.replace("total energy", "")
    displaced = edited(reference, "-75.01783488", "-75.01783000")
    ending = "\nComputing second-derivative from gradients\nEnergy without displacement: -75.01783488\n"
    runs = f"{earlier}\nLoading displacement 1 of 2{displaced}\nLoading displacement 2 of 2{reference}{ending}"
    assert read_text(text[:start] + runs + text[end:]).info == read_text(text).info
