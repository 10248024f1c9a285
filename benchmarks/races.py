"""The races of `make bench`. An entrant sets itself up, and gives the work to time and a way to read its answer."""

import csv
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import peers
import yaml
from ase.data import chemical_symbols

import deltaml
from deltaml.descriptors import coulomb, local
from deltaml.descriptors.fchl import Settings, fchl19
from deltaml.descriptors.neighbours import FAMILIES, family_of
from deltaml.fits.splits import inner_folds
from deltaml.kernels import atomic
from deltaml.kernels.tiles import TiledBlocks
from deltaml.molecules.packing import flatten
from deltaml.pipeline.crossval import CrossValidation
from deltaml.pipeline.pipeline import Pipeline
from deltaml.shipped import ROOT
from deltaml.study.loading import load_study
from deltaml.study.schema import Study

if TYPE_CHECKING:
    import pandas as pd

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


def _study(name: str) -> Study:
    return load_study(Path(f"{name}.yaml"))


def prepare() -> None:
    """Write QM9 molecules with their B3LYP and PM7 values into the current folder, and studies of them."""
    keys = {"targets": ["b3lyp_h"], "baselines": ["pm7"], "validation": {"seed": 5}}
    source = {"molecules": {"dataset": "qm9", "sample": 12_020}, "levels": {"pm7": {"compute": "pm7"}}}
    Path("source.yaml").write_text(yaml.safe_dump(keys | source | {"models": ["paper"]}))
    source_study = _study("source")
    pipeline = Pipeline.of(source_study)
    labels = pipeline.task(source_study.recipes[0]).training.take(pipeline.splits.ranking)
    molecules = [pipeline.dataset.molecules[place] for place in labels.sites.places]
    for name, span in _SETS.items():
        with Path(f"{name}.xyz").open("w") as xyz, Path(f"{name}.csv").open("w", newline="") as table:
            ids = [molecule.id for molecule in molecules[span]]
            rows = zip(ids, labels.first_baseline[span], labels.values[span], strict=True)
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
    with Path(f"{name}.csv").open(newline="") as table:
        return np.array([float(row["b3lyp_h"]) - float(row["pm7"]) for row in csv.DictReader(table)])


def _table(path: Path) -> pd.DataFrame:
    """pandas is imported late, so that it does not count in every entrant's peak memory."""
    from deltaml.tables.files import read_table

    return read_table(path)


def _cold_run(study: Path) -> Path:
    shutil.rmtree("cold", ignore_errors=True)
    Path("cold").mkdir()
    subprocess.run([_COMMAND, "run", study.absolute()], cwd="cold", check=True, capture_output=True)
    return next(Path("cold/results").glob("*/tables"))


def _column(folder: Path, table: str, name: str) -> list[float]:
    rows = _table(folder / f"{table}.csv")
    return rows.loc[rows["size"] > 0, name].tolist()


def paper_study() -> Entry:
    def answer(tables: Path) -> list[float]:
        return [*_column(tables, "learning_curves", "mae"), *_column(tables, "fits", "inner_mae")]

    return partial(_cold_run, Path("paper.yaml")), answer


def paper_script() -> Entry:
    splits = Pipeline.of(_study("paper")).splits
    molecules = _molecules("paper")
    delta = _delta("paper")
    folds = [splits.members(fold) for fold in range(5)]

    def work() -> list[peers.FoldResult]:
        vectors = peers.qmllib_coulomb(molecules)
        results = []
        for members in folds:
            train = members.training[:4000]
            inner = inner_folds(splits.groups[train], 5)
            results.append(peers.scripted_fold(vectors, delta, train, inner, members.test))
        return results

    def answer(results: list[peers.FoldResult]) -> list[float]:
        errors = np.hstack([result.errors for result in results])
        return [np.abs(errors).mean(), *(result.inner_mae for result in results)]

    return work, answer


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
        return [fchl19(flat, family_of(flat.numbers, FAMILIES), len(FAMILIES), Settings())]

    def theirs() -> list:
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
    study = _study("model")
    (recipe,) = study.recipes
    pipeline = Pipeline.of(study)
    molecules = _molecules("model")
    delta = _delta("model")
    task = pipeline.task(recipe)
    train = task.take(np.arange(1600))
    test = task.training.take(np.arange(1600, 2000))

    def own_error(parts: np.ndarray) -> float:
        blocks = TiledBlocks(lambda row, column: parts, len(molecules))  # the timed kernel is the only tile
        posterior = pipeline.fitter(recipe, blocks).fit(train).posterior
        return np.abs(posterior.mean(test.as_queries()) - test.values).mean()

    def peer_error(kernel: np.ndarray) -> float:
        offsets, weights = _peer_fit(kernel[:1600, :1600], train.training.counts, delta[:1600])
        return np.abs(test.counts @ offsets + kernel[1600:, :1600] @ weights - delta[1600:]).mean()

    if who == "ours":
        described = local.describe(molecules, {}, local.basis_of(molecules, {}))
        return partial(atomic.compare, described, described), own_error
    return partial(peers.fchl_kernel, peers.fchl_inputs(molecules), _PEER_SIGMA), peer_error


def predict_command() -> Entry:
    subprocess.run([_COMMAND, "train", "model.yaml", "-o", "model.h5"], check=True, capture_output=True)
    line = [_COMMAND, "predict", "model.h5", "new.xyz", "--table", "new.csv", "-o", "out.csv"]

    def answer(_: object) -> float:
        predicted = _table(Path("out.csv"))["predicted"].to_numpy()
        reference = _table(Path("new.csv"))["b3lyp_h"].to_numpy()
        return float(np.abs(predicted - reference).mean())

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
        from deltaml.tables.files import write_tables
        from deltaml.tables.results import all_tables

        folder = Path("cold")
        shutil.rmtree(folder, ignore_errors=True)
        study = load_study(ROOT / "config/config.yaml", {"cache": str(folder.absolute() / "cache")})
        crossval = CrossValidation(study)
        write_tables(all_tables(crossval), folder)
        curves = _table(folder / "learning_curves.csv")
        predictions = _table(folder / "predictions.csv")
        draw_all(curves, predictions, study.unit, study.geometry, folder)
        render(study, crossval.pipeline.dataset, crossval.splits.grouping, [folder])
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
