"""The models: each is a descriptor, a kernel and a way to tune them."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from deltaml.storage.cache import code_version, digest

_STAGES = ("descriptors", "kernels", "fits")


@dataclass(frozen=True)
class Model:
    """The modules of a model's stages, by name, so that a job imports only what it runs.

    `descriptors` has `basis_of(molecules, electronic)`, `describe(molecules, electronic, basis)`,
    `take(descriptors, chosen)` and `join(chunks)`. `kernels` has `compare(a, b)`, of shape (parts, n, m), and
    `diagonal(a)`. Neither sees a label.
    `fits` has a `Prior`, and `tune(blocks, task, most)`, which judges settings on the first `most`
    molecules, and gives a prior and the fit's columns of `fits.csv`.
    """

    descriptors: str
    kernels: str
    fits: str
    entry_bytes: int  # of `compare`, for one pair of molecules
    tuning_bytes: int  # of `tune`, likewise
    most_tuned: int  # molecules
    electronic: bool = False  # whether it takes electronic features
    padded: bool = False  # whether every descriptor is as long as the largest molecule's

    def stage(self, name: str) -> ModuleType:
        """The module of one stage."""
        return import_module(f"deltaml.{name}.{getattr(self, name)}")

    def version(self, name: str) -> str:
        """A hash of the code of one stage and of those before it."""
        stages = _STAGES[: _STAGES.index(name) + 1]
        own = [(getattr(self, stage), code_version()) for stage in stages]
        return digest(own, code_version())


MODELS = {
    "paper": Model("coulomb", "manhattan", "paper", 4, 34, 10_000, padded=True),
    "local": Model("local", "atomic", "local", 24, 72, 2000, electronic=True),
}
