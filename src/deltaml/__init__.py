"""Δ-machine learning for quantum chemistry. Names load on first use, so that commands and jobs start quickly."""

from typing import TYPE_CHECKING, Any

from deltaml.errors import Refusal

if TYPE_CHECKING:
    from deltaml import kernels
    from deltaml.molecules.molecule import Molecule
    from deltaml.molecules.states import read_molecules
    from deltaml.prediction.calculator import DeltaCalculator, OutsideDomain
    from deltaml.prediction.estimator import DeltaRegressor

__version__ = "0.2.0"
__all__ = [
    "DeltaCalculator",
    "DeltaRegressor",
    "Molecule",
    "OutsideDomain",
    "Refusal",
    "__version__",
    "kernels",
    "read_molecules",
]


def __getattr__(name: str) -> Any:
    if name == "DeltaRegressor":
        from deltaml.prediction.estimator import DeltaRegressor

        return DeltaRegressor
    if name in ("DeltaCalculator", "OutsideDomain"):
        from deltaml.prediction import calculator

        return getattr(calculator, name)
    if name == "Molecule":
        from deltaml.molecules.molecule import Molecule

        return Molecule
    if name == "read_molecules":
        from deltaml.molecules.states import read_molecules

        return read_molecules
    if name == "kernels":
        import deltaml.kernels

        return deltaml.kernels
    raise AttributeError(f"module 'deltaml' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
