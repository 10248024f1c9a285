"""Describe a chunk of molecules for one model."""

from typing import Any

from deltaml.jobs.running import running


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        job.pipeline.chunk(job.arguments["model"], tuple(job.arguments["methods"]), job.arguments["start"])


if __name__ == "__main__":
    main(globals()["snakemake"])
