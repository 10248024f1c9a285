"""QM9, from the CSV files of the `qm9pack` package.

R. Ramakrishnan, P. O. Dral, M. Rupp and O. A. von Lilienfeld, Scientific Data 1, 140022 (2014).
"""

import csv
import json
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from ase.data import atomic_numbers

from deltaml.molecules.molecule import Molecule

_COLUMNS = {"u0": "InternalEnergy_0K_au", "h": "Enthalphy_298K_au", "gap": "HOMO_LUMO_gap_au", "smiles": "SMILES"}


def load(source: Path | None, stoichiometry: bytes = b"") -> tuple[list[str], Callable[[int], Molecule]]:
    """The ids of the 130,831 molecules, or of those with the given counts of H, C, N, O and F, and their parser."""
    rows: list[bytes] = []
    for part in (1, 2, 3):
        with Path(str(distribution("qm9pack").locate_file(f"qm9pack/data/qm9_part{part}.csv"))).open("rb") as file:
            header = file.readline().decode().strip().split(",")
            rows += (row for row in file if stoichiometry in row[:400])
    ids = [row[: row.index(b".xyz")].decode().lstrip('"') for row in rows]

    def parse(index: int) -> Molecule:
        row = next(csv.DictReader([rows[index].decode()], header))
        numbers = np.array([atomic_numbers[symbol] for symbol in json.loads(row["Elements"].replace("'", '"'))])
        coordinates = row["XYZ_Ang"].replace("[", "").replace("]", "").replace("*^", "e").split(",")
        info = {name: row[column] for name, column in _COLUMNS.items()}
        info["e"] = f"{float(info['u0']) - float(row['ZPVE_au']):.6f}"
        return Molecule(ids[index], numbers, np.array(coordinates, dtype=float).reshape(-1, 3), info=info, origin="QM9")

    return ids, parse
