"""NWChem. It need not echo its input, so the level comes from what the last task printed."""

import re
from decimal import Decimal

import numpy as np

from deltaml.molecules.outputs.forces import columns, turned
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
    value,
    values,
)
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
    thermochemistry,
)
from deltaml.units import BOHR

_TASK_START = "NWChem Input Module"
_SCF_ENERGY = r"Total (?:SCF|DFT) energy(?= =)"
_TABLE = r"Output coordinates in (?P<unit>angstroms|a\.u\.).*\n\n.*\n[ -]+\n(?P<atoms>(?: +\d.*\n)++)\n"
_ROW = r" +\d+ (?P<label>\S+).*? (?P<charge>-?\d+\.\d{4})" + COORDINATES + "$"
_GRADIENT = r"\n +\S+ ENERGY GRADIENTS\n\n.*\n.*\n(?P<atoms>(?: +\d.*\n)++)"
# Total energies, each with a group for the level. The last one printed is the highest.
_CORRELATED = (r"Total (MP2|CCSD|CCSD\(T\)) energy", r"\n (\S+) +total energy / hartree")
_NOT_UNDERSTOOD = {
    "a counterpoise job": r"BSSE (?:Correction|error|Energy)",
    "a job with point charges or embedding": r"Bq nuclear interaction|QM/MM|NWChem ONIOM",
    "an excited or constrained state": r"NWChem TDDFT Module|EOM-?CCSD\w* (?:right|left)|Excited state root|CDFT",
    "a multireference job": r"MCSCF|MRCC|Selected CI",
    "a reaction path or trajectory": r"NWChem (?:QMD|Minimum Energy Pathway|Nudged Elastic)",
    "a job with several named geometries": r'Geometry "(?!geometry")',
}


def _task_start(text: str) -> int:
    """Where the last task that ran an SCF starts."""
    return max(text.rfind(_TASK_START, 0, max(last_start(_SCF_ENERGY, text), 0)), 0)


def _undisplaced(text: str) -> str:
    """A task for numerical derivatives starts at the molecule's own geometry, unless it optimises."""
    start = _task_start(text)
    task = text[start:]
    if not re.search(r"Finite-difference Hessian|NWChem Numerical Gradients", task) or "Geometry Optimization" in task:
        return text
    energies = [match.start() for match in re.finditer(_SCF_ENERGY, task)]
    first_displacement = re.search(r"\n atom: +\d+ xyz:", task)
    if first_displacement and energies and first_displacement.start() < energies[0]:
        raise not_understood("numerical derivatives that do not show their reference point")
    if len(energies) < 2:
        return text
    analysis = task.find("\n Temperature  ", energies[-1])
    # A Hessian's gradients are at displaced points, and a task for CCSD+T(CCSD) gives the energy of CCSD(T).
    is_foreign = re.search(r"Finite-difference Hessian|Deleting state for ccsd\+t", task)
    gradient = None if is_foreign else last(_GRADIENT, task[energies[-1] :])
    return text[: start + energies[1]] + (gradient[0] if gradient else "") + (task[analysis:] if analysis >= 0 else "")


def _geometry(text: str) -> Geometry | None:
    table = last(_TABLE, text)
    return from_rows(table, _ROW, BOHR if table["unit"] == "a.u." else 1.0) if table else None


def _state(text: str) -> State | None:
    module = from_last(r"NWChem (?:SCF|DFT) Module", text)
    if dft := re.search(r"Charge +: +(-?\d{1,9})\n +Spin multiplicity: +(-?\d{1,9})\n", module):
        return State(int(dft[1]), abs(int(dft[2])))
    charge = value(r"\n  charge", module)
    if charge is None:
        return None
    if open_shells := re.search(r"open shells += +(\d{1,9})", module):
        return State(round(charge), int(open_shells[1]) + 1)
    spins = re.search(r"alpha electrons = +(\d{1,9})\n +beta  electrons = +(\d{1,9})", module)
    return State(round(charge), abs(int(spins[1]) - int(spins[2])) + 1) if spins else None


def _result(text: str) -> Result:
    task = text[_task_start(text) :]
    refuse_jobs(_NOT_UNDERSTOOD, task)
    last_scf = from_last(_SCF_ENERGY, task)
    found = values({"scf": _SCF_ENERGY, "mp2": r"Total MP2 energy"}, last_scf)
    levels = [_functional(text), _range_separation(task), _dispersion(task)] if last_scf.startswith("Total DFT") else []
    energy = found["scf"]
    printed = [match for label in _CORRELATED if (match := last(label + VALUE, last_scf))]
    if printed and not levels:
        highest = max(printed, key=re.Match.start)
        levels = [highest[1].replace("MBPT(2)", "MP2")]
        energy = decimal(highest[2])
        found["cc"] = energy if "CC" in highest[1] else None
    elif printed or re.search(r"MP2|CCSD|Many-Electron", last_scf.partition("CITATION")[0]):
        raise not_understood("this correlated method")
    optimised = value(r"\n@ +\d+", last_scf)
    if optimised is not None and "NWChem Numerical Gradients" in task:  # The last run is at a displaced point.
        found = {"energy": optimised}
    else:
        confirm(energy, optimised, "the optimiser")
        found |= {"energy": energy} | _orbitals(last_scf) | _thermochemistry(energy, last_scf)
    relativity = re.findall(r"Douglas-Kroll|ZORA", task)[:1]
    return Result(method_name([*(levels or ["HF"]), *relativity, _solvent(task, text)], _basis(text)), found)


def _functional(text: str) -> str:
    """Its name, or if it has none its weighted parts."""
    block = last_group(r"XC Information\n +-+\n((?:.+\n)+)", text)
    if name := last_group(r"(\S+) METHOD XC", block):
        return name
    parts = re.findall(r"(?m)^ *(.+?) +(-?\d+\.\d+)", block)
    return " + ".join(f"{plain(weight)} {part.removesuffix(' FUNCTIONAL')}" for part, weight in parts)


def _range_separation(task: str) -> str:
    parameters = last_group(r"Range-Separation Parameters\n +-+\n((?:.+\n){3})", task)
    return f"CAM({','.join(map(plain, decimals(parameters)))})" if parameters else ""


def _dispersion(task: str) -> str:
    if "Dispersion correction" not in task:
        return ""
    return last_group(r"DFT-(D3\w*) Model", task) or "D"


def _solvent(task: str, text: str) -> str:
    if "COSMO energy" not in task:
        return ""
    model = "SMD" if "COSMO-SMD" in task else "COSMO"
    epsilon = value(r"dielectric constant -eps-", text)
    return model if epsilon is None else f"{model}(EPS={plain(epsilon)})"


def _basis(text: str) -> str:
    rows = last_group(r'Summary of "ao basis" -> .*\n -+\n.*\n[ -]+\n((?:.+\n)+)', text)
    names = set(re.findall(r"(?m)^ \S+ +(\S+)", rows))
    name = names.pop() if len(names) == 1 else "GEN"
    is_spherical = last_group(r'Summary of "ao basis" -> .*\((\w+)\)', text) == "SPHERICAL"
    return f"{name} SPHERICAL" if is_spherical else name


def _thermochemistry(energy: Decimal | None, last_scf: str) -> Values:
    temperature = last_group(rf"\n Temperature += +({NUMBER})K", last_scf)
    return thermochemistry(
        energy,
        zpve=value(r"Zero-Point correction to Energy.*\(", last_scf),
        enthalpy=value(r"Thermal correction to Enthalpy.*\(", last_scf),
        entropy=value("Total Entropy", last_scf),
        temperature=decimal(temperature) if temperature else None,
    )


def _orbitals(last_scf: str) -> Values:
    occupied: list[Decimal] = []
    virtual: list[Decimal] = []
    for occupation, level in re.findall(rf"Vector +\d+ +Occ=({NUMBER}) +E= ?({NUMBER})", last_scf):
        (occupied if decimal(occupation) >= 0.5 else virtual).append(decimal(level))
    return frontier(occupied, virtual)


def _forces(text: str, positions: np.ndarray) -> np.ndarray | None:
    """The table follows its task's last energy, and has the coordinates in bohr beside the gradient."""
    last_scf = from_last(_SCF_ENERGY, text).partition(_TASK_START)[0]
    table = last(_GRADIENT, last_scf)
    if not table or any(re.search(label, from_last(_GRADIENT, text)) for label in _CORRELATED):
        return None
    if re.search(r"SCS-MP2 += T", text[_task_start(text) :]):  # The energy that is read is not scaled.
        return None
    printed_at, gradient = np.hsplit(columns(table["atoms"], 6), 2)
    return turned(-gradient, BOHR * printed_at, positions)


NWCHEM = Program(
    name="NWChem",
    banner=r"Northwest Computational Chemistry Package",
    failures=(
        Failure("the SCF did not converge", r"Calculation failed to converge", r"NWChem (?:SCF|DFT) Module"),
        Failure("the optimisation did not converge", r"Failed to converge in maximum", r"Optimization converged"),
        Failure("a task failed", r"warning: .* failed|maximum iterations exceeded"),
        Failure("NWChem did not terminate normally", r"Northwest Computational|Input Module", r"Total times +cpu"),
    ),
    geometry=_geometry,
    state=_state,
    result=_result,
    forces=_forces,
    undisplaced=_undisplaced,
)
