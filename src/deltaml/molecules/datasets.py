"""The built-in data sets, and the levels that each brings."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deltaml.errors import Refusal
from deltaml.molecules import c7h10o2, qm9
from deltaml.molecules.molecule import Molecule
from deltaml.storage import hdf


@dataclass(frozen=True)
class BuiltInSet:
    """`read(source)` gives the ids, and a parser of the molecule at any place. `levels` are as in a study file."""

    read: Callable[[Any], tuple[list[str], Callable[[int], Molecule]]]
    levels: dict[str, dict[str, Any]]
    url: str = ""

    def load(self, source: Path | None, downloads: Path) -> tuple[list[str], Callable[[int], Molecule]]:
        """Read the set from `source`, or else from its `url`, which is fetched once into `downloads`."""
        if source or not self.url:
            return self.read(source)
        kept = downloads / self.url.rsplit("/", 1)[1]
        if not kept.exists():
            hdf.replace(kept, self._fetched())
        try:
            return self.read(kept)
        except Refusal:
            kept.unlink(missing_ok=True)
            raise

    def _fetched(self) -> bytes:
        from http.client import HTTPException
        from urllib.request import urlopen

        try:
            with urlopen(self.url, timeout=60) as response:
                return response.read()
        except (OSError, HTTPException) as error:
            remedy = "Fetch it elsewhere, and name the copy as `molecules.source`"
            raise Refusal(f"could not download {self.url} ({error}). {remedy}") from None


# Free atoms' U0 in hartree. Their H at 298.15 K is higher by 5RT/2, which each set rounds in its own way.
_G4MP2 = {"H": -0.502094, "C": -37.794203, "O": -75.002483}
_B3LYP = {"H": -0.500273, "C": -37.846772, "N": -54.583861, "O": -75.064579, "F": -99.718730}
_GAP = {"column": "gap", "unit": "hartree", "property": "gap"}


def _atomization(column: str, energy: str, atoms: dict[str, float], thermal: float = 0.0) -> dict[str, Any]:
    atoms = {symbol: value + thermal for symbol, value in atoms.items()}
    return {"column": column, "unit": "hartree", "energy": energy, "atomize": True, "atoms": atoms}


DATASETS = {
    "qm9": BuiltInSet(
        qm9.load,
        {
            "b3lyp_e": _atomization("e", "electronic", _B3LYP),
            "b3lyp_u0": _atomization("u0", "u0", _B3LYP),
            "b3lyp_h": _atomization("h", "h", _B3LYP, 0.002361),
            "b3lyp_gap": _GAP,
        },
    ),
    "c7h10o2": BuiltInSet(
        c7h10o2.load,
        {
            "g4mp2_u0": _atomization("u0", "u0", _G4MP2),
            "g4mp2_h": _atomization("h", "h", _G4MP2, 0.002360),
            "b3lyp_e": _atomization("e", "electronic", _B3LYP),
            "b3lyp_gap": _GAP,
        },
        c7h10o2.URL,
    ),
}
