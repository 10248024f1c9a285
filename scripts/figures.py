"""Draw the study's figures from its tables."""

from typing import Any

from deltaml.figures import draw_all
from deltaml.jobs.running import folders_of, running
from deltaml.tables.files import read_table


def main(snakemake: Any) -> None:
    params = snakemake.params
    with running(snakemake) as job:
        (tables,) = folders_of(snakemake.input.tables)
        curves = read_table(tables / "learning_curves.csv")
        predictions = read_table(tables / "predictions.csv")
        draw_all(curves, predictions, params.unit, params.geometry, job.folder)


if __name__ == "__main__":
    main(globals()["snakemake"])
