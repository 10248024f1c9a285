"""What `deltaml check` does: read and join a study's inputs, and compute nothing."""

import sys
from pathlib import Path

from deltaml.cli.output import say
from deltaml.jobs.planner import estimate, planned
from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.reading import Reader
from deltaml.study.loading import load_study


def check(study_file: Path, *, print_csv: bool) -> None:
    """Say what was read and what a run would take, or refuse the study as a run would."""
    study = load_study(study_file, to_run=False)
    dataset = Dataset(Reader(study, study.requirements).read(), study.requirements)
    say(dataset.summary())
    say(estimate(planned(study, dataset, inputs_key="")))
    if print_csv:
        from deltaml.tables.files import table_text
        from deltaml.tables.results import input_tables

        *_, rows = input_tables(dataset, study.unit).values()
        sys.stdout.buffer.write(table_text(rows).encode())
