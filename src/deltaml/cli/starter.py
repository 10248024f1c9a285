"""What `deltaml init` does: look at the user's files, and write a first study for them."""

import json
import os
import re
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from deltaml.errors import Refusal
from deltaml.fits.splits import Splitting, split
from deltaml.levels.kinds import Kind
from deltaml.levels.plausibility import Scales
from deltaml.molecules.declarations import meaning
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.reactions import read_reactions
from deltaml.molecules.reading import Ids, Unit
from deltaml.molecules.states import read_molecules
from deltaml.molecules.strain import look_like_minima
from deltaml.molecules.xyz import CLASH
from deltaml.sheets.join import join_column
from deltaml.sheets.layout import find_layout
from deltaml.sheets.records import read_records
from deltaml.sheets.sheet import has_column
from deltaml.sheets.text import number
from deltaml.shipped import SCHEMA
from deltaml.units import ENERGY

_OPEN = "FILL_IN"
_NOT_LEVELS = ("id", "name", "index")
_MOST_COLUMNS = 200
_MOST_INSPECTED = 20  # structures, for whether they are minima
_MOST_JUDGED = 500  # values from which a column's unit and kind are judged
_LARGEST_SIZE = 2000
_LARGEST_SIZE_WITH_FORCES = 90


class _Candidate(NamedTuple):
    """A column or stored value that could be the target, with the unit and kind that its values show."""

    column: str | int
    values: np.ndarray
    unit: str
    kind: str


def write_study(
    path: Path,
    table: Path | None,
    output: Path,
    *,
    unit: Unit | None = None,
    ids: Ids = "auto",
    id_column: str | int | None = None,
    column: str | int | None = None,
) -> None:
    """Write a study of the molecules at `path` to `output`, which must be new, and say what to check in it."""
    if os.path.lexists(output):
        raise Refusal(f"{output} exists already. Remove it, or name another file with -o")
    molecules = read_molecules(path, unit=unit, ids=ids)
    reactions = _reaction_ids(table, molecules) if table else []
    row_ids = reactions or [molecule.id for molecule in molecules]
    columns = _joined(table, id_column, column, row_ids) if table else _stored(column, molecules)
    target = _only_target(columns, [] if reactions else molecules, table or path)
    guessed = [molecule for molecule in molecules if molecule.guessed_state]
    reading = _mapping(path=_relative(path, output), unit=unit, ids=None if ids == "auto" else ids)
    source = {"table": _relative(table, output), "id_column": id_column} if table else {}
    forces = _forces_name(molecules, str(target.column)) if target and not table else None
    lines = [
        f"# yaml-language-server: $schema={SCHEMA.absolute().as_uri()}",
        f"molecules: {reading}  # {len(molecules):,} found",
        *([f"reactions: {_mapping(table=source['table'])}  # {len(row_ids):,} found"] if reactions else []),
        *_state_comment(guessed),
        "geometry: as_given" + ("" if forces else "  # or pm7, gfn2: relax there first"),
        "unit: kcal/mol  # of the outputs",
        "levels:",
        *([] if forces else ["  pm7: {compute: pm7}"]),
        "  gfn2: {compute: gfn2}",
        *(_labelled(target, source, molecules, forces) if target else _UNLABELLED),
        *(_SURFACE if forces else _LOCAL),
    ]
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("x", encoding="utf-8", errors="backslashreplace") as file:
        print(*lines, sep="\n", file=file)
    print(f"Wrote {output}, for {len(molecules):,} molecules", _advice(target, output), sep="\n", file=sys.stderr)
    if guessed:
        print(f"{_state_advice(guessed)}. The first is `{guessed[0].id}` ({guessed[0].origin})", file=sys.stderr)


def _forces_name(molecules: list[Molecule], energy_name: str) -> str | None:
    """The per-atom array that is named as a stored energy is, such as `ref_forces` for `ref_energy`.

    Optimised structures have forces too, but those teach nothing of a surface.
    """
    names = [energy_name.replace("energy", word) for word in ("forces", "force")]
    name = next((name for name in names if name in molecules[0].vectors), None)
    sample = molecules[:: 1 + len(molecules) // _MOST_INSPECTED]
    return name if name and look_like_minima(sample).mean() < 0.5 else None


def _reaction_ids(table: Path, molecules: list[Molecule]) -> list[str]:
    """Those of a table with a column `reaction`, if at least one is made of these molecules."""
    if not has_column(table, "reaction"):
        return []
    reactions = read_reactions(table, {molecule.id: True for molecule in molecules})
    if not any(reaction.coefficients for reaction in reactions):
        return []
    return list(dict.fromkeys(reaction.id for reaction in reactions))


def _only_target(columns: dict[str | int, np.ndarray], molecules: list[Molecule], file: Path) -> _Candidate | None:
    """The one column that can be the target, if there is any. Those whose unit can be told rule out the others.

    Without `molecules`, the values are those of reactions, whose size tells no unit.
    """
    candidates = []
    for column, values in columns.items():
        unit, kind = _unit_and_kind(values, molecules) if molecules else (_OPEN, "reaction")
        candidates.append(_Candidate(column, values, unit, kind))
    candidates = [candidate for candidate in candidates if candidate.unit != _OPEN] or candidates
    if len(candidates) > 1:
        names = ", ".join(f"`{candidate.column}`" for candidate in candidates)
        raise Refusal(f"{file}: say which values to predict, with --column. These could be meant: {names}")
    return candidates[0] if candidates else None


def _state_comment(guessed: list[Molecule]) -> list[str]:
    if not guessed:
        return []
    return [f"# {line}" for line in textwrap.wrap(f"CHECK: {_state_advice(guessed)}.", width=110)]


def _state_advice(guessed: list[Molecule]) -> str:
    return (
        f"{len(guessed):,} of the molecules will be dropped, for an odd number of electrons or another sign of a "
        "charge or spin that is not stated. If they are neutral radicals, add `charge: 0` under `molecules`. "
        "If not, give each one's charge and multiplicity in its file or in a table"
    )


_LOCAL = (
    "baselines: [[pm7, gfn2]]  # used together; add none or pm7 to the outer list to compare",
    "models: [local]",
)
_SURFACE = ("baselines: [gfn2]", "models: [surface]  # which learns from the forces too")
_UNLABELLED = (
    "  # Once you have labels, fill in these lines. docs/study.md lists the choices of `kind`.",
    "  # target: {table: energies.csv, column: energy, unit: hartree, kind: total}",
    "# targets: [target]",
    "# sizes: [25, 50]  # of the training sets",
)


def _labelled(
    target: _Candidate, source: Mapping[str, str | int | None], molecules: list[Molecule], forces: str | None
) -> list[str]:
    """The lines on the target."""
    if target.kind == "reaction":
        count = int(np.isfinite(target.values).sum())
        largest_size = int(0.75 * count)  # reactions that share species make the folds uneven
    else:
        labelled = [molecule for molecule, value in zip(molecules, target.values, strict=True) if np.isfinite(value)]
        labelled = [molecule for molecule in labelled if not molecule.guessed_state] or labelled
        count = len(labelled)
        largest_size = split(labelled, Splitting()).largest_size
    if forces:
        largest_size = min(largest_size, _LARGEST_SIZE_WITH_FORCES)
    return [
        f"  # {'FILL IN unit and kind' if target.unit == _OPEN else 'CHECK unit and kind, judged from the values'}.",
        f"  # Units: {', '.join(ENERGY)}.",
        f"  # Kinds: {', '.join(get_args(Kind))}.",
        f"  target: {_mapping(**source, column=target.column, forces=forces, unit=target.unit, kind=target.kind)}",
        "targets: [target]",
        f"sizes: {_sizes(largest_size)}  # of the training sets, from {count:,} labels",
    ]


def _advice(target: _Candidate | None, output: Path) -> str:
    if target is None:
        return (
            f"They hold no labels. Add a table of them to the study, or choose some to label: deltaml select {output}"
        )
    opening = f"The target is column `{target.column}`."
    if target.kind == "reaction":
        doubt = f"It holds reaction energies, whose unit cannot be told from their size: replace {_OPEN}."
    elif target.unit == _OPEN:
        doubt = f"Its unit and kind cannot be told from its values: replace each {_OPEN}."
    else:
        doubt = f"By their size and trend, its values seem to be {target.kind} energies in {target.unit}: check that."
    return f"{opening} {doubt}\nThen: deltaml check {output}, and deltaml run {output}"


def _may_be_level(name: str) -> bool:
    return name.lower() not in _NOT_LEVELS and not meaning(name.lower())


def _stored(asked: str | int | None, molecules: list[Molecule]) -> dict[str | int, np.ndarray]:
    """The numbers that the molecules store, by name: those that may be levels, or only the `asked` one."""
    keys = dict.fromkeys(key for molecule in molecules for key in molecule.info)
    names = [name for name in keys if _may_be_level(name)]
    if asked is None:
        chosen = names[:_MOST_COLUMNS]
    else:
        wanted = str(asked).lower()
        chosen = [name for name in names if name.lower() == wanted]
        for molecule in molecules:
            text = molecule.info.get(wanted, "")
            if text.startswith(CLASH):
                raise Refusal(f"--column: {molecule.origin} has {text}")
    read = {name: np.array([number(each.info.get(name, "")) for each in molecules]) for name in chosen}
    columns: dict[str | int, np.ndarray] = {name: values for name, values in read.items() if np.isfinite(values).any()}
    if asked is not None and not columns:
        raise Refusal(f"--column: the molecules hold no numbers named `{asked}`")
    return columns


def _joined(
    table: Path, id_column: str | int | None, asked: str | int | None, ids: list[str]
) -> dict[str | int, np.ndarray]:
    """The table's columns of numbers, by header or else by position. One that cannot be read is passed over."""
    if asked is not None:
        return {asked: join_column(table, asked, ids, id_column=id_column).values}
    name, separator, records = read_records(table, [], None)
    layout, body = find_layout(name, records, separator, [])
    columns: dict[str | int, np.ndarray] = {}
    refusal = layout.refusal("no column holds numbers for these molecules")
    key = layout.id_position(body, []) if id_column is None else layout.position(id_column)
    for place in sorted(set(layout.numeric) - {key})[:_MOST_COLUMNS]:
        header = layout.header[place] if layout.header else ""
        column = header if header and layout.header.count(header) == 1 else place + 1
        try:
            values = join_column(table, column, ids, id_column=id_column).values
        except Refusal as error:
            refusal = error
            continue
        if _may_be_level(header) and np.isfinite(values).any():
            columns[column] = values
    if not columns:
        raise refusal
    return columns


def _unit_and_kind(values: np.ndarray, molecules: list[Molecule]) -> tuple[str, str]:
    """The unit and kind, if the values show them."""
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        raise Refusal("that column holds no number for any of these molecules")
    stride = 1 + len(known) // _MOST_JUDGED
    judged = known[::stride]
    scales = Scales([molecules[index] for index in judged])
    return scales.evident_reading(values[judged]) or (_OPEN, _OPEN)


def _sizes(largest_size: int) -> list[int]:
    """Round sizes that every fold can supply, even if a tenth of the calculations fail."""
    most = 0.9 * largest_size
    step = 50 if most > 200 else 5
    largest = min(int(most // step * step), _LARGEST_SIZE)
    return [largest // share for share in (8, 4, 2, 1) if largest // share >= 5]


def _relative(path: Path, output: Path) -> str:
    """The path as the study at `output` names it. Links are followed on the way up, as the system does for `..`."""
    if path.is_absolute():
        return str(path)
    return str(Path(os.path.relpath(path.parent.resolve(), output.parent.resolve()), path.name))


def _mapping(**keys: str | int | None) -> str:
    """One line of YAML. Text is quoted unless every reader takes it for text."""

    def written(value: str | int) -> str:
        plain = re.fullmatch(r"(?!(null|true|false|yes|no|on|off)$)[a-z][\w./-]*", str(value), re.I)
        return str(value) if plain else json.dumps(value, ensure_ascii=not str(value).isprintable())

    return "{" + ", ".join(f"{key}: {written(value)}" for key, value in keys.items() if value is not None) + "}"
