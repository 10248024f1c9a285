"""Δ-machine learning for quantum chemistry. Names load on first use, so that commands and jobs start quickly."""

from importlib import import_module
from typing import Any

_PUBLIC = {
    "DeltaRegressor": "deltaml.prediction.estimator",
    "Molecule": "deltaml.molecules.molecule",
    "Refusal": "deltaml.errors",
    "read_molecules": "deltaml.molecules.states",
}


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return import_module("deltaml.kernels")
    if name in _PUBLIC:
        return getattr(import_module(_PUBLIC[name]), name)
    raise AttributeError(f"module 'deltaml' has no attribute {name!r}")
