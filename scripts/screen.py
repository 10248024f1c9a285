"""Train the study's last recipe on some molecules, and rank all the others."""

from typing import Any

from deltaml.jobs.running import running
from deltaml.prediction.screening import screening_tables
from deltaml.tables.files import write_tables


def main(snakemake: Any) -> None:
    params = snakemake.params
    with running(snakemake) as job:
        write_tables(screening_tables(job.pipeline, job.study.recipes[-1], params.size), job.folder)


if __name__ == "__main__":
    main(globals()["snakemake"])
