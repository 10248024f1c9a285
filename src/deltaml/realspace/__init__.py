"""Kohn-Sham DFT for isolated molecules on a uniform grid. Inside, units are bohr and hartree.

It imports nothing from the rest of deltaml, and needs PySCF for its pseudopotential tables and libxc.
"""

try:
    from deltaml.realspace.calculator import RealSpace
except ModuleNotFoundError as error:
    if not str(error.name).startswith("pyscf"):
        raise
    raise ModuleNotFoundError("RealSpace needs an extra: pip install pyscf", name="pyscf") from None

__all__ = ["RealSpace"]
