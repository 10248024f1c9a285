"""From a method's name to its calculator: one of ours, then another package's, and else a density functional."""

from deltaml.levels.calculators.base import Calculator
from deltaml.levels.calculators.builtin import BUILT_IN, PySCF
from deltaml.runtime.plugins import load_plugin, plugin_names

ENTRY_POINTS = "deltaml.calculators"


def calculator_type(method: str) -> type[Calculator]:
    """The class that runs a method."""
    if method in BUILT_IN:
        return BUILT_IN[method]
    if method in plugin_names(ENTRY_POINTS):
        return load_plugin(ENTRY_POINTS, method, Calculator)
    return PySCF


def method_names() -> list[str]:
    """Every method but the density functionals."""
    return list(dict.fromkeys([*BUILT_IN, *plugin_names(ENTRY_POINTS)]))


def is_method(name: str) -> bool:
    """Whether `method_names` holds the name. Other packages are not searched for one of ours."""
    return name in BUILT_IN or name in plugin_names(ENTRY_POINTS)
