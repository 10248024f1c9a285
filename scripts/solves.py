"""Take one step of a fit that is too large for memory."""

from typing import Any

from deltaml.jobs.running import running
from deltaml.pipeline.crossval import CrossValidation


def main(snakemake: Any) -> None:
    params = snakemake.params
    with running(snakemake) as job:
        crossval = CrossValidation(job.study, job.pipeline)
        recipe = job.study.recipes[params.recipe]
        if params.pieces is None:
            crossval.finish_large_fit(params.fold, recipe, params.size)
        else:
            crossval.prepare_large_fit(params.fold, recipe, params.size, params.pieces)


if __name__ == "__main__":
    main(globals()["snakemake"])
