"""Finding things in the text of an output. Numbers are decimals, so they keep the digits that were printed."""

import re
from decimal import Decimal

NUMBER = r"-?\d{1,9}\.\d{1,20}(?:[DE][-+]\d\d)?"
# What follows a label: leader dots, a colon or an equals sign, and then a number.
VALUE = rf"[ .:=]++({NUMBER})(?!\S)"


def last(pattern: str, text: str) -> re.Match[str] | None:
    """The last match."""
    return max(re.finditer(pattern, text), key=re.Match.start, default=None)


def last_start(pattern: str, text: str) -> int:
    """Where the last match starts, or -1."""
    match = last(pattern, text)
    return match.start() if match else -1


def from_last(pattern: str, text: str) -> str:
    """The text from the last match on, or all of it if there is none."""
    return text[max(last_start(pattern, text), 0) :]


def last_group(pattern: str, text: str) -> str:
    """The first group of the last match in upper case, or an empty string."""
    match = last(pattern, text)
    return match[1].upper() if match else ""


def decimal(text: str) -> Decimal:
    """A number, which may have Fortran's exponent."""
    return Decimal(text.replace("D", "E"))


def decimals(text: str) -> list[Decimal]:
    """All numbers in a table of fixed-point numbers, whose columns may touch."""
    return [Decimal(number) for number in re.findall(r"-?\d{1,9}\.\d{1,20}", text)]


def value(label: str, text: str) -> Decimal | None:
    """The number that follows the last occurrence of a label."""
    match = last(f"(?:{label}){VALUE}", text)
    return decimal(match[1]) if match else None


def values(labels: dict[str, str], text: str) -> dict[str, Decimal | None]:
    """The `value` of each label, under its key."""
    return {key: value(label, text) for key, label in labels.items()}


def plain(number: str | Decimal) -> str:
    """A number without trailing zeros, for the name of a method."""
    return f"{Decimal(number).normalize():f}"
