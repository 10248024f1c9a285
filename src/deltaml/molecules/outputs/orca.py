"""ORCA. It prints one final energy, and the input that it echoes tells whose that is."""

import re
from decimal import Decimal

import numpy as np

from deltaml.molecules.outputs.forces import from_gradient
from deltaml.molecules.outputs.geometry import Geometry, through_cclib
from deltaml.molecules.outputs.patterns import NUMBER, decimal, from_last, last, last_group, plain, value, values
from deltaml.molecules.outputs.program import (
    ROUNDING,
    Failure,
    Program,
    Result,
    State,
    Values,
    confirm,
    frontier,
    method_name,
    not_understood,
    refuse_jobs,
)

# Keywords that choose the task, the numerics, the reference or the printing, or that spell out a default.
_NOT_THE_LEVEL = re.compile(
    r"""\w*(?:OPT(?:TS|H)?|FREQ|GRAD|SCF(?<!CASSCF)|CONV|PRINT\w*|GRID\w*|DIIS|SHIFT|DAMP|SYM|SYMMETRY|POP|FILE|TRAH|ITER)
    | SP | ENERGY | PAL\d+ | SCFCONV\d+ | (?:VERY|NORMAL)?(?:TIGHT|LOOSE|SLOPPY|STRONG|EXTREME)? | (?:R|U|RO)?(?:HF|KS)
    | DFT | (?:NO)?(?:RI|RIJCOSX|COSX|RIJK|RI-JK|RIJONX|AUTOSTART|MULLIKEN|LOEWDIN|MAYER) | AUTOAUX | .+/(?:J|JK|C)
    | MOREAD | HUECKEL | HCORE | PATOM | PMODEL | KEEP\w+ | BOHRS | ANGS | UNO | UCO | NBO | NPA | AIM | CHELPG
    | HIRSHFELD | MBIS | NMR | DIRECT | SCANTS | FROZENCORE | NORMALPNO | SPLIT-RI-J | (?:\w+-)?NEB-TS""",
    re.VERBOSE,
)
# Patterns of the input.
_NOT_UNDERSTOOD = {
    "a job with point charges or a field": r"% *POINTCHARGES|\bEFIELD\b|(?m:^ *Q +[-+.\d]+ +[-+.\d]+ +[-+.\d]+)",
    "an embedded calculation": r"% *QMMM|!.*(?:QM/|QMMM)",
    "this excited-state method": r"% *ROCIS|!.*(?:EOM-|ADC2|DELTASCF)|\bDO(?:ST)?EOM +TRUE",
    "a reaction path, trajectory or conformer search": r"!.*\b(?:IRC|MD|GOAT|NEB(?!-TS))\b",
    "a compound job from another file": r'% *COMPOUND +"',
}
_LABELS = {
    "energy": r"FINAL SINGLE POINT ENERGY",
    "scf": r"\nTotal Energy",
    "mp2": r"MP2 TOTAL ENERGY",
    "cc": r"\nE\((?:TOT|CCSD|CCSD\(T\))\)",
    "zpve": r"\nZero point energy",
    "h": r"\nTotal [Ee]nthalpy",
    "g": r"\nFinal Gibbs free en(?:ergy|thalpy)",
    "temperature": r"\nTemperature(?= +\.\.\. +\S+ K)",
    "pressure": r"\nPressure(?= +\.\.\. +\S+ atm)",
}
# Signs that the final energy has terms beyond the SCF energy and dispersion.
_FURTHER_TERMS = r"(?i)correlation|MP2|gCP|SRB|NL +Energy|CDS|outlying|CPCM|COSMO|DE\(CIS\)|CAS-?SCF|extrapol"
# Signs of an energy that the SCF's gradient does not belong to.
_BEYOND_SCF = r"(?i)MP2|correlation energy|\nE\(CORR\)|DE\(CIS\)|CAS-?SCF|MRCI|extrapol"
_TABLE_HEADING = r"CARTESIAN COORDINATES \(ANGSTROEM\)"
_GRADIENT_ROWS = r"\n(?:-+\n)?\n?(?P<atoms>(?: *\d+ *[A-Za-z]* *:.*\n)++)"


def _geometry(text: str) -> Geometry | None:
    return through_cclib("ORCA", last(_TABLE_HEADING + r"\n-+\n(?P<atoms>(?:.+\n)++)\n", text))


def _state(text: str) -> State | None:
    printed = last(r"\n Total Charge .* (-?\d{1,9})\n Multiplicity .* (\d{1,9})\n", text)
    match = printed or last(r"> *\* *[A-Za-z]+ +([-+]?\d{1,9}) +(\d{1,9})", text)
    return State(int(match[1]), int(match[2])) if match else None


def _result(text: str) -> Result:
    given = "\n".join(re.findall(r"\n\| *\d+>([^#\n]*)", text)).upper()
    refuse_jobs(_NOT_UNDERSTOOD, given)
    last_scf = from_last(r"\nTotal Energy +:", text)
    found = values(_LABELS, last_scf)
    electronic = value(r"\nElectronic energy", last_scf)
    if electronic is not None and found["zpve"] is not None:
        found["u0"] = electronic + found["zpve"]

    multireference = _multireference(given, text)
    if not multireference:
        refuse_jobs({"an SCF without iterations": r"!.*\bNOITER\b"}, given)
        found |= _orbitals(last_scf)
        _check_sum(found, text)
    basis = last_group(r"utilizes the basis: *(\S+)", text)
    solvent = _solvent(text)
    words = _keywords(given) | multireference
    words = {word for word in words if word != basis and not (solvent and re.match(r"C?PCM|SMD", word))}
    level = sorted(words) or ["HF"]
    return Result(method_name([*level, _excited_state(last_scf), solvent], basis), found)


def _keywords(given: str) -> set[str]:
    """The words of the input that name the level of theory."""
    words = " ".join(re.findall(r"(?m)^ *!(.*)", given)).replace("!", " ").split()
    words += re.findall(r"\b(?:FUNCTIONAL|EXCHANGE|CORRELATION|CITYPE) +(\S+)", given)
    parameters = re.findall(
        r"\b(SCALHFX|SCALDFX|SCALGGAC|SCALLDAC|SCALMP2C|RANGESEPMU|D3[SA][1268]) +(\d+\.\d+)", given
    )
    words += [f"{name}={plain(number)}" for name, number in parameters]
    if re.search(r"\bFC_NONE\b", given):
        words.append("NOFROZENCORE")
    return {"D3BJ" if word == "D3" else word for word in words if not _NOT_THE_LEVEL.fullmatch(word)}


def _multireference(given: str, text: str) -> set[str]:
    """The methods that blocks ask for. Only a job for one state, of the molecule's own spin, has a plain energy."""
    words = set(re.findall(r"% *(CASSCF|MRCI|ICE)\b", given))
    if not words:
        return words
    blocks = set(re.findall(r"BLOCK +\d+ MULT= *(\d+) NROOTS= *(\d+)", text))
    state = _state(text)
    own_state = {(str(state.multiplicity), "1")} if state else set()
    if blocks - own_state or re.search(r"\bNROOTS +(?!1\s)", given):
        raise not_understood("a multireference job for several states or another spin")
    return words | set(re.findall(r"\b\w*(?:NEVPT2|CASPT2)\b", given))


def _excited_state(last_scf: str) -> str:
    """With a %tddft or %cis block, the final energy is that of one root."""
    root = last_group(r"DE\(CIS\) *=.*\(Root +(\d+)\)", last_scf)
    return f"EXCITED STATE {root}" if root else ""


def _solvent(text: str) -> str:
    """The model as ORCA prints it, whether a keyword or a block asked for it."""
    epsilon = value(r"\n +Epsilon", text)
    if epsilon is None or "CPCM SOLVATION MODEL" not in text:
        return ""
    model = "SMD" if re.search(r"SMD.CDS", text) else last_group(r"Epsilon function type[ .]+(\w+)", text)
    return f"{model or 'CPCM'}(EPS={plain(epsilon)})"


def _check_sum(found: Values, text: str) -> None:
    """The final energy of a plain SCF job is the SCF energy with dispersion."""
    _, heading, after = text.rpartition("TOTAL SCF ENERGY")
    terms = after.rpartition("FINAL SINGLE POINT ENERGY")[0]
    if heading and found["scf"] is not None and not re.search(_FURTHER_TERMS, terms):
        dispersion = value(r"\nDispersion correction", terms) or 0
        confirm(found["energy"], found["scf"] + dispersion, "the sum of its terms")


def _orbitals(last_scf: str) -> Values:
    pattern = r"ORBITAL ENERGIES\n-+\n.*\n.*\n(?: +\d.*\n)++(?:\n +SPIN DOWN.*\n.*\n(?: +\d.*\n)++)?"
    table = last(pattern, re.sub(r"\*Only the first.*\n", "", last_scf))
    occupied: list[Decimal] = []
    virtual: list[Decimal] = []
    for occupation, level in re.findall(rf"\n +\d+ +(\d\.\d+) +({NUMBER})", table[0] if table else ""):
        (occupied if float(occupation) >= 0.5 else virtual).append(decimal(level))
    return frontier(occupied, virtual)


def _forces(text: str, _positions: np.ndarray) -> np.ndarray | None:
    """A numerical gradient is that of the final energy. The MP2 module prints its own before that energy."""
    point = from_last(_TABLE_HEADING, text)
    terms, _, after = point.rpartition(_LABELS["energy"])
    energy = value(_LABELS["energy"], point)
    if energy is None:
        return None
    if numerical := last(r"\nCARTESIAN GRADIENT \(NUMERICAL\)" + _GRADIENT_ROWS, after):
        return from_gradient(numerical)
    mp2 = value(_LABELS["mp2"], terms)
    if mp2 is not None and abs(mp2 - energy) <= ROUNDING:
        return from_gradient(last("The final MP2 gradient" + _GRADIENT_ROWS, point))
    _, scf, further = terms.rpartition("\nTotal Energy  ")
    if not scf or re.search(_BEYOND_SCF, further):
        return None
    return from_gradient(last(r"\nCARTESIAN GRADIENT" + _GRADIENT_ROWS, after))


ORCA = Program(
    name="ORCA",
    banner=r"\* O   R   C   A \*",
    failures=(
        Failure("the SCF did not converge", r"SCF NOT CONVERGED", r"SCF CONVERGED AFTER"),
        Failure("the wavefunction did not converge", r"not fully converged!\)", r"FINAL SINGLE POINT ENERGY"),
        Failure("the optimisation did not converge", r"The optimization did not conv", r"OPTIMIZATION HAS CONVERGED"),
        Failure("ORCA did not terminate normally", r"O   R   C   A|CARTESIAN COORDINATES", r"ORCA TERMINATED NORMALLY"),
        Failure("ghost atoms are not part of a molecule", r"\d> *[A-Za-z]{1,2} *: +[-+.\d]"),
    ),
    geometry=_geometry,
    state=_state,
    result=_result,
    forces=_forces,
)
