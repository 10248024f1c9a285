"""Kernels: how alike two molecules are, with no label in sight."""

from deltaml.kernels.manhattan import laplacian

__all__ = ["laplacian"]
