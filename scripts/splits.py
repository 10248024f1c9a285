"""Settle which molecules are used, and split them into folds."""

from typing import Any

from deltaml.jobs.running import log, running
from deltaml.pipeline.crossval import CrossValidation


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        log.info("%s", job.pipeline.dataset.summary())
        log.info("folds keep together each %s", CrossValidation(job.study, job.pipeline).splits.grouping)


if __name__ == "__main__":
    main(globals()["snakemake"])
