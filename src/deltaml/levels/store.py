"""Computed results, cached by molecule.

Each calculation has a folder of shards. A shard holds the outcomes that one process finished in a few seconds, under
keys made of geometry, charge and spin. Shards are only ever added, so runs can share the folder and can be killed.
"""

import hashlib
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from time import monotonic

import numpy as np

from deltaml.levels.calculation import Calculation, Outcome
from deltaml.levels.workers import Workers
from deltaml.molecules.molecule import Molecule
from deltaml.runtime.progress import progress
from deltaml.runtime.threads import granted
from deltaml.storage import hdf
from deltaml.storage.cache import Cache, digest

log = logging.getLogger(__name__)

_SHARD_SECONDS = 15


def calculate(cache: Cache, calculation: Calculation, molecules: Sequence[Molecule]) -> list[Outcome]:
    """An outcome for each molecule, computing only those that the cache lacks."""
    folder = cache.root / "levels" / calculation.name
    keys = [_key(molecule, calculation.calculator.molecule_revision(molecule)) for molecule in molecules]
    known = _stored(cache, folder, set(keys), calculation.time_limit)
    missing = {key: molecule for key, molecule in zip(keys, molecules, strict=True) if key not in known}
    if missing:
        known |= _compute(cache, folder, calculation, missing)
    return [known[key] for key in keys]


def _key(molecule: Molecule, revision: int) -> str:
    header = np.array([molecule.charge, molecule.multiplicity, *molecule.numbers.tolist()], dtype="<i8")
    content = header.tobytes() + (molecule.positions + 0.0).astype("<f8").tobytes()
    if revision:
        content += f"revision {revision}".encode()
    return hashlib.sha256(content).hexdigest()[:32]


def _stored(cache: Cache, folder: Path, wanted: set[str], timeout: float) -> dict[str, Outcome]:
    known = {}
    for path in sorted(folder.glob("*.h5")):
        if path in cache.contents and wanted.isdisjoint(cache.contents[path]):
            continue
        shard = cache.load(path)
        if shard is None:
            continue
        cache.contents[path] = shard["keys"]
        if wanted.isdisjoint(shard["keys"]):
            continue
        ends = dict.fromkeys(shard, 0)
        rows = zip(shard["keys"], shard["shapes"], shard["failures"], shard["gave_up"], strict=True)
        for key, shapes, failure, gave_up in rows:
            arrays = {}
            for name, shape in shapes.items():
                start = ends[name]
                ends[name] += math.prod(shape)
                arrays[name] = shard[name][start : ends[name]].reshape(shape)
            superseded = gave_up and (gave_up < timeout or key in known)  # by a longer limit, or by a result
            if key in wanted and not superseded:
                known[key] = Outcome(arrays, failure, gave_up)
                cache.used.add(path)
    return known


def _compute(cache: Cache, folder: Path, calculation: Calculation, missing: dict[str, Molecule]) -> dict[str, Outcome]:
    keys = list(missing)
    done: dict[str, Outcome] = {}
    unsaved: dict[str, Outcome] = {}
    saved_at = monotonic()
    label = f"{calculation.method} {calculation.task}"
    with Workers(calculation, granted()) as workers:
        finished = workers.run(missing.values())
        try:
            for index, outcome in progress(finished, label, len(keys)):
                done[keys[index]] = unsaved[keys[index]] = outcome
                if monotonic() > saved_at + _SHARD_SECONDS:
                    _save(cache, folder, calculation, unsaved)
                    unsaved = {}
                    saved_at = monotonic()
        finally:  # after Ctrl-C too
            if unsaved:
                _save(cache, folder, calculation, unsaved)
    log.info("computed %s for %d molecules", label, len(keys))
    return done


def _save(cache: Cache, folder: Path, calculation: Calculation, outcomes: dict[str, Outcome]) -> None:
    results = [outcome.arrays for outcome in outcomes.values()]
    shard: hdf.Record = {
        "settings": calculation.fingerprint,
        "keys": list(outcomes),
        "shapes": [{name: array.shape for name, array in arrays.items()} for arrays in results],
        "failures": [outcome.failure for outcome in outcomes.values()],
        "gave_up": [outcome.gave_up for outcome in outcomes.values()],
    }
    path = folder / f"{digest(shard)}.h5"
    for name in set().union(*results):
        shard[name] = np.concatenate([arrays[name].ravel() for arrays in results if name in arrays])
    hdf.write(path, shard)
    cache.used.add(path)
