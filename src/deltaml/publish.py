"""The step that gives a study's outputs their fixed names."""

import shutil
from pathlib import Path

from deltaml import hdf

_TABLES = ("molecules", "splits", "fits", "predictions", "learning_curves", "shifts", "routes", "dropped")
_FIGURES = ("learning_curves", "parity", "errors")


def fixed_names(with_curves: bool) -> list[str]:
    """The outputs that every study has, and those of one with `sizes`."""
    figures = [f"figures/{name}.{kind}" for name in _FIGURES for kind in ("pdf", "png")]
    return ["report.html", *(f"tables/{name}.csv" for name in _TABLES), *(figures if with_curves else ())]


def publish(staged: dict[Path, Path]) -> list[Path]:
    """Copy the files of each staged folder to its destination, and give their paths.

    All are copied before any is renamed into place, so a full disk leaves the earlier outputs whole. Files that the
    last study published and this one lacks are removed; any others are the user's.
    """
    copies = {folder / file.name: file for source, folder in staged.items() for file in sorted(source.glob("*"))}
    temporary = {path: path.with_name(f".{path.name}.new") for path in copies}
    try:
        for path, file in copies.items():
            path.parent.mkdir(exist_ok=True)
            shutil.copyfile(file, temporary[path])
        for path in copies:
            temporary[path].replace(path)
    finally:
        for path in temporary.values():
            path.unlink(missing_ok=True)
    top = min(staged.values())
    listing = top / "work" / "published.txt"
    names = [str(path.relative_to(top)) for path in copies]
    for name in set(listing.read_text().splitlines() if listing.exists() else ()) - set(names):
        (top / name).unlink(missing_ok=True)
    hdf.replace(listing, "\n".join(names).encode())
    return list(copies)
