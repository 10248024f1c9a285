"""The code that a cached stage may depend on: all of the package, but for the parts that come after it.

The layers in `pyproject.toml` keep a stage from importing those.
"""

from deltaml.storage.cache import code_version

_AFTER_THE_PIPELINE = ("tables", "figures.py", "report", "explore", "prediction", "jobs", "cli")
_BEFORE_THE_FITS = ("molecules", "descriptors", "kernels")


def stage_version(stage: str) -> str:
    """A hash of the code behind one folder of the cache."""
    later = (*_AFTER_THE_PIPELINE, "fits") if stage in _BEFORE_THE_FITS else _AFTER_THE_PIPELINE
    return code_version(without=later)
