"""Molecules as frames of extended XYZ."""

from collections.abc import Mapping

import numpy as np
from ase.data import chemical_symbols

from deltaml.molecules.molecule import Molecule


def as_xyz(
    molecule: Molecule,
    values: Mapping[str, str | float | bool] | None = None,
    arrays: Mapping[str, np.ndarray] | None = None,
) -> str:
    """One frame, with the molecule's id and state, further `values`, and `arrays` that have a row for each atom."""
    count = len(molecule.numbers)
    columns = {"pos": molecule.positions} | {name: array.reshape(count, -1) for name, array in (arrays or {}).items()}
    stored = {"id": molecule.id, "charge": molecule.charge, "multiplicity": molecule.multiplicity, **(values or {})}
    pairs = [f"{key}={_written(value)}" for key, value in stored.items()]
    if arrays:
        pairs.append("Properties=species:S:1" + "".join(f":{name}:R:{rows.shape[1]}" for name, rows in columns.items()))
    rows = zip(molecule.numbers.tolist(), np.hstack(list(columns.values())).tolist(), strict=True)
    lines = [" ".join([chemical_symbols[number], *map(str, row)]) for number, row in rows]
    return "\n".join([str(count), " ".join(pairs), *lines, ""])


def _written(value: object) -> str:
    if isinstance(value, bool):
        return "T" if value else "F"
    if isinstance(value, str):
        escaped = " ".join(value.splitlines()).replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"'
    return str(value)
