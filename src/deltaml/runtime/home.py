"""Another place for numba's compiled code and matplotlib's files, where the usual ones are closed."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def replace_unwritable_home() -> None:
    """Use `.snakemake/home` in the working folder, or failing that, a folder that lasts as long as the process."""
    for variable, name in (("XDG_CACHE_HOME", ".cache"), ("XDG_CONFIG_HOME", ".config")):
        if _writable(Path(os.environ.get(variable) or Path(os.path.expanduser("~"), name))):  # noqa: PTH111
            continue
        spare = Path(".snakemake/home", name).absolute()
        if not _writable(spare):
            spare = Path(tempfile.mkdtemp(prefix="deltaml-"))
            atexit.register(shutil.rmtree, spare, ignore_errors=True)
        os.environ[variable] = str(spare)


def _writable(folder: Path) -> bool:
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))  # noqa: PTH110
    return nearest.is_dir() and os.access(nearest, os.W_OK)
