"""The molecule as every stage sees it."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from ase.data import chemical_symbols


@dataclass(slots=True, eq=False)
class Molecule:
    """An isolated molecule: atomic `numbers` of shape (n,) and `positions` in ångström of shape (n, 3).

    `info` holds the values stored with it, as text under lower-case keys. `origin` is its place, for messages.
    `guessed_state` is the charge and multiplicity that were set where the file leaves them in doubt. While the
    molecule keeps them, it gets no number.
    `vectors` holds the arrays of shape (n, 3) that came with it, such as forces, as stored and under lower-case names.
    """

    id: str
    numbers: np.ndarray
    positions: np.ndarray
    charge: int = 0
    multiplicity: int = 1
    info: dict[str, str] = field(default_factory=dict)
    origin: str = ""
    guessed_state: tuple[int, int] | None = None
    vectors: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def formula(self) -> str:
        """The formula in Hill order."""
        counts = Counter(chemical_symbols[number] for number in self.numbers.tolist())
        first = ("C", "H") if "C" in counts else ()
        order = sorted(counts, key=lambda symbol: (symbol not in first, symbol))
        return "".join(f"{symbol}{counts[symbol] if counts[symbol] > 1 else ''}" for symbol in order)
