"""Progress bars."""

import sys
from collections.abc import Iterable
from typing import Any


def progress(items: Iterable | None, label: str, total: int | None = None) -> Any:
    """A tqdm bar that counts molecules on standard error, and seldom writes to a log."""
    from tqdm import tqdm

    pause = 0.2 if sys.stderr.isatty() else 10
    return tqdm(items, label, total, unit=" molecules", mininterval=pause)
