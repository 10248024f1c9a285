"""Store the study's molecules and given levels, and log what was read."""

from typing import Any

from deltaml.jobs.running import log, running
from deltaml.pipeline.dataset import Dataset


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        as_read = Dataset(job.pipeline.dataset.inputs, job.study.requirements)
        log.info("%s", as_read.summary())


if __name__ == "__main__":
    main(globals()["snakemake"])
