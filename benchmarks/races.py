"""The races of `make bench`. An entrant sets itself up, and gives the work to time and a way to read its answer."""

import csv
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peers
import yaml
from ase.data import chemical_symbols

import deltaml
from deltaml.descriptors import coulomb, local
from deltaml.descriptors.fchl import Settings, fchl19
from deltaml.descriptors.neighbours import FAMILY
from deltaml.fits import exact
from deltaml.fits.splits import inner_folds, members
from deltaml.kernels import atomic
from deltaml.molecules.packing import flatten
from deltaml.pipeline.inputs import inputs_key
from deltaml.pipeline.pipeline import Pipeline
from deltaml.shipped import ROOT
from deltaml.study.loading import load_study
from deltaml.tables.results import read_table

Entry = tuple[Callable[[], Any], Callable[[Any], Any]]

_COMMAND = str(Path(sys.executable).with_name("deltaml"))
_QM9_ELEMENTS = [1, 6, 7, 8, 9]
_PEER_SIGMA, _PEER_RIDGE = 4.0, 1e-5  # the best of benchmarks/accuracy.py's grid at this size
_SETS = {"paper": slice(5010), "model": slice(2000), "new": slice(2000, 12_000)}


class Race(NamedTuple):
    """The first entrant is ours. Answers agree within `tolerance`; with none, ours is an MAE that must be no higher."""

    title: str
    entrants: dict[str, Callable[[], Entry]]
    tolerance: float | None
    rounds: int


def _pipeline(name: str) -> Pipeline:
    study = load_study(Path(f"{name}.yaml"))
    return Pipeline(study, inputs_key(study))


def prepare() -> None:
    """Write QM9 molecules with their B3LYP and PM7 values into the current folder, and studies of them."""
    keys = {"targets": ["b3lyp_h"], "baselines": ["pm7"], "validation": {"seed": 5}}
    source = {"molecules": {"dataset": "qm9", "sample": 12_020}, "levels": {"pm7": {"compute": "pm7"}}}
    Path("source.yaml").write_text(yaml.safe_dump(keys | source))
    pipeline = _pipeline("source")
    task = pipeline.task(pipeline.study.pairs[0], pipeline.splits["ranking"])
    molecules = [pipeline.levels.molecules[place] for place in task.train.places]
    for name, span in _SETS.items():
        with Path(f"{name}.xyz").open("w") as xyz, Path(f"{name}.csv").open("w", newline="") as table:
            ids = [molecule.id for molecule in molecules[span]]
            rows = zip(ids, task.train.start[span], task.labels[span], strict=True)
            csv.writer(table).writerows([("id", "pm7", "b3lyp_h"), *rows])
            for molecule in molecules[span]:
                print(len(molecule.numbers), molecule.id, sep="\n", file=xyz)
                for number, position in zip(molecule.numbers, molecule.positions, strict=True):
                    print(chemical_symbols[number], *position, file=xyz)
        levels = {level: {"table": f"{name}.csv", "column": level} for level in ("pm7", "b3lyp_h")}
        fits = {"models": ["paper"], "sizes": [4000]} if name == "paper" else {"models": ["local"]}
        study = keys | fits | {"molecules": {"path": f"{name}.xyz"}, "levels": levels}
        Path(f"{name}.yaml").write_text(yaml.safe_dump(study))


def _molecules(name: str, count: int | None = None) -> list:
    return deltaml.read_molecules(f"{name}.xyz")[:count]


def _delta(name: str) -> np.ndarray:
    return np.array([float(row["b3lyp_h"]) - float(row["pm7"]) for row in read_table(Path(f"{name}.csv"))])


def _cold_run(study: Path) -> Path:
    shutil.rmtree("cold", ignore_errors=True)
    Path("cold").mkdir()
    subprocess.run([_COMMAND, "run", study.absolute()], cwd="cold", check=True, capture_output=True)
    return next(Path("cold/results").glob("*/tables"))


def _column(folder: Path, table: str, name: str) -> list[float]:
    return [float(row[name]) for row in read_table(folder / f"{table}.csv") if row["size"] != "0"]


def paper_study() -> Entry:
    def answer(tables: Path) -> list[float]:
        return [*_column(tables, "learning_curves", "mae"), *_column(tables, "fits", "inner_mae")]

    return partial(_cold_run, Path("paper.yaml")), answer


def paper_script() -> Entry:
    splits, molecules, delta = _pipeline("paper").splits, _molecules("paper"), _delta("paper")
    folds = [(pool[:4000], test) for pool, test in (members(splits, fold) for fold in range(5))]

    def work() -> list:
        vectors = peers.qmllib_coulomb(molecules)
        return [peers.scripted_fold(vectors, delta, a, inner_folds(splits["groups"][a], 5), b) for a, b in folds]

    return work, lambda found: [np.abs(np.hstack([errors for errors, _ in found])).mean(), *(mae for _, mae in found)]


def laplacian(who: str, *, symmetric: bool) -> Entry:
    a = coulomb.coulomb_matrices(_molecules("new", 8000))
    a, b = a[:4000], a[4000:]
    if who == "ours":
        work = partial(deltaml.kernels.laplacian, a, a if symmetric else b, 1000.0)
    else:
        from qmllib.kernels import laplacian_kernel, laplacian_kernel_symmetric

        work = partial(laplacian_kernel_symmetric, a, 1000.0) if symmetric else partial(laplacian_kernel, a, b, 1000.0)
    return work, lambda kernel: kernel[::37, ::41]


def coulomb_matrices(who: str) -> Entry:
    molecules = _molecules("new")
    if who != "DScribe":
        work = partial(coulomb.coulomb_matrices if who == "ours" else peers.qmllib_coulomb, molecules)
        return work, lambda rows: rows.sum(axis=1)
    from ase import Atoms
    from dscribe.descriptors import CoulombMatrix

    systems = [Atoms(molecule.numbers, molecule.positions / peers.BOHR) for molecule in molecules]
    return partial(CoulombMatrix(max(map(len, systems))).create, systems), lambda rows: rows.sum(axis=1)


def fchl(who: str) -> Entry:
    molecules = _molecules("model")

    def ours() -> list[np.ndarray]:
        flat = flatten(molecules)
        return [fchl19(flat, FAMILY[flat.numbers], 5, Settings())]

    def theirs() -> list[np.ndarray]:
        if who == "qmllib":
            from qmllib.representations import generate_fchl19

            return [generate_fchl19(m.numbers, m.positions, elements=_QM9_ELEMENTS) for m in molecules]
        from kernelforge.fchl19_repr import generate_fchl_acsf

        return [generate_fchl_acsf(m.positions, m.numbers.astype(np.int32), _QM9_ELEMENTS) for m in molecules]

    return ours if who == "ours" else theirs, lambda rows: np.linalg.norm(np.vstack(rows), axis=1)


def _peer_fit(kernel: np.ndarray, counts: np.ndarray, delta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.linalg.lstsq(counts, delta)[0]
    return offsets, np.linalg.solve(kernel + _PEER_RIDGE * np.eye(len(delta)), delta - counts @ offsets)


def local_kernel(who: str) -> Entry:
    """The answer is the MAE of the last 400 molecules, from the first 1,600 and geometry alone."""
    pipeline, molecules, delta = _pipeline("model"), _molecules("model"), _delta("model")
    train, test = (pipeline.task(pipeline.study.pairs[0], part) for part in np.split(np.arange(2000), [1600]))

    def own_error(parts: np.ndarray) -> float:
        from deltaml.fits.local import tune

        def blocks(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return parts[:, a][:, :, b]

        prior, weights, _ = exact.solve(tune(blocks, train, 1600)[0], blocks, train)
        return np.abs(exact.predict(prior, blocks, train.train, weights, test.train) - test.labels).mean()

    def peer_error(kernel: np.ndarray) -> float:
        offsets, weights = _peer_fit(kernel[:1600, :1600], train.train.counts, delta[:1600])
        return np.abs(test.train.counts @ offsets + kernel[1600:, :1600] @ weights - delta[1600:]).mean()

    if who == "ours":
        described = local.describe(molecules, {}, local.basis_of(molecules, {}))
        return partial(atomic.compare, described, described), own_error
    return partial(peers.fchl_kernel, peers.fchl_inputs(molecules), _PEER_SIGMA), peer_error


def predict_command() -> Entry:
    subprocess.run([_COMMAND, "train", "model.yaml", "-o", "model.h5"], check=True, capture_output=True)
    line = [_COMMAND, "predict", "model.h5", "new.xyz", "--table", "new.csv", "-o", "out.csv"]

    def answer(_: object) -> float:
        rows = zip(read_table(Path("out.csv")), read_table(Path("new.csv")), strict=True)
        return float(np.mean([abs(float(ours["predicted"]) - float(true["b3lyp_h"])) for ours, true in rows]))

    return partial(subprocess.run, line, check=True, capture_output=True), answer


def predict_peer() -> Entry:
    from kernelforge.local_kernels import kernel_gaussian_local_matvec

    known, new = _molecules("model"), _molecules("new")
    b = peers.fchl_inputs(known, _QM9_ELEMENTS)
    counts = [flatten(some).counts(np.array(_QM9_ELEMENTS)) for some in (known, new)]
    offsets, weights = _peer_fit(peers.fchl_kernel(b, _PEER_SIGMA), counts[0], _delta("model"))

    def work() -> np.ndarray:
        a = peers.fchl_inputs(new, _QM9_ELEMENTS)
        arrays = a.vectors, b.vectors, weights, a.numbers, b.numbers, a.sizes, b.sizes
        return kernel_gaussian_local_matvec(*arrays, _PEER_SIGMA) + counts[1] @ offsets

    return work, lambda found: np.abs(found - _delta("new")).mean()


def default_study(who: str) -> Entry:
    def one_process() -> Path:
        from deltaml.figures import draw_all
        from deltaml.report.page import render
        from deltaml.tables.results import all_tables, write_tables

        folder = Path("cold")
        shutil.rmtree(folder, ignore_errors=True)
        study = load_study(ROOT / "config/config.yaml", {"cache": str(folder.absolute() / "cache")})
        pipeline = Pipeline(study, inputs_key(study))
        write_tables(all_tables(pipeline), folder)
        curves, predictions = (read_table(folder / f"{name}.csv") for name in ("learning_curves", "predictions"))
        draw_all(curves, predictions, study.unit, study.geometry, folder)
        render(pipeline.levels, pipeline.splits["grouping"], [folder])
        return folder

    work = partial(_cold_run, ROOT / "config/config.yaml") if who == "ours" else one_process
    return work, lambda tables: _column(tables, "learning_curves", "mae")


def _entrants(enter: Callable[..., Entry], *others: str, **keys: Any) -> dict[str, Callable[[], Entry]]:
    return {who: partial(enter, who, **keys) for who in ("ours", *others)}


RACES = {
    "laplacian": Race(
        "Laplacian kernel, 4,000 with themselves", _entrants(laplacian, "qmllib", symmetric=True), 1e-7, 7
    ),
    "across": Race(
        "Laplacian kernel, 4,000 with 4,000 others", _entrants(laplacian, "qmllib", symmetric=False), 1e-7, 7
    ),
    "coulomb": Race("10,000 Coulomb matrices", _entrants(coulomb_matrices, "qmllib", "DScribe"), 1e-9, 7),
    "fchl": Race("FCHL19 of 2,000 molecules", _entrants(fchl, "kernelforge", "qmllib"), 1e-6, 5),
    "kernel": Race("Local kernel of 2,000 molecules", _entrants(local_kernel, "kernelforge"), None, 3),
    "predict": Race("Predicting 10,000 from 2,000", {"ours": predict_command, "kernelforge": predict_peer}, None, 1),
    "default": Race("Default study", _entrants(default_study, "one process"), 1e-3, 1),
    "paper": Race("`paper` study at N = 4,000", {"ours": paper_study, "qmllib script": paper_script}, 1e-2, 1),
}
