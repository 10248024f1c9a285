"""Describe a chunk of molecules for one model."""

from typing import Any

from deltaml.jobs.running import running
from deltaml.study.recipe import Description


def main(snakemake: Any) -> None:
    params = snakemake.params
    with running(snakemake) as job:
        description = Description(params.model, tuple(params.features))
        job.pipeline.described(description).chunk(params.start)


if __name__ == "__main__":
    main(globals()["snakemake"])
