"""How the report and the terminal write numbers. None is a blank."""

import json
from typing import Any


def figure(value: float | None) -> str:
    """Two decimals, or three significant figures below 1."""
    if value is None:
        return ""
    return f"{value:.2f}" if abs(value) >= 1 else f"{value:#.3g}"


def cost(value: float | None) -> str:
    """A whole number, or three significant figures below 100."""
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def whole(value: float | None) -> str:
    """With separators of thousands."""
    return "" if value is None else f"{value:,.0f}"


def rounded(value: float, significant: int) -> float:
    """The value with so many significant figures, which keeps it short as JSON."""
    return float(f"{value:.{significant}g}")


def page_bytes(data: Any) -> int:
    """No fewer bytes than `data` takes as JSON in the page, where four of HTML's characters are escaped."""
    text = json.dumps(data)
    return len(text) + 5 * sum(map(text.count, "<>&'"))
