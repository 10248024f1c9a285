"""The built-in data sets, and the levels that each brings."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Dataset:
    """`module` has `load(source)`, which gives the ids and a parser. `levels` are written as in a study file."""

    module: str
    levels: dict[str, dict[str, Any]]


_THERMAL = 0.002361  # 5RT/2 at 298.15 K in hartree: a free atom's H − U0
_B3LYP = {"H": -0.500273, "C": -37.846772, "N": -54.583861, "O": -75.064579, "F": -99.718730}


def _atomization(column: str, energy: str, atoms: dict[str, float], thermal: float = 0.0) -> dict[str, Any]:
    atoms = {symbol: value + thermal for symbol, value in atoms.items()}
    return {"column": column, "unit": "hartree", "energy": energy, "atomize": True, "atoms": atoms}


DATASETS = {
    "qm9": Dataset(
        "deltaml.molecules.qm9",
        {
            "b3lyp_e": _atomization("e", "electronic", _B3LYP),
            "b3lyp_u0": _atomization("u0", "u0", _B3LYP),
            "b3lyp_h": _atomization("h", "h", _B3LYP, _THERMAL),
            "b3lyp_gap": {"column": "gap", "unit": "hartree", "property": "gap"},
        },
    ),
}
