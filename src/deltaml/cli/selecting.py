"""What `deltaml select` does: name the molecules of a study that are most worth labelling next."""

import sys
from pathlib import Path

import numpy as np
from ase.data import chemical_symbols

from deltaml.cli.output import destination, say
from deltaml.errors import Refusal
from deltaml.fits.selection import MOST_PICKS
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.sampling import lots
from deltaml.pipeline.inputs import input_files
from deltaml.prediction.training import changed, enrolled
from deltaml.storage import hdf
from deltaml.storage.hdf import Record
from deltaml.study.loading import load_study
from deltaml.study.schema import Study
from deltaml.tables.results import as_csv


def choose(study_file: Path, count: int, strategy: str, output: Path | None) -> None:
    """Write the picks, best first: as a table, or as structures if `output` ends in .xyz."""
    if count > MOST_PICKS:
        raise Refusal(f"-n: at most {MOST_PICKS:,} molecules are selected at a time")
    study = _cut_down(load_study(study_file, {"explore": None}, to_run=False))
    path = output and destination(output, [study_file, *input_files(study)])
    with enrolled(study, study_file, "select") as pipeline:
        levels = pipeline.levels
        shuffled = np.argsort(lots(levels.inputs["ids"], study.validation.seed, "rank"))
        shuffled = shuffled[~np.isin(shuffled, list(levels.drops))]
        blank = levels.unlabelled[shuffled] | (not study.targets)
        say(f"{np.sum(~blank)} molecules are labelled, {blank.sum()} are not, and {len(levels.drops)} are dropped")
        if count > blank.sum():
            raise Refusal(f"-n: {count} molecules are asked for, but only {blank.sum()} lack a label")
        say("Choosing, which can take a minute in a large set")
        picks = [
            levels.molecules[place] for place in pipeline.selected(shuffled[blank], shuffled[~blank], count, strategy)
        ]
    if output and output.suffix.lower() == ".xyz":
        text = "".join(map(_frame, picks))
    else:
        text = as_csv([("id", "formula", "rank"), *((pick.id, pick.formula, rank) for rank, pick in enumerate(picks))])
    if path:
        hdf.replace(path, text.encode())
        say(f"Wrote {output}")
    else:
        sys.stdout.buffer.write(text.encode())


def _cut_down(study: Study) -> Study:
    """Only the last target's labels and the features are needed. A target that we would compute has no labels yet."""
    targets = [name for name in study.targets[-1:] if not study.declared[name].compute]
    levels = {name: level for name, level in study.levels.items() if name in targets}
    keys: Record = {"baselines": ["none"], "models": ["local"], "features": study.selecting[1], "sizes": []}
    keys["validation"] = {"seed": study.validation.seed, "order": "selected"}  # so that a failed feature run drops
    return changed(study, levels=levels, targets=targets, **keys)


def _frame(molecule: Molecule) -> str:
    name = " ".join(molecule.id.splitlines()).replace("\\", "\\\\").replace('"', '\\"')
    head = f'{len(molecule.numbers)}\nid="{name}" charge={molecule.charge} multiplicity={molecule.multiplicity}\n'
    atoms = zip(molecule.numbers.tolist(), molecule.positions.tolist(), strict=True)
    return head + "".join(f"{chemical_symbols[number]} {x} {y} {z}\n" for number, (x, y, z) in atoms)
