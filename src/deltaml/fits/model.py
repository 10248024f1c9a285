"""What every model is: a representation, a kind of prior, and a way to tune that prior."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from deltaml.fits.task import Prior, Task, Tuned
from deltaml.kernels.blocks import Blocks
from deltaml.kernels.representation import Representation
from deltaml.molecules.molecule import Molecule


class ModelCost(NamedTuple):
    """What a model takes. The defaults suit one vector a molecule."""

    entry_bytes: int = 4  # of the kernel's parts, for one pair of molecules
    tuning_bytes: int = 34  # of `tune`, likewise
    most_tuned: int = 10_000  # labels
    entry_seconds: float = 4e-11  # of the kernel between two molecules, for each pair of their atoms
    atom_seconds: float = 1e-6  # of describing one atom
    working_bytes: float = 0  # of describing a large batch, besides the result


class Model(ABC):
    """Its methods may import what they give, so that reading a study loads no compiled code."""

    electronic: ClassVar[bool] = False
    """Whether its representation takes electronic features."""
    robust: ClassVar[bool] = False
    """Whether its fits discount the labels that the others contradict. Otherwise they only name them."""
    differentiable: ClassVar[bool] = False
    """Whether it learns from forces, and gives them. Only our model `surface` is."""
    cost: ClassVar[ModelCost] = ModelCost()
    revision: ClassVar[int] = 1
    """Another package's model is cached under this. Raise it with any edit that changes results."""

    @abstractmethod
    def representation_type(self) -> type[Representation]:
        """How it sees molecules."""

    @abstractmethod
    def prior_type(self) -> type[Prior]:
        """The class of the priors that `tune` gives."""

    @abstractmethod
    def tune(self, blocks: Blocks, task: Task, most: int) -> Tuned:
        """A prior for the task. Settings are judged on the first `most` labels."""

    def check(self, molecules: Sequence[Molecule]) -> None:  # noqa: B027 (it is optional)
        """Refuse, before anything is computed, a set that the model cannot take."""

    def descriptor_bytes(self, molecules: int, atoms: int, largest: int) -> float:
        """The size of a set's descriptors, given the atoms of all molecules and of the largest."""
        return 4 * largest**2 * molecules
