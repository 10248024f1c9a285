"""The outputs of rules: small files that name the results which a job built or relied on.

Snakemake deletes a job's outputs before it starts, and trusts time stamps. So costly results live in the cache, and a
rule's output is only a receipt, whose name holds a hash of all that the job depends on.
"""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from deltaml.storage import hdf
from deltaml.storage.cache import file_digest
from deltaml.storage.temporary import is_temporary


def write_receipt(path: Path, cached: Iterable[Path], written: Iterable[Path] = ()) -> None:
    """Name `cached` files, which hold their own checksums, and other `written` files with theirs."""
    files = dict.fromkeys(sorted(map(str, cached)), "")
    files |= {str(file): file_digest(file) for file in written if not is_temporary(file)}
    hdf.replace(path, json.dumps(files, indent=1).encode())


def read_receipt(path: Path) -> dict[str, str] | None:
    """The files that a receipt names, with their checksums, or None if it is absent or damaged."""
    try:
        files = json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return None
    if isinstance(files, dict) and all(isinstance(checksum, str) for checksum in files.values()):
        return files
    return None


def void_broken(receipts: Iterable[Path]) -> None:
    """Remove each receipt that names a missing or altered file, so that its job runs again."""

    @cache
    def is_intact(name: str, checksum: str) -> bool:
        if checksum:
            return file_digest(Path(name)) == checksum
        return hdf.intact(Path(name))

    for receipt in receipts:
        files = read_receipt(receipt)
        try:
            valid = files is not None and all(is_intact(name, checksum) for name, checksum in files.items())
        except OSError, ValueError:
            valid = False
        if not valid:
            receipt.unlink(missing_ok=True)
