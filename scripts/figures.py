"""Draw the study's figures from its tables."""

from typing import Any

from deltaml.figures import draw_all
from deltaml.jobs.running import running
from deltaml.tables.results import read_table


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        curves, predictions = (
            read_table(job.needed["tables"] / f"{n}.csv") for n in ("learning_curves", "predictions")
        )
        draw_all(curves, predictions, job.study.unit, job.study.geometry, job.folder)


if __name__ == "__main__":
    main(globals()["snakemake"])
