"""Made-up studies, and plain formulas to check the product against."""

import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from ase.build import molecule as g2_molecule
from ase.data import chemical_symbols
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from deltaml import cli
from deltaml.levels.calculation import Calculation
from deltaml.levels.kinds import ATOM_HEATS
from deltaml.molecules import qm9
from deltaml.molecules.molecule import Molecule
from deltaml.pipeline.crossval import CrossValidation
from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.pipeline import Pipeline
from deltaml.pipeline.reading import Reader
from deltaml.study.loading import load_study
from deltaml.tables.results import all_tables

CHECKOUT = Path(__file__).parents[1]


def g2(name, **fields):
    atoms = g2_molecule(name)
    return Molecule(name, atoms.numbers, atoms.positions, **fields)


def moved(molecule, seed):
    """The molecule rotated, translated and renumbered."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(molecule.numbers))
    positions = Rotation.random(random_state=seed).apply(molecule.positions[order]) + rng.normal(size=3) * 5
    return Molecule(molecule.id, molecule.numbers[order], positions, molecule.charge, molecule.multiplicity)


@cache
def _qm9_head():
    _, parse = qm9.load(None)
    return [parse(index) for index in range(600)]


def small_molecules(count, seed=0):
    """Small QM9 molecules, shaken so that no two atoms are alike."""
    rng = np.random.default_rng(seed)
    return [
        Molecule(m.id, m.numbers, m.positions + rng.normal(size=m.positions.shape) * 0.01, info=dict(m.info))
        for m in _qm9_head()[:count]
    ]


def write_xyz(path, molecules, comment=lambda molecule: f"id={molecule.id}"):
    with Path(path).open("w") as file:
        for molecule in molecules:
            print(len(molecule.numbers), comment(molecule), sep="\n", file=file)
            for number, position in zip(molecule.numbers, molecule.positions, strict=True):
                print(chemical_symbols[number], *(f"{x:.12f}" for x in position), file=file)


def write_study(folder, count=60, **keys):
    """Molecules, a table with the levels `low` and `high`, and a study of them."""
    molecules = small_molecules(count)
    write_xyz(folder / "molecules.xyz", molecules)
    low = np.array([-ATOM_HEATS[m.numbers].sum() for m in molecules])
    high = low + [0.02 * np.abs(plain_coulomb(m, 30)).sum() + np.sin(i) for i, m in enumerate(molecules)]
    pd.DataFrame({"id": [m.id for m in molecules], "low": low, "high": high}).to_csv(
        folder / "energies.csv", index=False
    )
    study = {
        "name": "trial",
        "molecules": {"path": "molecules.xyz"},
        "levels": {name: {"table": "energies.csv", "column": name} for name in ("low", "high")},
        "targets": ["high"],
        "baselines": ["none", "low"],
        "models": ["paper"],
        "sizes": [10, 30],
        "validation": {"outer": 3, "inner": 3, "seed": 1},
        "cache": "results/.cache",
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study | keys))
    return folder / "study.yaml"


def edit_study(path, **keys):
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | keys))


def pipeline_of(path):
    return Pipeline.of(load_study(path))


def last_task(path):
    """A study's pipeline, its last recipe, and that recipe's task on all used molecules."""
    study = load_study(path)
    pipeline = Pipeline.of(study)
    return pipeline, study.recipes[-1], pipeline.task(study.recipes[-1])


def as_read(path):
    """A study's data set with nothing computed, as `deltaml check` sees it."""
    study = load_study(path, to_run=False)
    return Dataset(Reader(study, study.requirements).read(), study.requirements)


def calculated(method, molecule, task="energy", **options):
    """A calculator's arrays, in this process."""
    return Calculation.of(method, options=options).calculator.run(molecule, task)


def tables_of(path):
    """A study's tables, computed in this process."""
    return all_tables(CrossValidation(load_study(path)))


def published(folder, table, name="trial"):
    return pd.read_csv(folder / "results" / name / "tables" / f"{table}.csv", dtype={"id": str})


def command(folder, *arguments, program="deltaml", succeeds=True):
    """Run an installed command. None may end in a traceback."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("DELTAML")}
    line = [Path(sys.executable).parent / program, *map(str, arguments)]
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds, done.stderr
    assert not re.search("Traceback|internal error", done.stderr + done.stdout), done.stderr
    return done


def deltaml_here(line):
    """Run a command in this process, and give the table that it wrote, if any."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["deltaml", *line.split()])
        cli.main()
    return pd.read_csv(line.split()[-1]) if line.endswith(".csv") and " -o " in line else None


def rules_run(folder, name="trial"):
    """The rules that the last `deltaml run` of a study ran, by Snakemake's own account."""
    log = (folder / "results" / name / "logs/snakemake.log").read_text()
    assert "Building DAG" in log
    return set(re.findall(r"^localrule (\w+):", log, re.M))


def plain_coulomb(molecule, size):
    """The full sorted Coulomb matrix in bohr, padded and flattened."""
    charges = molecule.numbers.astype(float)
    apart = cdist(molecule.positions, molecule.positions) / 0.529177210903 + np.eye(len(charges))
    matrix = np.outer(charges, charges) / apart
    np.fill_diagonal(matrix, 0.5 * charges**2.4)
    order = np.argsort(-np.linalg.norm(matrix, axis=1))
    return np.pad(matrix[np.ix_(order, order)], (0, size - len(charges))).ravel()
