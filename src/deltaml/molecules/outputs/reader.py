"""From the lines of an output to its frame."""

import re
from collections.abc import Iterable, Iterator

from deltaml.molecules.checks import Fault, Frame, check_size
from deltaml.molecules.outputs import gaussian, molpro, nwchem, orca, psi4, qchem, xtb
from deltaml.molecules.outputs.forces import are_balanced
from deltaml.molecules.outputs.geometry import Geometry
from deltaml.molecules.outputs.patterns import last_start
from deltaml.molecules.outputs.program import NoEnergy, Program, confirm
from deltaml.units import BOHR

MAX_LINES = 10_000_000
MAX_CHARACTERS = 512 << 20

_PROGRAMS = (orca.ORCA, gaussian.GAUSSIAN, psi4.PSI4, qchem.QCHEM, nwchem.NWCHEM, molpro.MOLPRO, xtb.XTB)
_BANNER_CHARACTERS = 1 << 20
_THERMOCHEMISTRY = ("zpve", "u0", "h", "g", "temperature", "pressure")


def find_program(text: str) -> Program | None:
    """The program whose banner comes first: one program may call another and copy its output."""
    found = None
    head = text[:_BANNER_CHARACTERS]
    for program in _PROGRAMS:
        if banner := re.search(program.banner, head):
            found = program
            head = head[: banner.start()]
    return found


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
        length += len(line)
        if length > MAX_CHARACTERS or place > MAX_LINES:
            raise Fault(place, f"an output may have {MAX_LINES:,} lines and {MAX_CHARACTERS >> 20} MiB")
        yield line.rstrip()


def _read(frame: Frame, text: str) -> None:
    program = find_program(text)
    if not program:
        known = "ORCA or Gaussian, nor of Psi4, Q-Chem, NWChem, Molpro or xtb"
        raise Fault(1, f"not an output of {known}. If it holds XYZ frames, name it .xyz")
    failure = _failure(program, text)
    if not failure:
        try:
            text = program.undisplaced(text)
        except NoEnergy as error:
            failure = str(error)
    geometry = program.geometry(text)
    if not geometry:
        raise Fault(text.count("\n"), f"the output ends without a geometry: {failure or program.without_geometry}")
    _set_geometry(frame, geometry)
    state = program.state(text)
    if state:
        frame.info["charge"] = str(state.charge)
        frame.info["multiplicity"] = str(state.multiplicity)
    if not failure:
        try:
            _set_energies(frame, program, text)
            _set_forces(frame, program, text)
        except NoEnergy as error:
            frame.info["failed"] = str(error)
        return
    frame.info.pop("multiplicity", None)  # An impossible one is a common cause of failure.
    frame.info["failed"] = failure


def _failure(program: Program, text: str) -> str:
    for failure in program.failures:
        place = last_start(failure.sign, text)
        if place >= 0 and last_start(failure.undone, text) <= place:
            return f"{failure.cause}. Run the job again"
    return ""


def _set_geometry(frame: Frame, geometry: Geometry) -> None:
    frame.line = geometry.line
    check_size(len(geometry.numbers), frame.line)
    if not ((geometry.numbers > 0) & (geometry.numbers <= 118)).all():
        raise Fault(frame.line, "ghost atoms or a periodic cell, not an isolated molecule")
    frame.numbers = geometry.numbers
    frame.positions = geometry.positions
    frame.atom_lines = range(geometry.first_atom_line, geometry.first_atom_line + len(frame.numbers))


def _set_energies(frame: Frame, program: Program, text: str) -> None:
    result = program.result(text)
    values = {key: value for key, value in result.values.items() if value is not None}
    if "energy" not in values:
        raise NoEnergy(f"{program.name} printed no final energy. Run a single point")
    if "charge" not in frame.info:
        raise NoEnergy(f"{program.name} printed no charge and multiplicity. Run it with the default printing")
    if {"u0", "zpve", "temperature"} <= values.keys():
        confirm(values["energy"], values["u0"] - values["zpve"], "the thermochemistry")
    if values.get("zpve") == 0 and len(frame.numbers) > 2:  # No frequencies were computed, as in `G4=SP`.
        values = {key: value for key, value in values.items() if key not in _THERMOCHEMISTRY}
    frame.method = f"{program.name} {result.method}"
    frame.info["method"] = frame.method
    frame.info |= {key: f"{value:f}" for key, value in values.items()}


def _set_forces(frame: Frame, program: Program, text: str) -> None:
    printed = program.forces(text, frame.positions) if program.forces else None
    if printed is not None and are_balanced(forces := printed / BOHR, frame.positions):
        frame.vectors["forces"] = forces
