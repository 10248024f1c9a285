"""Q-Chem. A file holds jobs, each of which echoes its input; the last one counts."""

import re
from decimal import Decimal

import numpy as np

from deltaml.molecules.outputs.forces import columns
from deltaml.molecules.outputs.geometry import Geometry, through_cclib
from deltaml.molecules.outputs.patterns import decimals, from_last, last, last_group, last_start, value, values
from deltaml.molecules.outputs.program import (
    ROUNDING,
    Failure,
    Program,
    Result,
    State,
    Values,
    confirm,
    from_kcal,
    frontier,
    method_name,
    not_understood,
    refuse_jobs,
    thermochemistry,
)

_JOB_START = r"\nUser input:"
_SCF_END = r"\n SCF +energy (?:in the final basis set )?="
_SCF_TOTAL = r"\n Total energy(?: in the final basis set)?(?= +=)"
_TABLE = r"Standard Nuclear Orientation \(\w+\)\n.*\n -+\n(?P<atoms>(?: +\d.*\n)++) -+\n"
_SET = r"[ =]+(?!FALSE|0\b)\w"
# Patterns of the input.
_NOT_UNDERSTOOD = {
    "a counterpoise or fragment job": rf"JOB_?TYPE[ =]+(?:BSSE|EDA)|\b(?:FRGM_METHOD|EDA2|XSAPT|XPOL){_SET}",
    "a job with point charges, embedding or a field": r"\$(?:EXTERNAL_CHARGES|MULTIPOLE_FIELD|EFP_FRAGMENTS|QM_ATOMS)",
    "an excited or constrained state": rf"\b(?:CIS_STATE_DERIV|CC_STATE_TO_OPT|MOM_START|CDFT|SPIN_FLIP|ROKS){_SET}",
    "a reaction path or trajectory": r"JOB_?TYPE[ =]+(?:RPATH|AIMD|FSM|GSM|PIMD|PIMC)",
}
_MP2 = r"(?<!SCS-)(?<!SOS-)MP2 +(?i:total energy)|\n MP2 energy|\nEMP2"
_CORRELATED = {
    "MP2": _MP2,
    "RIMP2": _MP2,
    "MP3": r"\n MP3 energy|\nEMP3",
    "MP4SDQ": r"\nEMP4SDQ",
    "MP4": r"\nEMP4",
    **{level: rf"{re.escape(level)} [Tt]otal [Ee]nergy" for level in ("CCD", "CCSD", "CCSD(T)", "QCISD", "QCISD(T)")},
}
# The axes are its rows, in blocks of a few atoms under a line of their numbers.
_GRADIENT_BLOCK = r"(?: +\d+)+\n((?: +[123] +-?\d+\..*\n){3})"
# The $rem variables that change an energy, each with the values that mean its default.
_SETTINGS = {
    "DFT_D": ("FALSE", "0"),
    "DFT_D3_3BODY": ("FALSE", "0"),
    "NL_CORRELATION": ("NONE",),
    "OMEGA": (),
    "N_FROZEN_CORE": ("FC",),
    "REL_X2C": ("FALSE", "0"),
}


def _input(text: str) -> str:
    """Older versions number the jobs in the heading. The closing rule may be on the input's last line."""
    echo = re.match(r"(?s)\nUser input:[^\n]*\n-+\n(.*?)(?i:\n|(?<=\$end))-{60,}\n", from_last(_JOB_START, text))
    return re.sub(r"(?s)\$COMMENT.*?\$END|![^\n]*", "", echo[1].upper().expandtabs()) if echo else ""


def _section(name: str, given: str) -> dict[str, str]:
    """The variables of a section such as $rem."""
    lines = last_group(rf"(?s)\${name}\s(.*?)\$END", given)
    return dict(re.findall(r"(?m)^[ \t]*(\w+)[ \t=]+(\S+)", lines))


def _undisplaced(text: str) -> str:
    """A job for derivatives or fragments starts with the whole molecule at its own geometry, without a field."""
    fragments = re.search(r"(?i)JOB_?TYPE[\s=]+(?:BSSE|EDA)", text)
    whole = fragments and re.compile(_TABLE).search(text, fragments.end())
    if whole:
        return text[: whole.end()]
    if not re.search(r"JOB_?TYPE[ =]+(?:FREQ|FORCE|POLAR|DIPOLE)", _input(text)):
        return text
    first = re.compile(_SCF_END).search(text, max(last_start(_JOB_START, text), 0))
    displaced = first and re.compile(rf"{_SCF_END}|Standard Nuclear Orientation").search(text, first.end())
    if not displaced:
        return text
    analysis = text.find("STANDARD THERMODYNAMIC", displaced.start())
    return text[: displaced.start()] + "\n" + (text[analysis:] if analysis >= 0 else "")


def _geometry(text: str) -> Geometry | None:
    return through_cclib("QChem", last(_TABLE, text))


def _state(text: str) -> State | None:
    """A job that reads its molecule from a file shows the state only in its results."""
    job = from_last(_JOB_START, text)
    declared = r"(?i)\$molecule\s+([-+]?\d{1,9})[ ,\t]+(\d{1,9})\s"
    electrons = last(r"There are +(\d{1,9}) alpha and +(\d{1,9}) beta electrons", job)
    charge = value("Sum of atomic charges", job)
    if not re.search(declared, job) and electrons and charge is not None:
        return State(round(charge), abs(int(electrons[1]) - int(electrons[2])) + 1)
    match = last(declared, text)
    return State(int(match[1]), int(match[2])) if match else None


def _result(text: str) -> Result:
    given = _input(text)
    refuse_jobs(_NOT_UNDERSTOOD, given)
    rem = _section("REM", given)
    if not rem:
        raise not_understood("a job that does not echo its $rem section")
    job = from_last(_JOB_START, text)
    last_scf = from_last(_SCF_END, job)
    level = _level(rem)
    found = values({"scf": _SCF_TOTAL, "mp2": _MP2}, last_scf)
    if level in _CORRELATED:
        energy = value(_CORRELATED[level], last_scf)
    else:
        is_scf = level == "HF" or re.search(r"\n Exchange: ", job)
        if not is_scf or re.search(r"(?i)MP2|correlation energy|total energy +=.* au", last_scf):
            raise not_understood(level)
        energy = _with_cavity(found["scf"], job)
    confirm(energy, value("Final energy is", last_scf), "the optimiser")
    found["energy"] = energy
    if "CC" in level:
        found["cc"] = energy
    found |= _orbitals(last_scf) | _thermochemistry(energy, last_scf)
    settings = [f"{name}={rem[name]}" for name, defaults in _SETTINGS.items() if rem.get(name) not in (None, *defaults)]
    return Result(method_name([level, *settings, _solvent(rem, given)], rem.get("BASIS", "")), found)


def _level(rem: dict[str, str]) -> str:
    """METHOD, or the older pair of EXCHANGE and CORRELATION."""
    exchange = rem.get("EXCHANGE", "HF")
    correlation = rem.get("CORRELATION", "NONE")
    if "METHOD" in rem:
        level = rem["METHOD"]
    elif correlation == "NONE":
        level = exchange
    else:
        level = correlation if exchange == "HF" else f"{exchange} {correlation}"
    return level.replace("RI-MP2", "RIMP2")


def _with_cavity(scf: Decimal | None, job: str) -> Decimal | None:
    """The total of an SMx solvent model, if the SCF energy lacks its cavity and dispersion terms."""
    solvated = value(r"G-S\(liq\) free energy of system", job)
    return solvated if scf is not None and solvated is not None and abs(solvated - scf) > ROUNDING else scf


def _solvent(rem: dict[str, str], given: str) -> str:
    model = rem.get("SOLVENT_METHOD", "0")
    if model in ("0", "FALSE"):
        return ""
    if model.startswith("SM"):
        return f"{model}({_section('SMX', given).get('SOLVENT', 'WATER')})"
    theory = _section("PCM", given).get("THEORY", "CPCM") if model == "PCM" else model
    solvent = _section("SOLVENT", given)
    return f"{theory}({solvent.get('SOLVENTNAME') or solvent.get('DIELECTRIC', '78.39')})"


def _thermochemistry(energy: Decimal | None, last_scf: str) -> Values:
    totals = thermochemistry(
        energy,
        zpve=from_kcal(value("Zero point vibrational energy", last_scf)),
        enthalpy=from_kcal(value(r"\n +Total Enthalpy", last_scf)),
        entropy=value(r"\n +Total Entropy", last_scf),
        temperature=value("THERMODYNAMIC QUANTITIES AT", last_scf),
    )
    return totals | {"pressure": value(r"THERMODYNAMIC QUANTITIES AT .* AND", last_scf)}


def _orbitals(last_scf: str) -> Values:
    table = last(r"(?s)Orbital Energies \(a\.u\.\).*?\n -{20,}\n(.*?)\n -{20,}\n", last_scf)
    occupied: list[Decimal] = []
    virtual: list[Decimal] = []
    for kind, rows in re.findall(r"(Occupied|Virtual) --\n((?:(?! --| Beta).+(?:\n|$))*)", table[1] if table else ""):
        (occupied if kind == "Occupied" else virtual).extend(decimals(rows))
    return frontier(occupied, virtual)


def _forces(text: str, positions: np.ndarray) -> np.ndarray | None:
    """A solvent's terms are printed apart from the gradient, so such a job gives none."""
    given = _input(text)
    rem = _section("REM", given)
    level = _level(rem)
    if _solvent(rem, given) or (level in _CORRELATED and _CORRELATED[level] != _MP2):
        return None
    heading = "Full Analytical Gradient of MP2 Energy.*" if level in _CORRELATED else "Gradient of SCF Energy"
    table = last(rf"\n +{heading}\n((?:{_GRADIENT_BLOCK})++)", from_last(f"{_SCF_END}|{_TABLE}", text))
    if not table:
        return None
    blocks = re.findall(_GRADIENT_BLOCK, table[1])
    by_axis = [" ".join(block.splitlines()[axis] for block in blocks) for axis in range(3)]
    return -columns("\n".join(by_axis), len(positions)).T


QCHEM = Program(
    name="Q-Chem",
    banner=r"Welcome to Q-Chem",
    failures=(
        Failure("the SCF did not converge", r"SCF failed to converge|Convergence failure", r"criterion met"),
        Failure("the optimisation did not converge", r"MAXIMUM OPTIMIZATION CYCLES", r"OPTIMIZATION CONVERGED"),
        Failure(
            "Q-Chem did not terminate normally",
            r"Welcome to Q-Chem|User input:|Running Job \d|Q-Chem fatal error",
            r"Thank you very much for using Q-Chem",
        ),
    ),
    geometry=_geometry,
    state=_state,
    result=_result,
    forces=_forces,
    undisplaced=_undisplaced,
)
