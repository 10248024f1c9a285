"""xtb. Only an optimisation prints the structure, in the format of its input file."""

import re
from decimal import Decimal

from deltaml.molecules.outputs.geometry import COORDINATES, Geometry, from_rows
from deltaml.molecules.outputs.patterns import (
    NUMBER,
    decimal,
    decimals,
    from_last,
    last,
    last_group,
    plain,
    value,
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

OPTIMISER = "final structure:"

_HEADING = OPTIMISER + r"\n=+\n"
_NOT_UNDERSTOOD = {
    "a job with point charges or a field": r"PC potential +true|program call.*--efield",
    "an ONIOM job": r"program call.*--oniom",
    "a job that goes on to other states or structures": r"program call.*--(?:v(?:ip|ea|fukui|omega)|o?md|metad|path)",
    "a scan": r"RELAXED SCAN",
}
_LABELS = {
    "energy": r"\| TOTAL ENERGY",
    "zpve": r":: zero point energy",
    "h": r"\| TOTAL ENTHALPY",
    "g": r"\| TOTAL FREE ENERGY",
}


def side_files(head: str) -> tuple[str, ...]:
    """The structure that an optimisation started from, and those that it writes."""
    return (*re.findall(r"coordinate file +: (\S+)", head), "xtbopt.xyz", "xtbopt.sdf", "xtbopt.mol", "xtbhess.xyz")


def _geometry(text: str) -> Geometry | None:
    if xyz := last(_HEADING + r" *\d+\n.*\n(?P<atoms>(?:[A-Za-z].*\n)++)\n", text):
        return from_rows(xyz, r"(?P<label>\S+)" + COORDINATES)
    if turbomole := last(_HEADING + r"\$coord\n(?P<atoms>(?: .*\n)++)\$(?!periodic)", text):
        return from_rows(turbomole, COORDINATES + r" +(?P<label>\S+)", BOHR)
    if molfile := last(_HEADING + r"(?:.*\n){3}.*V2000\n(?P<atoms>(?: +-?\d+\.\d{4}.*\n)++)(?= +\d|M )", text):
        return from_rows(molfile, COORDINATES + r" +(?P<label>\S+)")
    return None


def _state(text: str) -> State | None:
    """Version 6.6 does not print the spin. Then it comes from the command, or from the occupations."""
    charge = value(r":: total charge", text)
    if charge is None:
        return None
    spin = value(r"\n +spin +:", text)
    flag = last_group(r"program call.* (?:--uhf|-u) +(\d{1,9})", text)
    if spin is not None:
        unpaired = round(2 * spin)
    elif flag:
        unpaired = int(flag)
    else:
        occupations = re.findall(r"\n +\d+ +([012]\.\d{4}) +-?\d+\.\d{7} ", from_last("# +Occupation", text))
        unpaired = round(sum(1 - abs(1 - float(occupation)) for occupation in occupations))
        electrons = int(last_group(r"# electrons +(\d{1,9})", text) or 0)
        unpaired = unpaired if unpaired % 2 == electrons % 2 else electrons % 2
    return State(round(charge), unpaired + 1)


def _result(text: str) -> Result:
    refuse_jobs(_NOT_UNDERSTOOD, text)
    final = from_last(OPTIMISER, text)
    if value(r":: add\. restraining", final):
        raise not_understood("a job with restraints")
    found = values(_LABELS, final)
    confirm(found["energy"], value(r":: total energy", final), "the summary")
    if found["energy"] is not None and found["zpve"] is not None:
        found["u0"] = found["energy"] + found["zpve"]
        found["temperature"] = _temperature(final)
    homo = decimals(last_group(rf"({NUMBER}) +\S+ \(HOMO\)", final))
    lumo = decimals(last_group(rf"({NUMBER}) +\S+ \(LUMO\)", final))
    return Result(_method(text), found | frontier(homo, lumo))


def _temperature(final: str) -> Decimal | None:
    """Of several temperatures, xtb marks the one that its totals use."""
    table = from_last(r"T/K +H\(0\)", final)
    row = re.search(rf"\n +({NUMBER}) .*\(used\)", table) or re.search(rf"-\n +({NUMBER}) ", table)
    return decimal(row[1]) if row else None


def _method(text: str) -> str:
    words = [last_group(r": +Hamiltonian +(\S+)", text) or ("GFN-FF" if "G F N - F F" in text else "")]
    if not words[0]:
        raise not_understood("a job that does not print its Hamiltonian")
    if re.search(r"program call.*--spinpol", text):
        words.append("SPIN-POLARISED")
    electronic_temperature = value(r"electronic temp\.", text)
    if electronic_temperature not in (None, 300):
        words.append(f"ETEMP={plain(electronic_temperature or '0')}")
    model = last_group(r"Solvation model: +(\S+)", text) or last_group(r"(GBSA) solvation +true", text)
    if model:
        solvent = last_group(r"\n +Solvent  +(\S+)", text) or last_group(r"program call.*(?:-g|--gbsa) +(\w+)", text)
        words.append(f"{model}({solvent.replace('H2O', 'WATER')})")
    return method_name(words)


XTB = Program(
    name="xtb",
    banner=r"\| +x T B +\|",
    failures=(
        Failure("the SCF did not converge", r"convergence criteria cannot be satisfied", r"criteria satisfied"),
        Failure("the optimisation did not converge", r"FAILED TO CONVERGE GEOMETRY", r"OPTIMIZATION CONVERGED"),
        Failure("xtb did not terminate normally", r"x T B|abnormal termination|\[ERROR\]", r"\* finished run on"),
    ),
    geometry=_geometry,
    state=_state,
    result=_result,
    without_geometry="xtb prints one only after an optimisation of an XYZ, coord or SDF file. "
    "Read the structure file, and give the energy in a table",
)
