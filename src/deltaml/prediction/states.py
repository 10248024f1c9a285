"""The charge and spin of new molecules, looked for where training found them."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise

from deltaml.errors import Refusal
from deltaml.molecules.declarations import alternatives
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.reading import Unreadable
from deltaml.molecules.states import settle
from deltaml.prediction.table import Cell, Table
from deltaml.sheets.text import number
from deltaml.study.level import Source
from deltaml.study.recipe import Recipe

_NAMES = ("charge", "multiplicity")


class States:
    """The `recipe` says where training found them, and `flags` hold the user's defaults, by name.

    What a molecule states, and what the table does, must agree. Failing both, the flag serves, and then the study's
    number. If the study read each molecule's state from somewhere, nothing is assumed.
    """

    def __init__(self, recipe: Recipe, table: Table | None, flags: Mapping[str, int | None]) -> None:
        self._settings = {"charge": recipe.charge, "multiplicity": recipe.multiplicity}
        self._table = table
        self._flags = flags
        self._lacking: set[str] = set()
        self._found: set[str] = set()

    def settled(self, item: Molecule | Unreadable) -> Molecule | Unreadable:
        """The molecule with its charge and spin, or why it can have none."""
        if isinstance(item, Unreadable):
            return item
        try:
            stated = {}
            for name in _NAMES:
                stated[name] = self._stated(name, item)
            item.info = item.info | {name: text for name, text in stated.items() if text}
            settle(item)
        except Refusal as error:
            return Unreadable(item.id, str(error))
        return item

    def check_found(self) -> None:
        """After the last molecule, refuse a request in which none had a state that the model needs."""
        if missing := self._lacking - self._found:
            name = min(missing)
            raise Refusal(f"no molecule's {name} is given. {self._cure(name)}")

    @cached_property
    def _columns(self) -> dict[str, dict[str, Cell]]:
        """The table's cells for each name, by id. A column called `charge` counts whatever the study said."""
        columns = {}
        for name, setting in self._settings.items():
            source = setting if isinstance(setting, Source) else None
            headers = [source.column, name] if source and isinstance(source.column, str) else [name]
            cells = self._table.cells(headers, source) if self._table else None
            columns[name] = cells or {}
        return columns

    def _stated(self, name: str, molecule: Molecule) -> str:
        """The molecule's charge or multiplicity as text, or "". Notes for `check_found` whether it was given."""
        setting = self._settings[name]
        own = Cell(molecule.info.get(name, ""), molecule.origin)
        in_table = self._columns[name].get(molecule.id, Cell())
        cells = [own, in_table]
        if isinstance(setting, Source) and not setting.table:
            cells.append(Cell(molecule.info.get(str(setting.column).lower(), ""), molecule.origin))
        if given := [cell for cell in cells if cell.text]:
            self._found.add(name)
            return _agreed(name, molecule, given)
        for cell in cells:
            if cell.fault:
                raise Refusal(f"no {name} is given: {cell.fault}")
        if (flag := self._flags.get(name)) is not None:
            self._found.add(name)
            return str(flag)
        if isinstance(setting, Source):
            self._lacking.add(name)
            raise Refusal(f"no {name} is given. {self._cure(name)}")
        return "" if setting is None else str(setting)

    def _cure(self, name: str) -> str:
        source = self._settings[name]
        assert isinstance(source, Source)
        header = source.column if isinstance(source.column, str) else name
        place = f"column `{source.column}` of {source.table.name}" if source.table else f"the stored value `{header}`"
        return (
            f"The model took it from {place}. Give it in a column `{header}` of --table, store it with each molecule "
            f"as `{name}`, or use --{name}"
        )


def _agreed(name: str, molecule: Molecule, cells: list[Cell]) -> str:
    """The last cell's text. The first may be the molecule's own, which can leave a choice that the others settle."""
    for earlier, later in pairwise(cells):
        if later.text != earlier.text and number(later.text) not in alternatives(earlier.text):
            raise Refusal(
                f"{later.place}: `{molecule.id}` has {name} {later.text}, but {earlier.text} at {earlier.place}"
            )
    return cells[-1].text
