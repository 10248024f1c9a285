"""Compute some tiles of one model's label-free matrices."""

from typing import Any

from deltaml.jobs.running import running


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        for row, column in job.arguments["tiles"]:
            job.pipeline.tile(job.arguments["model"], tuple(job.arguments["methods"]), row, column)


if __name__ == "__main__":
    main(globals()["snakemake"])
