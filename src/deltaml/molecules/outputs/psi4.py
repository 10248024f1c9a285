"""Psi4. Its modules print many totals, so the method that the input asks for last picks one."""

import re
from decimal import Decimal

import numpy as np

from deltaml.molecules.outputs.forces import from_gradient
from deltaml.molecules.outputs.geometry import Geometry, through_cclib
from deltaml.molecules.outputs.patterns import decimals, from_last, last, last_group, last_start, value, values
from deltaml.molecules.outputs.program import (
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

_SCF_START = r"\n +SCF\n +by Justin Turney"
_SCF_ENERGY = r"@(?:DF-)?\w+ Final Energy"
_STATE = r"Geometry \(in \w+\), charge = (-?\d{1,9}), multiplicity = (\d{1,9}):"
_CALL = r"\b(?:ENERGY|OPTIMIZE|OPT|GRADIENT|HESSIAN|FREQUENCY|FREQUENCIES|FREQ|PROPERTIES|PROP)\( *([^,\n]*)"
_UNDISPLACED_ENERGY = r"Total E_?[0e], Electronic energy at well bottom(?: at 0 \[K\])?|Energy without displacement"
_GRADIENT = r"-Total [Gg]radient:\n +Atom.*\n[ -]+\n(?P<atoms>(?: +\d.*\n)++)"
_TRUE = r"\W+(?:TRUE|ON|YES|1)\b"
# Patterns of the input.
_NOT_UNDERSTOOD = {
    "a counterpoise or many-body job": r"BSSE_TYPE",
    "a job with point charges, embedding or a field": rf"EXTERN|\bEFP\b|\b(?:PERTURB_H|PE){_TRUE}",
    "an excited state": r"MOM_START",
}
_THERMOCHEMISTRY = {
    "zpve": r"Correction ZPV?E.*\[kJ/mol\]",
    "u0": r"Total (?:ZPE, Electronic energy|E_0, Enthalpy) at 0 \[K\]",
    "h": r"Total H, Enthalpy at .*\[K\]",
    "g": r"Total G, .* at .*\[K\]",
    "temperature": r"Total H, Enthalpy at",
}
_PASCAL_PER_ATM = 101325


def _input(text: str) -> str:
    """The closing rule is on the input's last line if that has no line break."""
    match = re.search(r"(?s)==> Input File <==\s+-{20,}\n(.*?)(?<![-#])(?<!# )-{74}\n", text)
    return re.sub(r"#.*", "", match[1]).upper() if match else ""


def _requested(given: str) -> str:
    """The method of the last call, such as `CCSD(T)`. It is empty if the call has a variable instead."""
    argument = last_group(_CALL, given)
    if re.search(r"\[|\+ *D:|CBS", argument):
        raise not_understood("a basis set extrapolation")
    return last_group(r"""^(?:NAME *= *)?['"]([^'"/]+)""", argument)


def _total(requested: str, run: str) -> Decimal | None:
    """The energy of the requested method in the text of one SCF and what follows it."""
    if re.match(r"TD-|EOM-|ADC|F?I?-?SAPT|CASSCF|RASSCF", requested):
        raise not_understood(requested)
    if "KS Final Energy" in run or re.match(r"HF|SCF", requested):
        return value("@Final double-hybrid DFT total energy", run) or value(_SCF_ENERGY, run)
    level = re.escape("MP4(SDTQ)" if requested == "MP4" else requested)
    energy = value(rf"(?i:[\s*](?:DF-|CD-)?{level} total energy(?: \(a\.u\.\))?)", run)
    if energy is None and requested == "MP2":
        energy = value(r"\n\t Total Energy", run)  # The density-fitted module does not name it.
    if energy is None or not requested:
        raise not_understood(requested or "a job whose input does not spell out its method")
    return energy


def _undisplaced(text: str) -> str:
    """Keep the run whose energy the finite-difference analysis names as its reference."""
    starts = [match.start() for match in re.finditer(_SCF_START, text)]
    tail = text[starts[-1] :] if starts else ""
    analysis = re.search(r"FiniteDifference Results|Computing (?:gradient|second-derivative) from", tail)
    if not analysis:
        return text
    reference = value(_UNDISPLACED_ENERGY, tail)
    requested = _requested(_input(text))
    first = last_start(r"displacements needed|Loading displacement 1 of", text)
    ends = [*starts[1:], starts[-1] + analysis.start()]
    for start, end in zip(starts, ends, strict=True):
        energy = _total(requested, text[start:end]) if start > first else None
        if energy is not None and reference is not None and abs(energy - reference) < Decimal("2e-8"):
            return text[:end] + "\n" + tail[analysis.start() :]
    raise not_understood("numerical derivatives that do not show their reference point")


def _geometry(text: str) -> Geometry | None:
    table = last(_STATE + r"\n\n +Center.*\n[ -]+\n(?P<atoms>(?:.+\n)++)\n", text)
    return through_cclib("Psi4", table, heading="  ==> Geometry <==\n\n")


def _state(text: str) -> State | None:
    match = last(_STATE, text)
    return State(int(match[1]), int(match[2])) if match else None


def _result(text: str) -> Result:
    given = _input(text)
    refuse_jobs(_NOT_UNDERSTOOD, given)
    requested = _requested(given)
    run = from_last(_SCF_START, text)
    energy = _total(requested, run)
    confirm(value(_SCF_ENERGY, run), value(r"\n    Total Energy(?= +=)", run), "the sum of its terms")

    functional = last_group(r"=> (\S+): Empirical Dispersion", run) or last_group(r"Composite Functional: (\S+)", run)
    level = functional or requested.replace("SCF", "HF")
    found = {"energy": energy, "scf": value(_SCF_ENERGY, run)} | values(_THERMOCHEMISTRY, run) | _orbitals(run)
    if level == "MP2":
        found["mp2"] = energy
    if "CCSD" in level:
        found["mp2"] = value(r"\* MP2 total energy", run)
        found["cc"] = energy
    if pressure := value(r"\[u\], P", run):
        found["pressure"] = round(pressure / _PASCAL_PER_ATM, 5)
    settings = _settings(given, correlated=energy != found["scf"])
    basis = last_group(r"==> Primary Basis <==\s+Basis Set: (?:.*\s+Blend: )?(.*)", run)
    return Result(method_name([level, *settings], basis), found)


def _settings(given: str, *, correlated: bool) -> list[str]:
    settings = re.findall(r"RELATIVISTIC\W+(X2C|DKH)", given)
    if correlated and re.search(rf"FREEZE_CORE{_TRUE}", given):
        settings.append("FROZEN CORE")
    if model := last_group(rf"\b(PCM|DDX){_TRUE}", given):
        details = re.findall(r"(?:SOLVERTYPE|SOLVENT|DDX_MODEL|EPSILON|\bEPS)\W+([\w.]+)", given)
        settings.append(f"{model}({','.join(sorted(details))})")
    parameters = re.findall(r"\b(DFT_(?:OMEGA|ALPHA))\W+([\d.]+)", given)
    return settings + [f"{name}={number}" for name, number in parameters]


def _orbitals(run: str) -> Values:
    occupied: list[Decimal] = []
    virtual: list[Decimal] = []
    for kind, rows in re.findall(r"(Occupied|Virtual):\n\n((?: +\d.*\n)*)", run):
        (occupied if kind == "Occupied" else virtual).extend(decimals(rows))
    return frontier(occupied, virtual)


def _forces(text: str, _positions: np.ndarray) -> np.ndarray | None:
    """A last call for an energy may build on the SCF of an earlier call for a gradient."""
    call = last(_CALL, _input(text))
    if not call or call[0].startswith(("ENERGY", "PROP")):
        return None
    return from_gradient(last(_GRADIENT, from_last(rf"{_SCF_START}|{_STATE}\n\n +Center", text)))


PSI4 = Program(
    name="Psi4",
    banner=r"(?i:Psi4): An Open-Source Ab Initio",
    failures=(
        Failure("the SCF did not converge", r"function did not converge|Could not converge SCF", r"function converged"),
        Failure("the wavefunction did not converge", r"Wave function not converged"),
        Failure("the optimisation did not converge", r"Could not converge geometry|Optimization has failed"),
        Failure("Psi4 did not terminate normally", r"An Open-Source Ab Initio", r"(?i:Psi4) exiting successfully"),
    ),
    geometry=_geometry,
    state=_state,
    result=_result,
    forces=_forces,
    undisplaced=_undisplaced,
)
