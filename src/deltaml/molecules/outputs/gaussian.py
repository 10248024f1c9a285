"""Gaussian. A file holds job steps, each under its route; the last one counts."""

import re
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from deltaml.molecules.outputs import composite
from deltaml.molecules.outputs.forces import columns, turned
from deltaml.molecules.outputs.geometry import Geometry, through_cclib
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
    Values,
    confirm,
    frontier,
    method_name,
    not_understood,
    refuse_jobs,
)

_ROUTE = r"-\n (#.*(?:\n (?!--).*){0,20})\n --"
_ROUTE_WIDTH = 70
_COMPOSITE_STEP = r"GEOM=ALLCHECK GUESS=\w+ SCRF=CHECK"
_ROWS = r"\n.*\n -+\n(?P<atoms>(?: +\d.*\n)++) -+\n"
_TABLE = r"(?:Standard|Input|Z-Matrix) orientation:\n -+\n.*" + _ROWS
_INPUT_TABLE = r"(?:Input|Z-Matrix) orientation:\n -+\n.*" + _ROWS
_FORCES = r"Forces \(Hartrees/Bohr\)" + _ROWS
_DUMMY_ATOM = r"(?m)^ +\d+ +-1 .*\n"
_CONVERGED_SCF = r"SCF Done(?<!not met\.\n SCF Done)"
_NUMERICAL_DERIVATIVES = r"Numerically differentiating|Numerical evaluation of|Original coordinates restored"

# Patterns of a keyword of the route.
_NOT_UNDERSTOOD = {
    "a counterpoise job": r"(?m)^COUNTER",
    "an ONIOM job": r"(?m)^ONIOM",
    "a job with point charges or a field": r"(?m)^(?:CHARGE|FIELD|MASSAGE)\b",
    "a multireference job": r"(?m)^(?:CAS|GVB)",
    "this excited-state method": r"(?m)^[RU]?(?:CIS[=(]+D\b|EOM|SAC-?CI|ZINDO)",
    "a reaction path or trajectory": r"(?m)^(?:IRC|ADMP|BOMD)",
    "a state-specific solvent model": r"EXTERNALITER|CORRECTEDLR",
}
_CORRELATED = r"(?:RO|[RU])?(?:MP[2-5]|CCS?D|Q?CIS?D|BD|B2PLYP|MPW2PLYP|DSD|PBE0DH|PBEQIDH)"
# Total energies, each with a group for the level. The last one printed is the highest.
_TOTALS = (
    r"E2\(\S+\) *= *\S+ +E\((\S+)\)",
    r"EU(MP[23])",
    r"E\(RO(MP2)\)",
    r"U(MP4\(S?DT?Q\))",
    r"DEMP5 *= *\S+ +(MP5)",
    r"E\((CORR|Corr|CI)\)",
    r"\n ((?:CCSD|QCISD|BD)\(TQ?\))",
)
_THERMOCHEMISTRY = {
    "zpve": r"Zero-point correction",
    "u0": r"Sum of electronic and zero-point Energies",
    "h": r"Sum of electronic and thermal Enthalpies",
    "g": r"Sum of electronic and thermal Free Energies",
    "temperature": r"\n Temperature(?= +\S+ Kelvin)",
    "pressure": r"Kelvin\.  Pressure",
}
_PARTS = {"scf": r"SCF Done: +\S+", "mp2": r"EUMP2", "cc": r"E\(C(?:ORR|orr)\)|\n (?:CCSD|QCISD|BD)\(T\)"}


class _Total(NamedTuple):
    level: str
    energy: Decimal


def _route(text: str) -> str:
    """The last route that the user wrote, one keyword a line. Those that Gaussian generates omit settings."""
    is_composite = "(0 K)=" in from_last(_ROUTE, text)
    for wrapped in reversed(re.findall(_ROUTE, text)):
        # A route is wrapped in mid-word, and a line that ended in a space has lost it.
        lines = [line + " " if len(line) == _ROUTE_WIDTH - 1 else line for line in wrapped.split("\n ")]
        route = "".join(lines).upper()
        is_generated = "GENCHK" in route or (is_composite and re.search(_COMPOSITE_STEP, route))
        if not is_generated:
            route = re.sub(r" *= *", "=", re.sub(r"^#(?:[PNT]\b)?", "", route))
            return "\n".join(re.findall(r"(?:[^\s,(]|\([^)]*\)?)+", route))
    return ""


def _undisplaced(text: str) -> str:
    """The first SCF of a step is at the molecule's own geometry and without a field, unless the step optimises."""
    start = max(last_start(_ROUTE, text), 0)
    step = text[start:]
    if "SCF Done" not in step and re.search(r"(?m)^GUESS.*ONLY", _route(text)):
        return text[:start]  # This step only analyses the one before.
    first = re.search(_CONVERGED_SCF, step)
    if not first or not re.search(_NUMERICAL_DERIVATIVES, step) or re.search(r"(?m)^F?OPT", _route(step)):
        return text
    displaced = re.compile(r"SCF Done| orientation:").search(step, first.end())
    analysis = re.compile(r"\n - Thermochemistry -|\n 1[\\|]1[\\|]").search(step, last_start("SCF Done", step))
    if not displaced:
        return text
    return text[: start + displaced.start()] + (step[analysis.start() :] if analysis else "")


def _geometry(text: str) -> Geometry | None:
    """Without symmetry, the last table may be that of a Z-matrix, whose dummy atoms have the atomic number -1."""
    start = max(last_start(_TABLE, text), 0)
    without_dummies = text[:start] + re.sub(_DUMMY_ATOM, "", text[start:])
    return through_cclib("Gaussian", re.compile(_TABLE).search(without_dummies, start))


def _state(text: str) -> State | None:
    pattern = r"\n Charge = *(-?\d{1,9}) Multiplicity = *(\d{1,9})(?: in supermolecule| for .* real system\.)?\n"
    match = last(pattern, text)
    return State(int(match[1]), int(match[2])) if match else None


def _result(text: str) -> Result:
    route = _route(text)
    refuse_jobs(_NOT_UNDERSTOOD, route)
    step = from_last(_ROUTE, text)
    last_scf = from_last("SCF Done:", step)
    archive = _archive(last_scf)
    settings = [*_settings(route), _solvent(route, step)]
    if label := composite.find_label(last_scf, route):
        found = composite.totals(label, last_scf, archive) | _orbitals(last_scf)
        return Result(method_name([composite.method(label, route), *settings]), found)

    # R, U or RO is the reference and not the functional, but RO3LYP is O3LYP.
    scf = re.match(r"SCF Done: +E\((?:RO(?!3?LYP|PBE\))|[RU])?(\S+)\)" + VALUE, last_scf)
    if not scf:
        return Result("", {})
    ground = _ground_state(_Total(scf[1].upper(), decimal(scf[2])), last_scf, route)
    excited = _excited_state(last_scf, route)
    candidates = [ground, excited] if excited else [ground]
    _check_archive([total.energy for total in candidates], archive)
    levels = [total.level for total in candidates]
    found = values(_PARTS | _THERMOCHEMISTRY, last_scf) | _orbitals(last_scf)
    return Result(method_name([*levels, *settings], _basis(route, text)), {"energy": candidates[-1].energy} | found)


def _ground_state(scf: _Total, last_scf: str, route: str) -> _Total:
    printed = [match for label in _TOTALS if (match := last(label + VALUE, last_scf))]
    if not printed:
        if re.search(rf"(?m)^{_CORRELATED}", route):
            raise not_understood("this correlated method")
        return scf
    highest = max(printed, key=re.Match.start)
    level = highest[1].upper()
    if level in ("CORR", "CI"):
        level = last_group(r"(CCS?D|Q?CIS?D|BD)", route) or "CCSD"
    if scf.level not in ("HF", level):
        level = f"{level} {scf.level}"
    return _Total(level, decimal(highest[2]))


def _excited_state(last_scf: str, route: str) -> _Total | None:
    total = last(r"Total Energy, E\((\S+)\)" + VALUE, last_scf)
    if not total:
        if re.search(r"(?m)^[RU]?(?:TDA?|CIS)\b", route):
            raise not_understood("this excited-state method")
        return None
    theory = total[1].upper().replace("TD-HF/TD-KS", "TD").replace("TD-HF/TD-DFT", "TD").replace("CIS/TDA", "TDA")
    state = last(r"Excited State +(\d+): +(Triplet)?", last_scf[: total.start()])
    words = [theory, "EXCITED STATE", *(state.groups("") if state else ())]
    return _Total(method_name(words).upper(), decimal(total[2]))


def _archive(text: str) -> dict[str, list[Decimal]]:
    """The numbers of the last archive entry, by name. A scan lists several under one name."""
    entry = last(r"\n 1[\\|]1[\\|](?:.+\n)+", text)
    joined = entry[0].replace("\n ", "") if entry else ""
    fields = re.findall(rf"[\\|]([\w()-]+)=({NUMBER}[-\d.,]*)(?=[\\|])", joined)
    return {name.upper(): decimals(numbers) for name, numbers in fields}


def _check_archive(energies: list[Decimal], archive: dict[str, list[Decimal]]) -> None:
    """The archive lists the levels in rising order. It may give an excited job's ground state."""
    levels = [numbers for name, numbers in archive.items() if re.match(r"HF$|MP\d|CC|Q?CI|BD", name)]
    if levels:
        pairs = [(energy, archived) for energy in energies for archived in levels[-1]]
        energy, archived = min(pairs, key=lambda pair: abs(pair[0] - pair[1]))
        confirm(energy, archived, "the archive entry")


def _settings(route: str) -> list[str]:
    """What the route changes in the Hamiltonian: dispersion, relativity, the functional's parameters, the core."""
    settings = re.findall(r"\b(?:GD[23](?:BJ)?|PFD|RESC)\b", route)
    settings += re.findall(r"\b3/(?:7[4-9]|10[78]|124|17[4-8])=-?\d+", route)
    if re.search(r"\b(?:DKH2?|DOUGLASKROLLHESS)\b", route):
        settings.append("DKH")
    settings += re.findall(rf"(?m)^{_CORRELATED}[^/\n]*\b(FULL|RW|WINDOW|FC1|FREEZE\w+)\b", route)
    return sorted(set(settings))


def _solvent(route: str, step: str) -> str:
    """The model as Gaussian prints it, with its defaults filled in. The older models are taken from the route."""
    model = last_group(r"\n Model +: (C-PCM|[\w-]+)", step)
    solvent = last(rf"\n Solvent +: (.+?), *Eps *= *({NUMBER})", step)
    request = last_group(r"(?m)^(SCRF.*)", route)
    if not model or not solvent or "IPCM" in request:
        return "" if request in ("SCRF=CHECK", "SCRF=(CHECK)") else request.replace(" ", "")
    if re.search(r"\n Atomic radii +: SMD", step):
        model = "SMD" if model == "PCM" else f"SMD-{model}"
    return f"{model}({solvent[1].upper()},EPS={plain(decimal(solvent[2]))})"


def _basis(route: str, text: str) -> str:
    match = last(r"Standard basis: +(\S+)|General basis read", text)
    if not match:
        return ""
    name = match[1] or "GEN"
    cartesian_by_default = re.match(r"(?i)[346]-[23]1\+*G|CEP|D95", name)
    defaults = ("6D" if cartesian_by_default else "5D", "7F")
    shells = [shell for shell in ("5D", "6D", "10F") if shell in route.split() and shell not in defaults]
    return " ".join([name, *shells])


def _orbitals(last_scf: str) -> Values:
    """Columns are ten wide. Deep core levels touch each other or print as asterisks, and are not needed."""
    table = last(r"(?: (?:Alpha| Beta) +(?:occ|virt)\. eigenvalues.*\n)++", last_scf)
    rows = re.findall(r"(occ|virt)\. eigenvalues --(.*)", table[0] if table else "")
    levels: dict[str, list[Decimal]] = {"occ": [], "virt": []}
    for kind, row in rows:
        levels[kind] += [Decimal(level) for level in re.findall(r"-?\d{1,4}\.\d{5}", row)]
    return frontier(levels["occ"], levels["virt"])


def _forces(text: str, positions: np.ndarray) -> np.ndarray | None:
    """The last table of forces is in the input orientation, as it was printed before the last SCF.

    A table for the standard orientation may precede it, and has the other sign.
    """
    before, _, last_scf = from_last(_ROUTE, text).rpartition("SCF Done:")
    table = last(_FORCES, last_scf)
    if not table or composite.find_label(last_scf, _route(text)) or re.search(_NUMERICAL_DERIVATIVES, last_scf):
        return None
    orientation = last(_INPUT_TABLE, before)
    if not orientation:
        return None
    forces, printed_at = (columns(re.sub(_DUMMY_ATOM, "", match["atoms"])) for match in (table, orientation))
    return turned(forces, printed_at, positions)


GAUSSIAN = Program(
    name="Gaussian",
    # xtb writes its frequencies to an imitation of a Gaussian 98 output.
    banner=r"Entering Gaussian System(?![\s*]*Gaussian 98:\s+frequency output)|Gaussian, Inc\.",
    failures=(
        Failure("the SCF did not converge", r"Convergence (?:criterion not met|failure)", _CONVERGED_SCF),
        Failure("the optimisation did not converge", r"Optimization stopped", r"Optimization completed"),
        Failure(
            "Gaussian did not terminate normally",
            r"Entering Gaussian|Gaussian, Inc|Proceeding to internal job|Error termination|\n #|SCF Done",
            r"Normal termination of Gaussian",
        ),
    ),
    geometry=_geometry,
    state=_state,
    result=_result,
    forces=_forces,
    undisplaced=_undisplaced,
)
