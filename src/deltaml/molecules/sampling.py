"""Seeded random order by id, so that it depends neither on the order of a file nor on the other molecules."""

import hashlib
from collections.abc import Sequence

import numpy as np

from deltaml.errors import Refusal


def lots(ids: Sequence[str], seed: int, purpose: str) -> np.ndarray:
    """A random integer for each id. Different purposes give independent draws."""
    hashes = (hashlib.blake2b(f"{purpose}/{seed}/{name}".encode(), digest_size=8).digest() for name in ids)
    return np.frombuffer(b"".join(hashes), dtype="<u8")


def sample(ids: Sequence[str], count: int | None, seed: int) -> list[int]:
    """The places of `count` of the ids, or of all, in file order. A larger sample contains every smaller one."""
    if count is None:
        return list(range(len(ids)))
    if count > len(ids):
        raise Refusal(f"molecules.sample: {count} molecules are asked for, but there are only {len(ids)}")
    return np.sort(np.argsort(lots(ids, seed, "sample"))[:count]).tolist()
