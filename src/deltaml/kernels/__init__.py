"""Kernels: how alike two molecules are, with no label in sight."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deltaml.kernels.manhattan import laplacian

__all__ = ["laplacian"]


def __getattr__(name: str) -> Any:
    """`laplacian` loads on first use, so that the package's other modules can be imported without numba."""
    if name == "laplacian":
        from deltaml.kernels.manhattan import laplacian

        return laplacian
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
