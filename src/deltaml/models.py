"""The models: each is a descriptor, a kernel and a way to tune them."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from deltaml.cache import code_version, digest

_STAGES = ("descriptors", "kernels", "fits")


@dataclass(frozen=True)
class Model:
    """The functions of a model's stages, by name, so that a job imports only what it runs.

    `descriptors(molecules)` and `kernels(descriptors)` see no labels and return records for the cache.
    `fits(kernels, task)` returns a `Fit`.
    """

    descriptors: str
    kernels: str
    fits: str

    def stage(self, name: str) -> Callable[..., Any]:
        """The function of one stage."""
        return resolve_name(f"deltaml.{name}.{getattr(self, name)}")

    def version(self, name: str) -> str:
        """A hash of the code of one stage and of those before it."""
        stages = _STAGES[: _STAGES.index(name) + 1]
        return digest([(getattr(self, stage), code_version(f"{stage}/*.py")) for stage in stages])


MODELS = {"paper": Model("coulomb:describe", "manhattan:compare", "paper:fit")}
