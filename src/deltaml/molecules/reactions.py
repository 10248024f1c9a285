"""Reactions written as `a + 2 b -> c`, from a table to coefficients of molecules."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ase.data import chemical_symbols

from deltaml.errors import Refusal
from deltaml.molecules.molecule import Molecule
from deltaml.sheets.sheet import text_column

_ARROWS = (r"\s(?:<?-+>|<?=+>?|[→⟶⇌])\s", r"<?->|<?=>|[→⟶⇌]")  # spaced ones first, since an id may hold = or end in -
_COEFFICIENT = re.compile(
    r"(?P<numerator>\d{1,6}(?:\.\d+)?|\.\d+)(?:/(?P<denominator>[1-9]\d{0,5}))?\s*[*×]?\s*(?P<id>\S.*)", re.DOTALL
)


class Reaction(NamedTuple):
    """Products have positive `coefficients`, by id. One with a `fault` has none."""

    id: str
    text: str
    coefficients: dict[str, float]
    fault: str = ""
    place: str = ""


def read_reactions(path: Path, names: Mapping[str, bool]) -> list[Reaction]:
    """The table's rows. `names` are the molecules' ids, each with whether it names just one structure."""
    reactions = []
    table = text_column(path, "reaction")
    for row in table.rows:
        text = row.cells[0]
        try:
            coefficients = {} if row.fault else parse(text, names)
            reactions.append(Reaction(row.id, text, coefficients, row.fault, table.place(row)))
        except Refusal as error:
            reactions.append(Reaction(row.id, text, {}, str(error), table.place(row)))
    return reactions


def parse(text: str, names: Mapping[str, bool]) -> dict[str, float]:
    """The net coefficient of each id."""
    arrow = next((arrow for arrow in _ARROWS if re.search(arrow, text)), None)
    sides = re.split(arrow, text) if arrow else []
    if len(sides) != 2 or not all(side.strip() for side in sides):
        raise Refusal("not a reaction: write it as `a + 2 b -> c`")
    coefficients: dict[str, float] = defaultdict(float)
    for sign, side in zip((-1, 1), sides, strict=True):
        for term in re.split(r"\s\+\s", side):
            for name, count in _members(term.strip(), names):
                if not names[name]:
                    raise Refusal(f"different structures have the id `{name}`")
                coefficients[name] += sign * count
    return dict(coefficients)


def _members(term: str, names: Mapping[str, bool]) -> Iterator[tuple[str, float]]:
    """An id wins over any other reading, so `2-butene`, `17` and `nh4+` are ids where molecules have them."""
    match = _COEFFICIENT.fullmatch(term)
    parts = [part.strip() for part in term.split("+")]
    if term in names:
        yield term, 1
    elif match and match["id"] in names and not term.isdigit():
        yield match["id"], float(match["numerator"]) / int(match["denominator"] or 1)
    elif len(parts) > 1 and all(parts):
        for part in parts:
            yield from _members(part, names)
    else:
        unknown = match["id"] if match and " " in term else term
        raise Refusal(f"no molecule has the id `{unknown}`")


def imbalance(terms: Iterable[tuple[Molecule, float]]) -> str:
    """Why molecules with these coefficients are no reaction, or nothing."""
    gained: dict[str, float] = defaultdict(float)
    for molecule, count in terms:
        for number in molecule.numbers.tolist():
            gained[chemical_symbols[number]] += count
        gained["charge"] += count * molecule.charge
    excess = [f"{count:+.4g} {name}" for name, count in gained.items() if abs(count) > 1e-6]
    return f"not balanced: the products have {', '.join(excess)}" if excess else ""
