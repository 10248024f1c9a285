"""Compute some tiles of one model's kernel."""

from typing import Any

from deltaml.jobs.running import running
from deltaml.study.recipe import Description


def main(snakemake: Any) -> None:
    params = snakemake.params
    with running(snakemake) as job:
        described = job.pipeline.described(Description(params.model, tuple(params.features)))
        for row, column in params.tiles:
            described.tile(row, column)


if __name__ == "__main__":
    main(globals()["snakemake"])
