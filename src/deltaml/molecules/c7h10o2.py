"""The 6,095 isomers of C7H10O2 at G4MP2, on which the Δ-ML paper was written.

R. Ramakrishnan, P. O. Dral, M. Rupp and O. A. von Lilienfeld, Scientific Data 1, 140022 (2014), from the
chemspacelab/qm9-C7O2H10 repository (MIT).
"""

import csv
import hashlib
import re
import tarfile
import zlib
from collections.abc import Callable
from lzma import LZMAError
from pathlib import Path

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules import qm9, sdf
from deltaml.molecules.graphs import sorted_distances
from deltaml.molecules.molecule import Molecule

URL = "https://github.com/chemspacelab/qm9-C7O2H10/archive/3784136b122b1a653e8b66adba2dbf72a623cd3d.tar.gz"
_CONTENT = "e12933fe325cebe15a479c97cb46f7119e8732ecaeea7c2105695e3134d5603e"
_MEMBER = re.compile(r"(?:^|/)(properties\.csv|sdf/dsC7O2H10nsd_\d{4}\.sdf)$")
_LARGEST_MEMBER = 2**21
_COLUMNS = {"gap": 8, "u0": 11, "h": 13}
_SAME_GEOMETRY = 0.01  # Å


def load(source: Path) -> tuple[list[str], Callable[[int], Molecule]]:
    """The isomers' ids, and a function that gives one of them."""
    files = _checked_files(source)
    molecules = []
    for row in csv.reader(files["properties.csv"].decode().splitlines(), skipinitialspace=True):
        (frame,) = sdf.parse(files[f"sdf/{row[0]}.sdf"].decode().splitlines())
        info = {name: row[column] for name, column in _COLUMNS.items()}
        molecules.append(Molecule(row[0], frame.numbers, frame.positions, info=info, origin="C7H10O2"))
    _add_b3lyp(molecules)
    return [molecule.id for molecule in molecules], molecules.__getitem__


def _checked_files(archive: Path) -> dict[str, bytes]:
    """The data files. Their content is hashed, and not the archive, whose bytes depend on who packed it."""
    files = {}
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                wanted = _MEMBER.search(member.name)
                if wanted and member.isfile() and member.size < _LARGEST_MEMBER:
                    files[wanted[1]] = tar.extractfile(member).read()  # type: ignore[union-attr]
    except tarfile.TarError, LZMAError, zlib.error, EOFError, OSError:
        raise Refusal(f"{archive}: not a readable tar archive. Replace it with a copy of {URL}") from None
    content = hashlib.sha256(b"".join(name.encode() + files[name] for name in sorted(files))).hexdigest()
    if content != _CONTENT:
        raise Refusal(f"{archive}: its content is not the C7H10O2 data set. Replace it with a copy of {URL}")
    return files


def _add_b3lyp(molecules: list[Molecule]) -> None:
    """QM9's B3LYP electronic energy, where QM9 has the same geometry. The others are other conformers there."""
    from scipy.spatial import KDTree

    ids, parse = qm9.load(None, stoichiometry=b'"[10,7,0,2,0]"')
    twins = [parse(index) for index in range(len(ids))]
    tree = KDTree(sorted_distances(twins))
    apart, nearest = tree.query(sorted_distances(molecules), p=np.inf, distance_upper_bound=_SAME_GEOMETRY)
    for index in np.flatnonzero(np.isfinite(apart)):
        molecules[index].info["e"] = twins[nearest[index]].info["e"]
