"""Units. Inside the library, energies are in kcal/mol and lengths in ångström."""

BOHR = 0.529177210903
"""Ångström in one bohr."""

HARTREE = 627.5094740631

ENERGY = {"kcal/mol": 1.0, "kJ/mol": 1 / 4.184, "eV": 23.060547830619, "hartree": HARTREE}
"""kcal/mol in each energy unit."""

_LENGTH = {"angstrom": 1.0, "bohr": BOHR}
FORCE = {f"{energy}/{length}": ENERGY[energy] / _LENGTH[length] for energy in ENERGY for length in _LENGTH}
"""kcal/mol/Å in each unit of force."""
