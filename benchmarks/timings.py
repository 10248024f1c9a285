"""Time every command and public function, and print one table of wall seconds and peak memory.

    python benchmarks/timings.py [ROW ...] [SET ...]

Rows are named as in the table's first column. The sets are 10, 1000 and 100000 QM9 molecules, and `large`: 200
structures of about 100 atoms, each a row of QM9 molecules. B3LYP enthalpies are learned from tabled B3LYP energies, so
no calculator runs, and no fit has more than 1,000 labels. Work files go to results/bench/timings/.

`run` cross-validates both models on every molecule. `explore` follows it, and finds its descriptors. `reactions` has
one isomerisation for every ten molecules. `rank` finds few conformers in QM9: a set full of them takes twice as long.

A command's time is that of its whole process. A function's is that of its first call in a fresh process. Memory is the
summed resident size of all processes. Only the row `compile` includes numba's compiling.
"""

import compileall
import csv
import os
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml

import deltaml

FOLDER = Path("results/bench/timings").absolute()
SETS = {"10": "10 molecules", "1000": "1,000", "100000": "100,000", "large": "200 of 100 atoms"}

_COMPILED = FOLDER / "numba"
_MOST_BYTES = 8 * 2**30
_SMALL = ("10", "1000", "large")


class Row(NamedTuple):
    """A command, or with `setup`, a Python call. A `cold` row starts with no results, and others `after` that row."""

    work: str
    setup: str | None = None
    cold: bool = False
    after: str = ""
    sets: tuple[str, ...] = tuple(SETS)


_READ = "import numpy as np; X = deltaml.read_molecules('molecules.xyz'); "
_LABELS = _READ + "y = np.array([molecule.info.get('some', 'nan') for molecule in X], float); "
_NEW = _LABELS + "model = deltaml.DeltaRegressor('low'); "
_LOADED = _LABELS + "model = deltaml.DeltaRegressor.load('trained.h5'); "
_VECTORS = _READ + "from deltaml.descriptors.coulomb import coulomb_matrices; a = coulomb_matrices(X); deltaml.kernels"
_REQUEST = "trained.h5 molecules.xyz"

ROWS = {
    "numpy": Row("python -c __import__('numpy')", sets=("10",)),
    "help": Row("deltaml --help", sets=("10",)),
    "compile": Row("deltaml run all.yaml", cold=True, sets=("10",)),
    "init": Row("deltaml init molecules.xyz levels.csv --column all", cold=True),
    "check": Row("deltaml check all.yaml", cold=True),
    "run": Row("deltaml run all.yaml", cold=True),
    "rerun": Row("deltaml run all.yaml", after="run"),
    "explore": Row("deltaml run explore.yaml", after="run"),
    "cache": Row("deltaml cache", after="run"),
    "train": Row("deltaml train some.yaml -o out.h5", cold=True),
    "select": Row("deltaml select some.yaml -n {picks} -o out.xyz", cold=True),
    "predict": Row(f"deltaml predict {_REQUEST} -o out.csv"),
    "reactions": Row(f"deltaml reactions {_REQUEST} reactions.csv -o out.csv"),
    "rank": Row(f"deltaml rank {_REQUEST} -o out.csv"),
    "read_molecules": Row("deltaml.read_molecules('molecules.xyz')", "deltaml.read_molecules"),
    "laplacian": Row("deltaml.kernels.laplacian(a, a[:1000], 1000)", _VECTORS),
    "model.fit": Row("model.fit(X, y)", _NEW),
    "model.predict": Row("model.predict(X)", _LOADED),
    "model.predict_interval": Row("model.predict_interval(X)", _LOADED, sets=_SMALL),  # these two cost one `predict`
    "model.score": Row("model.score(X, y)", _LOADED, sets=_SMALL),
    "model.save": Row("model.save('out.h5')", _LOADED, sets=("1000", "large")),
    "model.load": Row("model.load('trained.h5')", _NEW, sets=("1000", "large")),
}


def prepare() -> None:
    """Write each set's folder. Its `trained.h5` has 1,000 labels, or for the large structures, 160."""
    import numpy as np

    from deltaml.molecules.molecule import Molecule
    from deltaml.pipeline.dataset import Dataset
    from deltaml.pipeline.reading import Reader
    from deltaml.study.schema import Study

    study = Study.model_validate({"name": "qm9", "molecules": {"dataset": "qm9", "sample": 100_000}})
    dataset = Dataset(Reader(study, study.requirements).read(), study.requirements)
    values = np.column_stack([dataset.level(name).values for name in ("b3lyp_e", "b3lyp_h")])
    order = np.random.default_rng(0).permutation(len(values))
    for name in ("10", "1000", "100000"):
        chosen = order[: int(name)]
        _write(FOLDER / name, [dataset.molecules[place] for place in chosen], list(values[chosen]))

    places = iter(order)
    rows = []
    sums = []
    for index in range(200):
        members = []
        numbers: list[int] = []
        positions = []
        end = 0.0
        while len(numbers) < 92:
            members.append(next(places))
            part = dataset.molecules[members[-1]]
            numbers += part.numbers.tolist()
            positions.append(part.positions + np.array([end - part.positions[:, 0].min(), 0, 0]))
            end = positions[-1][:, 0].max() + 2
        rows.append(Molecule(f"row{index}", np.array(numbers), np.vstack(positions)))
        sums.append(values[members].sum(axis=0))
    _write(FOLDER / "large", rows, sums)


def _write(folder: Path, molecules: list[deltaml.Molecule], values: list) -> None:
    """The level `all` labels every molecule, and `some` four fifths of them, up to 1,000."""
    from ase.data import chemical_symbols

    folder.mkdir(parents=True)
    count, labelled = len(molecules), min(1000, len(molecules) * 4 // 5)
    with (folder / "molecules.xyz").open("w") as xyz, (folder / "levels.csv").open("w") as table:
        table.write("id,low,all,some\n")
        for place, (molecule, (low, high)) in enumerate(zip(molecules, values, strict=True)):
            some = f"{high:.4f}" * (place < labelled)
            table.write(f"{molecule.id},{low:.4f},{high:.4f},{some}\n")
            xyz.write(f"{len(molecule.numbers)}\nid={molecule.id} low={low:.4f}{some and ' some='}{some}\n")
            for number, (x, y, z) in zip(molecule.numbers.tolist(), molecule.positions.tolist(), strict=True):
                xyz.write(f"{chemical_symbols[number]} {x:.6f} {y:.6f} {z:.6f}\n")

    by_formula = sorted((molecule.formula, molecule.id) for molecule in molecules)
    isomers = [f"{a} -> {b}" for (one, a), (other, b) in pairwise(by_formula) if one == other]
    isomers += [f"{molecule.id} -> {molecule.id}" for molecule in molecules[:20]]  # a small set may have no isomers
    with (folder / "reactions.csv").open("w", newline="") as table:
        csv.writer(table).writerows([("id", "reaction"), *enumerate(islice(isomers, count // 10))])

    fits = {"models": ["paper", "local"], "sizes": [min(1000, count * 3 // 4)]}
    for name, target, keys in (("all", "all", fits), ("some", "some", {}), ("explore", "some", {"explore": {}})):
        study = {
            "molecules": {"path": "molecules.xyz"},
            "levels": {level: {"table": "levels.csv", "column": level} for level in ("low", target)},
            "targets": [target],
            "baselines": ["low"],
            "models": ["local"],
        }
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(study | keys))


def measure(row: Row, name: str) -> tuple[float, float]:
    """The seconds and peak bytes of a row on the set of this `name`."""
    folder = FOLDER / name
    if row.cold:
        shutil.rmtree(folder / "results", ignore_errors=True)
        (folder / "study.yaml").unlink(missing_ok=True)
    if row.setup is None:
        words = row.work.format(picks={"10": 2, "large": 20}.get(name, 100)).split()
        command = [str(Path(sys.executable).with_name(words[0])), *words[1:]]
    else:
        timed = f"started = time.perf_counter(); {row.work}; print(time.perf_counter() - started)"
        command = [sys.executable, "-c", f"import time, deltaml; {row.setup}\n{timed}"]
    log, peak, started = folder / "last.log", 0, time.perf_counter()
    with log.open("w") as output, ThreadPoolExecutor(1) as pool:
        process = psutil.Popen(command, cwd=folder, stdout=output, stderr=output)
        ended = pool.submit(lambda: (os.wait4(process.pid, 0), time.perf_counter()))
        while not wait([ended], 0.1).done:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
    (_, status, usage), stopped = ended.result()
    if status:
        sys.exit(f"`{row.work}` failed in {folder}:\n{log.read_text()[-2000:]}")
    seconds = stopped - started if row.setup is None else float(log.read_text().split()[-1])
    return seconds, max(peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def compiled(row: Row, name: str) -> tuple[float, float]:
    """`measure`, repeated while it compiles anything."""
    while True:
        before = {path: path.stat().st_mtime for path in _COMPILED.rglob("*.nbi")}
        found = measure(row, name)
        if before == {path: path.stat().st_mtime for path in _COMPILED.rglob("*.nbi")}:
            return found
        shutil.rmtree(FOLDER / name / "results/explore", ignore_errors=True)
        shutil.rmtree(FOLDER / name / "results/.cache/explore", ignore_errors=True)


def main(names: list[str]) -> None:
    if unknown := set(names) - {*ROWS, *SETS}:
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join([*ROWS, *SETS])}")
    rows, sets = ([name for name in table if name in names] or list(table) for table in (ROWS, SETS))
    compileall.compile_dir(Path(deltaml.__file__).parent, quiet=1)  # as installing does
    os.environ["NUMBA_CACHE_DIR"] = str(_COMPILED)
    if not (FOLDER / "large/explore.yaml").exists():
        shutil.rmtree(FOLDER, ignore_errors=True)
        with ProcessPoolExecutor(1) as pool:  # a process's peak memory starts from that of its parent
            pool.submit(prepare).result()
    done: set[tuple[str, str]] = set()

    def cell(title: str, name: str) -> tuple[float, float]:
        row = ROWS[title]
        if row.after and (row.after, name) not in done:
            cell(row.after, name)
        if "trained.h5" in row.work + (row.setup or "") and ("trained", name) not in done:
            source = "large" if name == "large" else "100000"
            if ("model", source) not in done:
                measure(Row("deltaml train some.yaml -o model.h5"), source)
            shutil.copy(FOLDER / source / "model.h5", FOLDER / name / "trained.h5")
            done.update({("model", source), ("trained", name)})
        done.add((title, name))
        if title == "compile":
            shutil.rmtree(_COMPILED, ignore_errors=True)
            return measure(row, name)
        return compiled(row, name)

    print(f"| Seconds (peak MB) | {' | '.join(SETS[name] for name in sets)} |\n|---{'|---' * len(sets)}|", flush=True)
    peaks: dict[str, float] = {}
    for title in rows:
        found = {name: cell(title, name) for name in sets if name in ROWS[title].sets}
        cells = {
            name: f"{seconds:.{1 + (seconds < 1)}f} ({peak / 1e6:,.0f})" for name, (seconds, peak) in found.items()
        }
        print(f"| `{title}` | {' | '.join(cells.get(name, '') for name in sets)} |", flush=True)
        peaks |= {f"`{title}` on {SETS[name]}": peak for name, (_, peak) in found.items()}
    if peaks:
        largest = max(peaks, key=peaks.__getitem__)
        print(f"\nThe highest peak is {peaks[largest] / 2**30:.1f} GiB, for {largest}.")
        if peaks[largest] > _MOST_BYTES:
            sys.exit("That is more than 8 GiB")


if __name__ == "__main__":
    main(sys.argv[1:])
