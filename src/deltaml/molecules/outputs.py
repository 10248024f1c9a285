"""ORCA and Gaussian outputs: the last geometry, with its energies in hartree.

cclib reads the tables of coordinates and orbitals, and is given only those: on a whole file, version 1.8 raises at a
job that was cut short and at ORCA 6. Total energies are taken as printed, because cclib has neither ORCA's final
energy nor Gaussian's for a double hybrid, and gives the correlation energy as MP2's in ORCA's coupled cluster runs.
"""

import io
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from deltaml.molecules.checks import Fault, Frame, check_size

SUFFIXES = (".out", ".log")
MAX_LINES = 10_000_000
MAX_CHARACTERS = 512 << 20

_VALUE = r"[ .:=]++(-?\d{1,9}\.\d{1,20}(?:[DE][-+]\d\d)?)(?!\S)"
# ORCA's keywords that choose the task, the numerics, the reference or the printing, and not the level of theory.
_NOT_THE_LEVEL = re.compile(
    r"""\w*(?:OPT(?:TS|H)?|FREQ|GRAD|SCF(?<!CASSCF)|CONV|PRINT\w*|GRID\w*|DIIS|SHIFT|DAMP|SYM|SYMMETRY|POP|FILE|TRAH|ITER)
    | SP | ENERGY | PAL\d+ | SCFCONV\d+ | (?:VERY|NORMAL)?(?:TIGHT|LOOSE|SLOPPY|STRONG|EXTREME)? | (?:R|U|RO)?(?:HF|KS)
    | DFT | (?:NO)?(?:RI|RIJCOSX|COSX|RIJK|RI-JK|RIJONX|AUTOSTART|MULLIKEN|LOEWDIN|MAYER) | AUTOAUX | .+/(?:J|JK|C)
    | MOREAD | HUECKEL | HCORE | PATOM | PMODEL | KEEP\w+ | BOHRS | ANGS | UNO | UCO | NBO | NPA | AIM | CHELPG
    | HIRSHFELD | NMR | DIRECT | SCANTS""",
    re.VERBOSE,
)
# Gaussian's total energies, each with the level that it names. The last one printed is the highest.
_GAUSSIAN_TOTALS = (
    r"SCF Done: +E\((?:RO(?!3?LYP|PBE\))|[RU])?(\S+)\)",
    r"E2\(\S+\) *= *\S+ +E\((\S+)\)",
    r"EU(MP[23])",
    r"UMP4\((?P<level>S?DT?Q)\)",
    r"E\((CORR|Corr)\)",
    r"\n (CCSD\(T\)|QCISD\(T\)|BD\(T\))",
    r"Total Energy, E\((\S+)\)",
    r"(ONIOM): extrapolated energy",
    r"(Counterpoise) corrected energy",
)

Values = dict[str, Decimal | None]


@dataclass(frozen=True)
class _Program:
    """Patterns in one program's output. Of each, the last match counts."""

    name: str
    banner: str
    geometry: str
    orbitals: str
    state: str
    scf: str  # What comes before the last SCF belongs to another geometry or level.
    values: dict[str, str]  # What stands before each number.
    failures: tuple[tuple[str, str, str], ...]  # A cause, its sign, and the later sign that would undo it.
    level: Callable[[str, str], tuple[str, Values]]


def recognises(head: str) -> bool:
    """Whether a file that starts so was written by ORCA or Gaussian."""
    return _program(head) is not None


def parent_job(stem: str) -> str:
    """The job beside whose output ORCA would leave a file of this name: `job` for `job_trj`."""
    return re.sub(r"(?:_trj|\.\d{3}|_atom\d+|_(?:IRC|MEP|NEB|initial_path)[\w-]*)$", "", stem)


def parse(lines: Iterable[str]) -> Iterator[Frame]:
    """One frame. That of a failed job has the cause in `info["failed"]`, and no energies."""
    frame = Frame(1, unit="angstrom")
    try:
        _read(frame, "\n".join(_bounded(lines)).rstrip() + "\n")
    except Fault as fault:
        frame.fault = fault.args
    yield frame


def _bounded(lines: Iterable[str]) -> Iterator[str]:
    length = 0
    for place, line in enumerate(lines, 1):
        if (length := length + len(line)) > MAX_CHARACTERS or place > MAX_LINES:
            raise Fault(place, f"an output may have {MAX_LINES:,} lines and {MAX_CHARACTERS >> 20} MiB")
        yield line.rstrip()


def _program(text: str) -> _Program | None:
    return next((program for program in _PROGRAMS if re.search(program.banner, text)), None)


def _last(pattern: str, text: str) -> re.Match[str] | None:
    return max(re.finditer(pattern, text), key=re.Match.start, default=None)


def _start(pattern: str, text: str) -> int:
    return match.start() if (match := _last(pattern, text)) else -1


def _decimal(text: str) -> Decimal:
    return Decimal(text.replace("D", "E"))


def _value(before: str, text: str) -> Decimal | None:
    return _decimal(match[1]) if (match := _last(f"(?:{before}){_VALUE}", text)) else None


def _read(frame: Frame, text: str) -> None:
    if not (program := _program(text)):
        raise Fault(1, "not an output of ORCA or Gaussian. If it holds XYZ frames, name it .xyz")
    causes = (cause for cause, sign, undone in program.failures if _start(sign, text) > _start(undone, text))
    failure = next(causes, "")
    if not (table := _last(program.geometry, text)):
        raise Fault(text.count("\n"), f"the output ends without a geometry: {failure or 'none was printed'}")
    frame.line = text.count("\n", 0, table.start()) + 1
    _read_geometry(frame, program, table[0])
    if state := _last(program.state, text):
        frame.info["charge"], frame.info["multiplicity"] = filter(None, state.groups())
    if not failure:
        last_step = text[max(_start(program.scf, text), 0) :]
        method, totals = program.level(text, last_step)
        values = {key: _value(before, last_step) for key, before in program.values.items()} | totals
        if values["energy"] is not None:
            values |= _frontier(program, last_step)
            frame.method = frame.info["method"] = f"{program.name} {method}"
            frame.info |= {key: f"{value:f}" for key, value in values.items() if value is not None}
            return
    frame.info.pop("multiplicity", None)  # An impossible one is a common cause of failure.
    frame.info["failed"] = failure or f"{program.name} printed no final energy"


def _cclib(program: _Program, excerpt: str) -> Any:
    """What cclib finds in a part of an output, or None."""
    try:
        from cclib import parser
    except ImportError:
        raise Fault(1, f"reading {program.name} outputs needs cclib. Install it with `pip install cclib`") from None
    try:
        return getattr(parser, program.name)(io.StringIO(excerpt + "\n\n\n"), loglevel=logging.CRITICAL).parse()
    except Exception:  # A damaged table can raise anything in cclib.
        return None


def _read_geometry(frame: Frame, program: _Program, table: str) -> None:
    data = _cclib(program, table)
    frame.numbers = np.array(getattr(data, "atomnos", []))
    positions = np.array(getattr(data, "atomcoords", []), float)
    if not frame.numbers.size or positions.shape != (1, frame.numbers.size, 3):
        raise Fault(frame.line, "the table of coordinates cannot be read")
    check_size(len(frame.numbers), frame.line)
    if not ((frame.numbers > 0) & (frame.numbers <= 118)).all():
        raise Fault(frame.line, "ghost atoms or a periodic cell, not an isolated molecule")
    end = frame.line + table.count("\n") - 1
    frame.positions, frame.atom_lines = positions[0], range(end - len(frame.numbers), end)


def _frontier(program: _Program, text: str) -> Values:
    """HOMO, LUMO and gap, over both spins."""
    table = _last(program.orbitals, re.sub(r"\*Only the first.*\n", "", text))
    data: Any = table and _cclib(program, table[0])
    if not hasattr(data, "homos") or not hasattr(data, "moenergies"):
        return {}
    from cclib.parser.utils import convertor

    spins = list(zip(data.moenergies, data.homos.tolist(), strict=False))
    homo = max((level for levels, top in spins for level in levels[: top + 1]), default=math.nan)
    lumo = min((level for levels, top in spins for level in levels[top + 1 :]), default=math.nan)
    # cclib's own constant undoes its conversion to eV. The programs print at most six decimals.
    levels = {"homo": homo, "lumo": lumo, "gap": lumo - homo}
    return {key: Decimal(f"{convertor(ev, 'eV', 'hartree'):.6f}") for key, ev in levels.items() if math.isfinite(ev)}


def _orca_level(text: str, last_step: str) -> tuple[str, Values]:
    """The method, from the input that ORCA echoes, and the values that need more than one pattern."""
    given = "\n".join(re.findall(r"\n\| *\d+>([^#\n]*)", text)).upper()
    words = " ".join(re.findall(r"(?m)^ *!(.*)", given)).replace("!", " ").split()
    words += re.findall(r"\b(?:FUNCTIONAL|EXCHANGE|CORRELATION) +(\S+)", given)
    basis = match[1].upper() if (match := _last(r"utilizes the basis: *(\S+)", text)) else ""
    level = sorted({word for word in words if word != basis and not _NOT_THE_LEVEL.fullmatch(word)})
    electronic, zpve = _value(r"\nElectronic energy", last_step), _value(r"\nZero point energy", last_step)
    u0 = None if electronic is None or zpve is None else electronic + zpve
    return f"{' '.join(level) or 'HF'}/{basis}".rstrip("/"), {"zpve": zpve, "u0": u0}


def _gaussian_level(text: str, last_step: str) -> tuple[str, Values]:
    """The method, from the last total energy and the route, and the values that need more than one pattern."""
    if composite := _last(rf"\n (\S+) ?\(0 K\){_VALUE}", last_step):  # G4, CBS-QB3 and their kin
        name, u0, zpve = composite[1], _decimal(composite[2]), _value(r" E\(ZPE\)", last_step)
        h, g = (_value(f"{re.escape(name)} +{label}", last_step) for label in ("Enthalpy", "Free Energy"))
        last_part: Values = dict.fromkeys(("scf", "mp2", "cc"))
        return name, last_part | {"energy": None if zpve is None else u0 - zpve, "zpve": zpve, "u0": u0, "h": h, "g": g}
    totals = [match for before in _GAUSSIAN_TOTALS if (match := _last(before + _VALUE, last_step))]
    if not (total := max(totals, key=re.Match.start, default=None)):
        return "", {"energy": None}
    # Routes are wrapped in mid-word. The one that Gaussian generates for Freq after Opt omits settings.
    routes = [route.replace("\n ", "").upper() for route in re.findall(r"-\n (#.*(?:\n (?!--).*){0,20})\n --", text)]
    route = next((route for route in reversed(routes) if "GENCHK" not in route), "")
    name = f"MP4({total[1]})" if "level" in total.groupdict() else total[1].upper()
    if name == "CORR":
        name = match[0] if (match := re.search(r"CCS?D|Q?CIS?D|BD", route)) else "CCSD"
    elif total is not totals[0] and totals[0][1] != "HF" and totals[0][1] != name:
        name = f"{name} {totals[0][1]}"
    settings = re.findall(r"\b(?:GD[23](?:BJ)?|SCRF|SMD|CPCM|SOLVENT *= *[\w-]+|FULL)\b", route)
    basis = _last(r"Standard basis: +(\S+)|(Gen)eral basis read", text)
    method = " ".join([name, *sorted({setting.replace(" ", "") for setting in settings})])
    return method + (f"/{(basis[1] or basis[2]).upper()}" if basis else ""), {"energy": _decimal(total[2])}


_PROGRAMS = (
    _Program(
        name="ORCA",
        banner=r"\* O   R   C   A \*",
        geometry=r"CARTESIAN COORDINATES \(ANGSTROEM\)\n-+\n(?:.+\n)++\n",
        orbitals=r"ORBITAL ENERGIES\n-+\n.*\n.*\n(?: +\d.*\n)++(?:\n +SPIN DOWN.*\n.*\n(?: +\d.*\n)++)?",
        state=r"\n Total Charge .* (-?\d+)\n Multiplicity .* (\d+)\n|> *\* *[A-Za-z]+ +([-+]?\d+) +(\d+)",
        scf=r"\nTotal Energy +:",
        values={
            "energy": r"FINAL SINGLE POINT ENERGY",
            "scf": r"\nTotal Energy",
            "mp2": r"MP2 TOTAL ENERGY",
            "cc": r"\nE\((?:TOT|CCSD|CCSD\(T\))\)",
            "h": r"\nTotal Enthalpy",
            "g": r"\nFinal Gibbs free en(?:ergy|thalpy)",
        },
        failures=(
            ("the SCF did not converge", r"SCF NOT CONVERGED", r"SCF CONVERGED AFTER"),
            ("the wavefunction did not converge", r"not fully converged!\)", r"FINAL SINGLE POINT ENERGY"),
            ("the optimisation did not converge", r"The optimization did not converge", r"OPTIMIZATION HAS CONVERGED"),
            ("ORCA did not terminate normally", r"O   R   C   A|CARTESIAN COORDINATES", r"ORCA TERMINATED NORMALLY"),
            ("ghost atoms are not part of a molecule", r"\d> *[A-Za-z]{1,2} *: +[-+.\d]", r"\A"),
        ),
        level=_orca_level,
    ),
    _Program(
        name="Gaussian",
        banner=r"Entering Gaussian System|Gaussian, Inc\.",
        geometry=r"(?:Standard|Input|Z-Matrix) orientation:\n -+\n.*\n.*\n -+\n(?: +\d.*\n)++ -+\n",
        orbitals=r"(?: (?:Alpha| Beta) +(?:occ|virt)\. eigenvalues.*\n)++",
        state=r"\n Charge = *(-?\d+) Multiplicity = *(\d+)(?: in supermolecule| for .* real system\.)?\n",
        scf=r"SCF Done:",
        values={
            "scf": r"SCF Done: +\S+",
            "mp2": r"EUMP2",
            "cc": r"E\(C(?:ORR|orr)\)|\n (?:CCSD|QCISD|BD)\(T\)",
            "zpve": r"Zero-point correction",
            "u0": r"Sum of electronic and zero-point Energies",
            "h": r"Sum of electronic and thermal Enthalpies",
            "g": r"Sum of electronic and thermal Free Energies",
        },
        failures=(
            ("the SCF did not converge", r"Convergence (?:criterion not met|failure)", r"(?<!not met\.\n )SCF Done"),
            ("the optimisation did not converge", r"Optimization stopped", r"Optimization completed"),
            (
                "Gaussian did not terminate normally",
                r"Entering Gaussian|Gaussian, Inc|Proceeding to internal job|Error termination|\n #|SCF Done",
                r"Normal termination of Gaussian",
            ),
        ),
        level=_gaussian_level,
    ),
)
