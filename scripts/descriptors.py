"""Describe every molecule for one model."""

from typing import Any

from deltaml.jobs import running


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        job.pipeline.descriptors(job.arguments["model"], tuple(job.arguments["methods"]))


if __name__ == "__main__":
    main(globals()["snakemake"])
