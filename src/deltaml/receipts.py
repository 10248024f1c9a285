"""The outputs of rules: small files that name the results which a job built or relied on.

Snakemake deletes a job's outputs before it starts, and trusts time stamps. So costly results live in the cache, and a
rule's output is only a receipt, whose name holds a hash of all that the job depends on.
"""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from deltaml import hdf
from deltaml.cache import file_digest


def write_receipt(path: Path, cached: Iterable[Path], written: Iterable[Path] = ()) -> None:
    """Name `cached` files, which hold their own checksums, and other `written` files with theirs."""
    files = dict.fromkeys(sorted(map(str, cached)), "") | {str(file): file_digest(file) for file in written}
    hdf.replace(path, json.dumps(files, indent=1).encode())


def void_broken(receipts: Iterable[Path]) -> None:
    """Remove each receipt that names a missing or altered file, so that its job runs again."""

    @cache
    def sound(name: str, checksum: str) -> bool:
        return file_digest(Path(name)) == checksum if checksum else hdf.intact(Path(name))

    for receipt in receipts:
        try:
            valid = all(sound(*entry) for entry in json.loads(receipt.read_bytes()).items())
        except (FileNotFoundError, ValueError):
            valid = False
        if not valid:
            receipt.unlink(missing_ok=True)
