"""Molpro. It marks results with `!`, and ends with a table of the last energies."""

import re
from decimal import Decimal

import numpy as np

from deltaml.molecules.outputs.forces import from_gradient
from deltaml.molecules.outputs.geometry import COORDINATES, Geometry, from_rows
from deltaml.molecules.outputs.patterns import (
    NUMBER,
    VALUE,
    decimal,
    decimals,
    from_last,
    last,
    last_group,
    last_start,
    plain,
    values,
)
from deltaml.molecules.outputs.program import (
    Failure,
    Program,
    Result,
    State,
    confirm,
    frontier,
    method_name,
    not_understood,
    refuse_jobs,
)
from deltaml.units import BOHR

_BANNER = r"\*\*\*  PROGRAM SYSTEM MOLPRO  \*\*\*"
_TABLE = r"(?i:ATOMIC COORDINATES)\n\n.*\n\n(?P<atoms>(?: +\d.*\n)++)\n"
_OPTIMISED = r"Current geometry \(xyz format, in Angstroe?m\)\n\n +\d+\n.*\n(?P<atoms>(?: [A-Za-z].*\n)++)\n"
# The last step of an optimisation. The title of its structure has the energy too, but is cut off at 80 characters.
_LAST_STEP = rf"\n +\d+ +{NUMBER} +({NUMBER}) .*\n\s*END OF GEOMETRY OPTIMIZATION"
_RESULT = r"\n ?!(\S+) +(?:STATE +(\d+)\.\d +)?(?i:(?:total )?energy)" + VALUE
_SCF = r"\n ?![RU](?:HF|KS) STATE +1\.\d (?i:Energy)"
_OCCUPANCY = r"Final (?:alpha )?occupancy:((?: +\d{1,9})+)\n(?: Final beta +occupancy:((?: +\d{1,9})+)\n)?"
# The letters for the reference are not part of the level: closed shells print none.
_LEVEL = r"(?:[RU]HF-)?(?:DF-)?[RU]?((?:PNO-)?L?(?:HF|KS|MP[234]|CCS?D|QCISD|BCCD|DCSD)\S*)"
_OPTIMISER = r"PROGRAM \* OPT|GEOMETRY OPTIMIZATION|Current geometry"
_GRADIENT = r"\n (\S+) GRADIENT FOR STATE 1\.\d\n\n Atom +dE/dx.*\n\n(?P<atoms>(?: +\d.*\n)++)"
# Patterns of the input.
_NOT_UNDERSTOOD = {
    "a job with point charges or a field": r"\b(?:LATTICE|DIP\+?|FIELD\+?) *[,;]",
    "a counterpoise job": r"\b(?:COUNTERPOISE|INTERACT)\b",
    "a basis set extrapolation": r"\bEXTRAPOLATE\b",
    "an excited state": r"\bEOM\b",
}
_THERMOCHEMISTRY = {
    "zpve": r"\n Zero point energy",
    "u0": r"Electronic Energy \+ Zero-Point correction",
    "h": r"Enthalpy H at .*\[K\]",
    "g": r"Free Enthalpy G at .*\[K\]",
    "temperature": r"Enthalpy H at",
    "pressure": r"\[K\] +Pressure",
}


def _geometry(text: str) -> Geometry | None:
    table = last(_TABLE, text)
    optimised = last(_OPTIMISED, text)
    if optimised and (not table or optimised.start() > table.start()):
        return from_rows(optimised, r" (?P<label>\S+)" + COORDINATES)
    return from_rows(table, r" +\d+ +(?P<label>\S+) +(?P<charge>-?\d+\.\d+)" + COORDINATES, BOHR) if table else None


def _state(text: str) -> State | None:
    """Neither count includes the cores of pseudopotentials."""
    nuclei = last_group(r"NUCLEAR CHARGE: +(\d{1,9})\n", text)
    electrons = last(r"NUMBER OF ELECTRONS: +(\d{1,9})\+ +(\d{1,9})-", text)
    # Newer versions print only the occupied orbitals of each irreducible representation.
    occupied = last(_OCCUPANCY, text)
    if nuclei and electrons:
        alpha, beta = int(electrons[1]), int(electrons[2])
    elif nuclei and occupied:
        alpha = sum(map(int, occupied[1].split()))
        beta = sum(map(int, (occupied[2] or occupied[1]).split()))
    else:
        return None
    return State(int(nuclei) - alpha - beta, abs(alpha - beta) + 1)


def _result(text: str) -> Result:
    echo = re.split(_BANNER, text)[0].rpartition("scratch files=")[2]
    given = re.sub(r"!.*|\*\*\*.*", "", echo).upper()
    refuse_jobs(_NOT_UNDERSTOOD, given)
    result = last(_RESULT, text)
    if not result:
        return Result("", {})
    known = re.fullmatch(_LEVEL, result[1].upper())
    if not known or result[2] not in (None, "1"):
        raise not_understood(result[1])
    level = known[1]
    after = text[result.end() :]
    if "FREQUENCIES * CALC" in after and "PROGRAM * HESSIAN" in text and "PROGRAM * HESSIAN" not in after:
        raise not_understood("numerical derivatives whose displaced points are in the output")

    last_scf = from_last(_SCF, text)
    energy = decimal(result[3])
    if re.search(_OPTIMISER, after):
        # Its steps are in the log file, and the results above belong to the first geometry.
        energy = _optimised_energy(after)
        found = values(_THERMOCHEMISTRY, from_last(_OPTIMISED, after))
    else:
        found = values(_THERMOCHEMISTRY, after)
        found |= values({"scf": _SCF, "mp2": r"[ !]MP2 total energy|!RHF-RMP2 energy"}, last_scf)
        homo = decimals(" ".join(re.findall(r"\n HOMO +\S+ +(\S+)", last_scf)))
        lumo = decimals(" ".join(re.findall(r"\n LUMO +\S+ +(\S+)", last_scf)))
        found |= frontier(homo, lumo)
    if "FREQUENCIES * CALC" not in after:  # Else the table lists displaced points.
        closing = last_group(rf"\n +({NUMBER}).*\n \*{{20,}}\n (?:Molpro calculation|Variable memory rel)", after)
        confirm(energy, decimal(closing) if closing else None, "the closing table")
    if found["u0"] is None and found["zpve"] is not None:
        found["u0"] = energy + found["zpve"]
    found["energy"] = energy
    found["cc"] = energy if "CC" in level else None
    if level.endswith("F12"):  # Open shells print F12a and then F12b under one name.
        level += last_group(r"CCSD-F12([abc]) ", last_scf)
    if level == "KS":
        level = _functional(text)
    return Result(method_name([level, *_settings(given, text)], _basis(text)), found)


def _optimised_energy(optimisation: str) -> Decimal:
    energy = last_group(_LAST_STEP, optimisation)
    energy = energy or last_group(r"Current geometry.*\n\n.*\n.*ENERGY= *(-?\d{1,9}\.\d{8})", optimisation)
    if not energy or not re.search(_OPTIMISED, optimisation):
        raise not_understood("an optimisation that does not print its final geometry")
    return decimal(energy)


def _functional(text: str) -> str:
    """The weighted parts of the last functional."""
    parts = last_group(r"((?:\n Functional: +\S+ +Factor: +\S+)+)", text)
    weighted = [f"{plain(weight)} {name}" for name, weight in re.findall(r"(\S+) +FACTOR: +(-?\d+\.\d+)", parts)]
    if not weighted:
        raise not_understood("a job that does not print its functional")
    return " + ".join(weighted)


def _settings(given: str, text: str) -> list[str]:
    settings = []
    if dispersion := last(r"(D\d)\S* dispersion correction|dispersion correction activated", text):
        settings.append((dispersion[1] or "D") + ("BJ" if "BJ" in given else ""))
    if re.search(r"\bCORE *(?:, *0 *)*[;}\n]", given):
        settings.append("FULL")
    if re.search(r"\bDK(?:ROLL|HO?) *[=,] *[1-9]", given):
        settings.append("DKH")
    if re.search(r"\bCOSMO\b", given):
        settings.append(method_name(["COSMO", last_group(r"EPSILON *= *([\d.]+)", given)]))
    return settings


def _basis(text: str) -> str:
    """The library's name for the last basis, or if the elements differ in that, the input's name."""
    before_integrals = text[: max(last_start(r"PROGRAM \* SEWARD", text), 0)]
    entries = from_last(r"Using (?:spherical|cartesian)", before_integrals)
    names = set(re.findall(r"Library entry \S+ +[A-Z] (\S+) +selected for orbital", entries))
    if len(names) == 1:
        return names.pop()
    return last_group(r"SETTING BASIS += +(\S+)", text) or "GEN"


def _forces(text: str, _positions: np.ndarray) -> np.ndarray | None:
    """The gradient must follow the last result, and name its level. Hartree-Fock and Kohn-Sham may be called SCF."""
    after = from_last(_RESULT, text)
    result = re.match(_RESULT, after)
    table = last(_GRADIENT, after)
    if not result or not table or re.search(f"{_OPTIMISER}|{_TABLE}", after):
        return None
    level, named = (last_group(f"^{_LEVEL}$", match[1].upper()) for match in (result, table))
    is_own = named == level or (table[1] == "SCF" and level in ("HF", "KS"))
    return from_gradient(table) if is_own else None


MOLPRO = Program(
    name="Molpro",
    banner=_BANNER,
    failures=(
        Failure("the calculation did not converge", r"(?i:\? *No convergence|No convergence in max)"),
        Failure(
            "Molpro did not terminate normally",
            rf"{_BANNER}|PROGRAM \* |\? Error|ERROR EXIT",
            r"Molpro calculation terminated|Variable memory released",
        ),
    ),
    geometry=_geometry,
    state=_state,
    result=_result,
    forces=_forces,
)
