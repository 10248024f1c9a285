"""What the commands give back: a CSV file written whole or not at all, progress, and a closing summary."""

import math
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from tqdm import tqdm

from deltaml.errors import Refusal
from deltaml.storage import hdf
from deltaml.tables.results import as_csv
from deltaml.units import ENERGY

_FAILURES_SHOWN = 5


def say(text: str) -> None:
    """A message for the user."""
    print(text, file=sys.stderr)


def progress(items: Iterable | None, label: str, total: int | None = None) -> tqdm:
    """A bar on standard error, which seldom writes to a log."""
    return tqdm(items, label, total, unit=" molecules", mininterval=0.2 if sys.stderr.isatty() else 10)


def destination(path: Path, inputs: Iterable[Path | None]) -> Path:
    """The file that `path` names, once it is clear that writing there is possible and destroys no input."""
    if path.exists():
        if not path.is_file():
            raise Refusal(f"{path}: not a file but a folder or device. Name a file for the output")
        if any(source and source.exists() and path.samefile(source) for source in inputs):
            raise Refusal(f"{path}: the output would replace an input. Choose another name")
    try:
        real = path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=real.parent).close()
    except (OSError, RuntimeError) as error:
        raise Refusal(f"{path}: cannot be written: {getattr(error, 'strerror', error)}") from None
    return real


@contextmanager
def csv_writer(path: Path) -> Iterator[Callable[[Iterable[Sequence[Any]]], object]]:
    """A function that appends rows."""
    with (
        _exiting_on_sigterm(),
        hdf.replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        yield lambda rows: file.write(as_csv(rows))


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """Let SIGTERM, which `kill` and schedulers send, unwind the stack as Ctrl-C does, so that no file is left."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


class Tally:
    """Running counts and errors of rows, in constant memory. Values come in kcal/mol."""

    def __init__(self, unit: str, stretch: float, confidence: float) -> None:
        self._unit, self._stretch, self._confidence = unit, stretch, confidence
        self._counts: Counter[str] = Counter()
        self._sums = np.zeros(4)
        self._failures: list[str] = []

    def cells(self, name: str, status: str, value: float, deviation: float, in_domain: bool) -> tuple[Any, ...]:
        """Count a row, and give its value, `lower`, `upper`, `in_domain` and `status`."""
        self._counts["rows"] += 1
        if math.isnan(value):
            if len(self._failures) < _FAILURES_SHOWN:
                self._failures.append(f"  {name}: {status}")
            return np.nan, np.nan, np.nan, False, status
        self._counts["predicted"] += 1
        self._counts["outside"] += not in_domain
        scale, half = ENERGY[self._unit], self._stretch * deviation
        return value / scale, (value - half) / scale, (value + half) / scale, in_domain, status

    def compare(self, label: float, value: float, deviation: float, baseline: float, shifted: float = np.nan) -> None:
        """Count a row's errors, if it has a label and a value."""
        miss = abs(value - label)
        if not math.isnan(miss):
            self._counts["labelled"] += 1
            self._sums += miss, abs(baseline - label), abs(shifted - label), miss <= self._stretch * deviation

    def summary(self, noun: str) -> str:
        """The counts, the first failures and, where labels exist, the errors."""
        rows, predicted, outside, labelled = (self._counts[key] for key in ("rows", "predicted", "outside", "labelled"))
        lines = [f"{rows} {noun}: {predicted} predicted ({outside} outside the domain), {rows - predicted} not"]
        lines += self._failures + ["  and more, under `status`"] * (rows - predicted > len(self._failures))
        if labelled:
            model, raw, shifted = self._sums[:3] / labelled / ENERGY[self._unit]
            line = f"MAE on {labelled} with labels: {model:.4g} {self._unit}"
            if not math.isnan(raw):
                line += f"; uncorrected baseline {raw:.4g}"
                if not math.isnan(shifted):
                    line += f" ({shifted:.4g} once shifted)"
            lines += [line, f"The {100 * self._confidence:g}% intervals cover {self._sums[3] / labelled:.1%} of them"]
        return "\n".join(lines)
