"""Text and numbers as they stand in users' files."""

import math

_SPELLINGS = str.maketrans({"−": "-", "–": "-", "D": "e", "d": "e"})


def decode(data: bytes) -> str:
    """Read UTF-8. Other bytes become escapes, so that different ids stay different."""
    return data.decode("utf-8-sig", errors="backslashreplace")


def number(text: str) -> float:
    """The finite number that `text` spells, else NaN. Takes Fortran's and Mathematica's exponents."""
    try:
        value = float(text.translate(_SPELLINGS).replace("*^", "e").replace("_", "?"))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan
