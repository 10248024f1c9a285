"""Relax one chunk of molecules."""

from typing import Any

from deltaml.jobs import running
from deltaml.levels.calculators import Calculation


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        molecules = job.pipeline.levels.molecules[slice(*job.arguments["span"])]
        job.pipeline.calculate(Calculation(**job.arguments["calculation"]), molecules)


if __name__ == "__main__":
    main(globals()["snakemake"])
