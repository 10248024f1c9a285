"""The `local` model's descriptors: each atom's features, scaled and turned onto their element's principal axes.

There are two views of an atom, a wide and a narrow one, which weigh the features differently, and a third set of
scales for terms that enter linearly. The default scales are in `scales.csv`, from `benchmarks/tune_scales.py`.
"""

import csv
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.linalg import eigh

from deltaml.descriptors.features import atom_features
from deltaml.levels.calculators import Electronic
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Flat, flatten
from deltaml.runtime.threads import spread
from deltaml.storage.hdf import Record

SCALES = Path(__file__).with_name("scales.csv")

_VIEWS = 2
_AXES = 63
_LINEAR_AXES = 24
_BATCH_PAIRS = 45_000
_BASIS_MOLECULES = 1500


def describe(molecules: Sequence[Molecule], electronic: Electronic, basis: Record) -> Record:
    """`vectors` of shape (views, atoms, axes + 1), and the `sums` of each molecule's linear terms.

    A vector's last entry is the length of what the axes miss, so an atom unlike any in the basis lies far from all.
    """
    flat, elements = flatten(molecules), basis["elements"]
    views, _, axes = basis["axes"].shape[1:]
    vectors = np.zeros((views, len(flat.numbers), axes + 1), np.float32)
    sums = np.zeros((len(molecules), len(elements), basis["linear_axes"].shape[2]))

    def project(span: slice) -> None:
        start, (batch, values, _) = span.start, _features(molecules, electronic, span)
        for place, number in enumerate(elements):
            atoms = np.flatnonzero(batch.numbers == number)
            centred = values[atoms] - basis["centres"][place]
            lengths = centred**2 @ basis["scales"][place].T ** 2
            for view in range(views):
                kept = centred @ basis["axes"][place, view]
                missed = np.sqrt((lengths[:, view] - np.sum(kept**2, axis=1)).clip(0) + 1e-4) - 1e-2
                vectors[view, flat.offsets[start] + atoms] = np.column_stack([kept, missed])
            np.add.at(sums[start:, place], batch.owners[atoms], centred @ basis["linear_axes"][place])

    spread(project, _batches(molecules))
    return {"offsets": flat.offsets, "numbers": flat.numbers, "vectors": vectors, "sums": sums.reshape(len(sums), -1)}


def take(descriptors: Record, chosen: np.ndarray) -> Record:
    """The descriptors of some of the molecules."""
    sizes = np.diff(descriptors["offsets"])[chosen]
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    atoms = np.arange(offsets[-1]) + np.repeat(descriptors["offsets"][chosen] - offsets[:-1], sizes)
    vectors, numbers = descriptors["vectors"].take(atoms, axis=1), descriptors["numbers"][atoms]
    return {"offsets": offsets, "numbers": numbers, "vectors": vectors, "sums": descriptors["sums"][chosen]}


def join(chunks: Sequence[Record]) -> Record:
    """The descriptors of several runs of molecules, as one."""
    axes = {"numbers": 0, "vectors": 1, "sums": 0}
    joined = {name: np.concatenate([chunk[name] for chunk in chunks], axis) for name, axis in axes.items()}
    return joined | {"offsets": np.cumsum(np.concatenate([[0], *(np.diff(chunk["offsets"]) for chunk in chunks)]))}


def basis_of(molecules: Sequence[Molecule], electronic: Electronic) -> Record:
    """For each element: its features' centre and scales, and the principal axes of the scaled features.

    Of a large set, it reads evenly spaced molecules, and for each element evenly spaced ones among those that hold it.
    """
    flat = flatten(molecules)
    elements, owners = np.unique(flat.numbers), flat.owners
    holders = [np.unique(owners[flat.numbers == number]) for number in elements]
    picks = [some[:: 1 + 5 * len(some) // _BASIS_MOLECULES] for some in holders]
    chosen = np.unique(np.concatenate([*picks, np.arange(0, len(molecules), 1 + len(molecules) // _BASIS_MOLECULES)]))
    some = {program: [results[index] for index in chosen] for program, results in electronic.items()}
    sample = [molecules[index] for index in chosen]
    batches, values, groups = zip(*spread(partial(_features, sample, some), _batches(sample)), strict=True)
    numbers, joined = np.concatenate([batch.numbers for batch in batches]), np.concatenate(values)
    table = _scales(groups[0], "gfn2" if "xtb" in electronic else "plain")
    parts = []
    for number in elements:
        own, scales = joined[numbers == number], table[:, int(number > 1)]
        centre = own.mean(axis=0, dtype=float).astype(np.float32)
        own -= centre
        scatter = (own.T @ own).astype(float)
        axes = [_principal(scatter, scales[view], _AXES) for view in range(_VIEWS)]
        parts.append((centre, scales[:_VIEWS], axes, _principal(scatter, scales[_VIEWS], _LINEAR_AXES)))
    arrays = (np.array(part, dtype=np.float32) for part in zip(*parts, strict=True))
    return {"elements": elements, **dict(zip(("centres", "scales", "axes", "linear_axes"), arrays, strict=True))}


def _batches(molecules: Sequence[Molecule]) -> list[slice]:
    pairs = np.cumsum([len(molecule.numbers) ** 2 for molecule in molecules])
    starts = np.unique(pairs // _BATCH_PAIRS, return_index=True)[1].tolist()
    return [slice(*span) for span in pairwise([*starts, len(molecules)])]


def _features(molecules: Sequence[Molecule], electronic: Electronic, span: slice) -> tuple[Flat, np.ndarray, list[str]]:
    batch = flatten(molecules[span])
    return batch, *atom_features(batch, {program: results[span] for program, results in electronic.items()})


def _scales(groups: list[str], name: str) -> np.ndarray:
    """Of shape (views and linear terms, hydrogen or not, features)."""
    with SCALES.open(newline="") as file:
        table = {row[1]: row[2:] for row in csv.reader(file) if row[0] == name}
    return np.array([table[group] for group in groups], dtype=float).T.reshape(_VIEWS + 1, 2, -1)


def _principal(scatter: np.ndarray, scales: np.ndarray, count: int) -> np.ndarray:
    """The matrix that scales centred features and projects them on `count` axes. An axis without variance is zero."""
    variances = scatter.diagonal() * scales**2
    live = np.flatnonzero(variances > 1e-7 * variances.sum())
    out = np.zeros((len(scales), count))
    if len(live):
        scaled = scatter[np.ix_(live, live)] * np.outer(scales[live], scales[live])
        values, axes = eigh(scaled, subset_by_index=(max(0, len(live) - count), len(live) - 1))
        out[live, : len(values)] = axes * (values > 1e-6 * values[-1]) * scales[live, None]
    return out
