"""What the report's interactive map shows, cut down to a size that a browser opens at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deltaml.molecules.sampling import lots
from deltaml.pipeline.dataset import Dataset
from deltaml.report.drawing import drawing
from deltaml.report.formats import page_bytes, rounded

_MOST_MOLECULES = 15_000
_MOST_BYTES = 6e6
_SUSPECTS = 100


class _Colour(NamedTuple):
    """A way to colour the dots: a column of a table, on a scale that is `category`, `signed` or `number`."""

    title: str
    scale: str
    table: str
    column: str


def map_view(dataset: Dataset, seed: int, table: Callable[[str], pd.DataFrame]) -> dict[str, Any]:
    """The names of the `maps` and `colours`, and a row for each of the `molecules` that are shown of the `total`.

    A row holds the id, the formula, a `drawing`, the coordinates in each map, and the value of each colour. Of a large
    set, the most suspect labels and a random choice of the others are shown.
    """
    ids = _ids(table("maps"))
    in_random_order = (ids[place] for place in np.argsort(lots(ids, seed, "map")))
    shown = list(dict.fromkeys([*_ids(table("suspects"))[:_SUSPECTS], *in_random_order]))[:_MOST_MOLECULES]

    def column(table_name: str, name: str) -> pd.Series:
        """By the id of each shown molecule."""
        whole = table(table_name)
        return whole.set_index("id")[name].reindex(shown) if name in whole else pd.Series(np.nan, index=shown)

    axes = {name: column(source, name) for source in ("maps", "class_maps") for name in table(source).columns[1:]}
    offered = [
        _Colour("cluster", "category", "clusters", "cluster"),
        _Colour("class", "category", "classes", "class"),
        _Colour("error", "signed", "clusters", "error"),
        _Colour("suspect score", "number", "suspects", "score"),
        *(_Colour(f"level {name}", "number", "molecules", name) for name in dataset.requirements.levels),
    ]
    colours = {colour: values for colour in offered if (values := column(colour.table, colour.column)).notna().any()}
    coordinates = [_numbers(values, 5) for values in axes.values()]
    shades = [
        _texts(values) if colour.scale == "category" else _numbers(values, 7) for colour, values in colours.items()
    ]

    molecules = {molecule.id: molecule for molecule in dataset.molecules}
    rows = []
    size = 0
    for place, name in enumerate(shown):
        molecule = molecules[name]
        position = [axis[place] for axis in coordinates]
        row = [name, molecule.formula, drawing(molecule), position, [shade[place] for shade in shades]]
        size += page_bytes(row)
        if size > _MOST_BYTES:
            break
        rows.append(row)
    return {
        "maps": [name.removesuffix("_x") for name in list(axes)[::2]],
        "colours": [(colour.title, colour.scale) for colour in colours],
        "molecules": rows,
        "total": len(ids),
    }


def _ids(table: pd.DataFrame) -> list[str]:
    return table["id"].tolist() if "id" in table else []


def _numbers(values: pd.Series, significant: int) -> list[float | None]:
    return [None if pd.isna(value) else rounded(value, significant) for value in values.tolist()]


def _texts(values: pd.Series) -> list[str | None]:
    """A class's name, or a cluster's number."""
    return [None if pd.isna(value) else str(value) for value in values.convert_dtypes().tolist()]
