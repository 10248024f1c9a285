"""Take one step of a fit that is too large for memory."""

from typing import Any

from deltaml.jobs.running import running


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        job.pipeline.solve_step(**job.arguments)


if __name__ == "__main__":
    main(globals()["snakemake"])
