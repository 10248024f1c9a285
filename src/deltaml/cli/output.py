"""What the commands give back: messages, and files that are written whole or not at all."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from deltaml.errors import Refusal
from deltaml.sheets.output import as_csv
from deltaml.storage import hdf


def say(text: str) -> None:
    """A message for the user."""
    print(text, file=sys.stderr)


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
    with text_writer(path) as write:
        yield lambda rows: write(as_csv(rows))


@contextmanager
def text_writer(path: Path) -> Iterator[Callable[[str], object]]:
    """A function that appends text."""
    with (
        _exiting_on_sigterm(),
        hdf.replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        yield file.write


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """Let SIGTERM, which `kill` and schedulers send, unwind the stack as Ctrl-C does, so that no file is left."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
