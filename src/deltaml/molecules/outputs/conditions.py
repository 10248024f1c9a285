"""Enthalpies and free energies are comparable only under the same conditions."""

from collections.abc import Iterable

from deltaml.errors import Refusal
from deltaml.molecules.molecule import Molecule
from deltaml.sheets.text import number

# The enthalpy of an ideal gas does not depend on the pressure.
_DEPENDS_ON = {"h": ("temperature",), "g": ("temperature", "pressure")}
_UNITS = {"temperature": "K", "pressure": "atm"}
_ROUNDING = 0.006  # Some programs print two decimals.


def check_conditions(molecules: Iterable[Molecule], key: str) -> None:
    """Refuse outputs whose values under `key` belong to two temperatures, or for `g` to two pressures."""
    key = key.lower()
    outputs = [molecule for molecule in molecules if key in molecule.info and "method" in molecule.info]
    for condition in _DEPENDS_ON.get(key, ()):
        stated = [molecule for molecule in outputs if condition in molecule.info]
        for molecule in stated[1:]:
            first = number(stated[0].info[condition])
            other = number(molecule.info[condition])
            if abs(other - first) > _ROUNDING:
                unit = _UNITS[condition]
                raise Refusal(
                    f"`{key}` is at {first:g} {unit} in {stated[0].origin}, but at {other:g} {unit} in "
                    f"{molecule.origin}. Use outputs of one {condition}, or take `energy` or `u0`."
                )
