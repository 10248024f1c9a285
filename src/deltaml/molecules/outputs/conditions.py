"""Enthalpies and free energies are comparable only under the same conditions."""

from collections.abc import Iterable, Mapping

from deltaml.errors import Refusal
from deltaml.molecules.molecule import Molecule
from deltaml.sheets.text import number

# The enthalpy of an ideal gas does not depend on the pressure.
_DEPENDS_ON = {"h": ("temperature",), "g": ("temperature", "pressure")}
_UNITS = {"temperature": "K", "pressure": "atm"}
_ROUNDING = 0.006  # Some programs print two decimals.


def shared_conditions(molecules: Iterable[Molecule], key: str) -> dict[str, float]:
    """The temperature, and for `g` the pressure, of the outputs' values under `key`. Two different ones are refused."""
    key = key.lower()
    if key not in _DEPENDS_ON:
        return {}
    conditions: dict[str, float] = {}
    origins: dict[str, str] = {}
    for molecule in molecules:
        for name, value in _conditions_of(molecule, key).items():
            first = conditions.setdefault(name, value)
            first_origin = origins.setdefault(name, molecule.origin)
            if abs(value - first) > _ROUNDING:
                raise Refusal(
                    f"`{key}` is at {first:g} {_UNITS[name]} in {first_origin}, but at {value:g} {_UNITS[name]} in "
                    f"{molecule.origin}. Use outputs of one {name}, or take `energy` or `u0`."
                )
    return conditions


def condition_objection(molecule: Molecule, key: str, trained: Mapping[str, float]) -> str:
    """Why an output's value under `key` does not go with values at the `trained` conditions, or nothing."""
    for name, value in _conditions_of(molecule, key.lower()).items():
        if abs(value - trained.get(name, value)) > _ROUNDING:
            return f"it is at {value:g} {_UNITS[name]}, and the model's values are at {trained[name]:g} {_UNITS[name]}"
    return ""


def _conditions_of(molecule: Molecule, key: str) -> dict[str, float]:
    info = molecule.info
    if key not in info or "method" not in info:
        return {}
    return {name: number(info[name]) for name in _DEPENDS_ON.get(key, ()) if name in info}
