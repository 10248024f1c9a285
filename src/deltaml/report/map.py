"""What the report's interactive map shows, cut down to a size that a browser opens at once."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from ase.data import chemical_symbols

from deltaml.molecules.graphs import bonds
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.molecules.sampling import lots
from deltaml.pipeline.dataset import Levels

_MOST_MOLECULES = 15_000
_MOST_BYTES = 6e6
_SUSPECTS = 100
_TABLES = ("maps", "class_maps", "clusters", "classes", "suspects", "molecules")


def map_view(levels: Levels, read: Callable[[str], list[dict[str, str]]]) -> dict[str, Any]:
    """The names of the `maps` and `colours`, and a row for each of the molecules that are shown of the `total`.

    A row holds the id, the formula, a `drawing`, the coordinates in each map, and the value of each colour. Of a large
    set, the most suspect labels and a random choice of the others are shown.
    """
    ids = [row["id"] for row in read("maps")]
    drawn = (ids[place] for place in np.argsort(lots(ids, levels.study.validation.seed, "map")))
    shown = list(dict.fromkeys([*(row["id"] for row in read("suspects")[:_SUSPECTS]), *drawn]))[:_MOST_MOLECULES]
    wanted = set(shown)
    tables = {name: [row for row in read(name) if row["id"] in wanted] for name in _TABLES}
    cells = {name: {row["id"]: row for row in rows} for name, rows in tables.items()}
    axes = [(name, column) for name in ("maps", "class_maps") for row in tables[name][:1] for column in list(row)[1:]]
    offered = [
        ("cluster", "category", "clusters", "cluster"),
        ("class", "category", "classes", "class"),
        ("error", "signed", "clusters", "error"),
        ("suspect score", "number", "suspects", "score"),
        *((f"level {name}", "number", "molecules", name) for name in levels.study.columns),
    ]
    colours = [colour for colour in offered if any(row[colour[3]] for row in tables[colour[2]])]

    def cell(name: str, table: str, column: str, digits: int) -> float | str | None:
        text = cells[table].get(name, {}).get(column)
        return (float(f"{float(text):.{digits}g}") if digits else text) if text else None

    molecules = {molecule.id: molecule for molecule in levels.molecules}
    rows, size = [], 0
    for name in shown:
        places = [cell(name, *axis, 5) for axis in axes]
        values = [cell(name, table, column, 0 if kind == "category" else 7) for _, kind, table, column in colours]
        row = [name, molecules[name].formula, drawing(molecules[name]), places, values]
        if (size := size + page_bytes(row)) > _MOST_BYTES:
            break
        rows.append(row)
    return {
        "maps": [column.removesuffix("_x") for _, column in axes[::2]],
        "colours": [colour[:2] for colour in colours],
        "molecules": rows,
        "total": len(ids),
    }


def page_bytes(data: Any) -> int:
    """No fewer bytes than `data` takes as JSON in the page, where four of HTML's characters are escaped."""
    text = json.dumps(data)
    return len(text) + 5 * sum(map(text.count, "<>&'"))


def drawing(molecule: Molecule) -> list[Any]:
    """Symbols, x and y in tenths of an ångström in the plane of most spread, and the two ends of each bond.

    Hydrogens on carbon are left out, as in a skeletal formula, unless hardly anything would remain.
    """
    numbers, (first, second) = molecule.numbers, bonds(flatten([molecule]))
    shown = np.ones(len(numbers), dtype=bool)
    if np.sum(numbers > 1) > 2:
        shown[first[(numbers[first] == 1) & (numbers[second] == 6)]] = False
    centred = molecule.positions[shown] - molecule.positions[shown].mean(axis=0)
    flat = np.round(10 * centred @ np.linalg.eigh(centred.T @ centred)[1][:, :0:-1]).astype(int)
    ends = (np.cumsum(shown) - 1)[np.column_stack([first, second])[(first < second) & shown[first] & shown[second]]]
    return [
        " ".join(chemical_symbols[number] for number in numbers[shown]),
        flat.ravel().tolist(),
        ends.ravel().tolist(),
    ]
