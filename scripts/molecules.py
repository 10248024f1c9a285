"""Store the study's molecules and given levels, and log what was read."""

import logging
from typing import Any

from deltaml.jobs.running import running
from deltaml.pipeline.dataset import Levels


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        logging.getLogger("deltaml").info("%s", Levels(job.study, job.pipeline.levels.inputs).summary())


if __name__ == "__main__":
    main(globals()["snakemake"])
