"""The step that gives a study's outputs their fixed names."""

import shutil
from pathlib import Path

from deltaml.storage import hdf
from deltaml.storage.temporary import beside, is_temporary

_TABLES = ("molecules", "splits", "fits", "predictions", "learning_curves", "shifts", "routes", "dropped", "outliers")
_FIGURES = ("learning_curves", "parity", "errors")


def fixed_names(*, with_curves: bool) -> list[str]:
    """The outputs that every study has, and those of one with `sizes`."""
    figures = [f"figures/{name}.{kind}" for name in _FIGURES for kind in ("pdf", "png")]
    tables = [f"tables/{name}.csv" for name in _TABLES]
    names = ["report.html", "provenance.json", *tables]
    if with_curves:
        names += figures
    return names


def publish(staged: dict[Path, Path]) -> list[Path]:
    """Copy the files of each staged folder to its destination, and give the paths written.

    All are copied before any is renamed into place, so a full disk leaves the earlier outputs whole. Files that the
    last study published and this one lacks are removed; any others are the user's.
    """
    copies = {}  # the staged file for each destination
    for source, folder in staged.items():
        for file in sorted(source.glob("*")):
            if not is_temporary(file):
                copies[folder / file.name] = file
    top = min(staged.values())
    listing = top / "work" / "published.txt"
    stale = [path for path in _published_earlier(top, listing) if path not in copies]
    temporary = {path: beside(path) for path in copies}
    try:
        for path, file in copies.items():
            path.parent.mkdir(exist_ok=True)
            shutil.copyfile(file, temporary[path])
        for path in stale:
            path.unlink()
        hdf.replace(listing, "\n".join(str(path.relative_to(top)) for path in copies).encode())
        for path in copies:
            temporary[path].replace(path)
    finally:
        for path in temporary.values():
            path.unlink(missing_ok=True)
    return [listing, *copies]


def _published_earlier(top: Path, listing: Path) -> list[Path]:
    """The files in `top` and its subfolders that the `listing` names."""
    if not listing.exists():
        return []
    listed = listing.read_text(errors="replace").splitlines()
    present = [*top.glob("*"), *top.glob("*/*")]
    return [path for path in present if str(path.relative_to(top)) in listed and path.is_file()]
