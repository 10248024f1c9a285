"""Fit every recipe and size in one outer fold."""

from typing import Any

from deltaml.jobs.running import log, running
from deltaml.pipeline.crossval import CrossValidation


def main(snakemake: Any) -> None:
    params = snakemake.params
    with running(snakemake) as job:
        for result in CrossValidation(job.study, job.pipeline).results(params.fold):
            recipe = result.recipe
            name = f"{recipe.target} from {recipe.baseline_label}, {recipe.model}, N = {result.size}"
            log.info("%s: %s", name, result.details)


if __name__ == "__main__":
    main(globals()["snakemake"])
