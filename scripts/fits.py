"""Fit every target, baseline, model and size in one outer fold."""

import logging
from typing import Any

from deltaml.jobs.running import running


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        for result in job.pipeline.fits(job.arguments["fold"]):
            name = f"{result.pair.target} from {result.pair.label}, {result.model}, N = {result.size}"
            logging.getLogger("deltaml").info("%s: %s", name, result.fit.details)


if __name__ == "__main__":
    main(globals()["snakemake"])
