"""What `deltaml select` does: name the molecules of a study that are most worth labelling next."""

import sys
from pathlib import Path

import numpy as np

from deltaml.cli.frames import as_xyz
from deltaml.cli.output import destination, say
from deltaml.errors import Refusal
from deltaml.fits.selection import MOST_PICKS
from deltaml.molecules.sampling import lots
from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.pipeline import Pipeline
from deltaml.pipeline.reading import Reader
from deltaml.pipeline.selecting import selected
from deltaml.sheets.output import as_csv
from deltaml.storage import hdf
from deltaml.storage.housekeeping import using
from deltaml.study.loading import load_study
from deltaml.study.schema import Study


def select(study_file: Path, count: int, strategy: str, output: Path | None) -> None:
    """Write the picks, best first: as a table, or as structures if `output` ends in .xyz."""
    if count > MOST_PICKS:
        raise Refusal(f"-n: at most {MOST_PICKS:,} molecules are selected at a time")
    study = load_study(study_file, to_run=False)
    requirements = study.selecting_requirements()
    path = destination(output, [study_file, *Reader(study, requirements).files()]) if output else None
    with using(study.cache, study_file, "select") as cache:
        pipeline = Pipeline.of(study, requirements, cache=cache)
        picked_rows = _picks(study, pipeline, count, strategy)
    dataset = pipeline.dataset
    picks = [dataset.row_molecules[row] for row in picked_rows]
    if output and output.suffix.lower() == ".xyz":
        text = "".join(_frames(dataset, picked_rows))
    else:
        rows = [(pick.id, pick.formula, rank) for rank, pick in enumerate(picks)]
        text = as_csv([("id", "formula", "rank"), *rows])
    if path:
        hdf.replace(path, text.encode())
        say(f"Wrote {output}")
    else:
        sys.stdout.buffer.write(text.encode())


def _frames(dataset: Dataset, rows: list[int]) -> list[str]:
    """The structures to compute for these rows, each once: a reaction's species, or a complex and its fragments."""
    sums = dataset.inputs.sums
    places = dict.fromkeys(place for row in rows for place in sums.members(row)) if sums else rows
    return [as_xyz(dataset.molecules[place]) for place in places]


def _picks(study: Study, pipeline: Pipeline, count: int, strategy: str) -> list[int]:
    dataset = pipeline.dataset
    shuffled = np.argsort(lots(dataset.row_ids, study.validation.seed, "rank"))
    shuffled = shuffled[np.isin(shuffled, np.setdiff1d(dataset.kept, dataset.inputs.test_rows))]
    has_label = ~dataset.unlabelled[shuffled] if dataset.requirements.targets else np.zeros(len(shuffled), bool)
    labelled = shuffled[has_label]
    candidates = shuffled[~has_label]
    noun = dataset.row_noun
    say(f"{len(labelled)} {noun} are labelled, {len(candidates)} are not, and {len(dataset.drops)} are dropped")
    if count > len(candidates):
        raise Refusal(f"-n: {count} {noun} are asked for, but only {len(candidates)} lack a label")
    say("Choosing, which can take a minute in a large set")
    picks = selected(pipeline, study.selecting, candidates, labelled, count, strategy).tolist()
    if len(picks) < count:
        say(f"Only {len(picks)} are picked: the other conformers are alone in their groups")
    return picks
