"""The models by name: ours, then those that other packages offer."""

from collections.abc import Sequence
from functools import cache

from deltaml.descriptors.limits import check_surface
from deltaml.descriptors.padding import check_padding
from deltaml.fits.model import Model, ModelCost
from deltaml.fits.task import Prior, Task, Tuned
from deltaml.kernels.blocks import Blocks
from deltaml.kernels.representation import Representation
from deltaml.molecules.molecule import Molecule
from deltaml.runtime.plugins import load_plugin, plugin_names

ENTRY_POINTS = "deltaml.models"


class Paper(Model):
    """Kernel ridge regression on Coulomb matrices, as in the Δ-ML paper."""

    def representation_type(self) -> type[Representation]:
        from deltaml.kernels.representations import CoulombMatrices

        return CoulombMatrices

    def prior_type(self) -> type[Prior]:
        from deltaml.fits.paper import LaplacianPrior

        return LaplacianPrior

    def tune(self, blocks: Blocks, task: Task, most: int) -> Tuned:
        from deltaml.fits.paper import tune

        return tune(blocks, task, most)

    def check(self, molecules: Sequence[Molecule]) -> None:
        check_padding(molecules)


class Local(Model):
    """A Gaussian process over sums of atomic kernels."""

    electronic = True
    robust = True
    cost = ModelCost(
        entry_bytes=24, tuning_bytes=72, most_tuned=2000, entry_seconds=1e-9, atom_seconds=2e-5, working_bytes=300e6
    )

    def representation_type(self) -> type[Representation]:
        from deltaml.kernels.representations import AtomicEnvironments

        return AtomicEnvironments

    def prior_type(self) -> type[Prior]:
        from deltaml.fits.additive import AdditivePrior

        return AdditivePrior

    def tune(self, blocks: Blocks, task: Task, most: int) -> Tuned:
        from deltaml.fits.local import tune

        return tune(blocks, task, most)

    def descriptor_bytes(self, molecules: int, atoms: int, largest: int) -> float:
        return 520 * atoms + 1000 * molecules


class SurfaceModel(Model):
    """A Gaussian process over sums of smooth atomic kernels, which learns from energies and forces."""

    robust = True
    differentiable = True
    cost = ModelCost(
        entry_bytes=8, tuning_bytes=72, most_tuned=2000, entry_seconds=6e-10, atom_seconds=1e-4, working_bytes=300e6
    )

    def representation_type(self) -> type[Representation]:
        from deltaml.kernels.smooth import SmoothEnvironments

        return SmoothEnvironments

    def prior_type(self) -> type[Prior]:
        from deltaml.fits.surface import SurfacePrior

        return SurfacePrior

    def tune(self, blocks: Blocks, task: Task, most: int) -> Tuned:
        from deltaml.fits.surface import tune

        return tune(blocks, task, most)

    def check(self, molecules: Sequence[Molecule]) -> None:
        check_surface(molecules)

    def descriptor_bytes(self, molecules: int, atoms: int, largest: int) -> float:
        return 936 * atoms


BUILT_IN: dict[str, type[Model]] = {"paper": Paper, "local": Local, "surface": SurfaceModel}


@cache
def model_named(name: str) -> Model:
    """The model of one of the `model_names`."""
    return BUILT_IN[name]() if name in BUILT_IN else load_plugin(ENTRY_POINTS, name, Model)()


def model_names() -> list[str]:
    """Every model that is installed."""
    return list(dict.fromkeys([*BUILT_IN, *plugin_names(ENTRY_POINTS)]))
