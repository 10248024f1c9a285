"""Settle which molecules are used, and split them into folds."""

import logging
from typing import Any

from deltaml.jobs.running import running


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        log = logging.getLogger("deltaml")
        log.info("%s", job.pipeline.levels.summary())
        log.info("folds keep together each %s", job.pipeline.splits["grouping"])


if __name__ == "__main__":
    main(globals()["snakemake"])
