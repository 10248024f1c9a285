"""Write the study's tables."""

from typing import Any

from deltaml.jobs.running import running
from deltaml.pipeline.crossval import CrossValidation
from deltaml.tables.files import write_tables
from deltaml.tables.results import all_tables


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        write_tables(all_tables(CrossValidation(job.study, job.pipeline)), job.folder)


if __name__ == "__main__":
    main(globals()["snakemake"])
