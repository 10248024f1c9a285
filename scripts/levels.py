"""Compute one level for one chunk of molecules."""

from typing import Any

from deltaml.jobs.running import running
from deltaml.levels.calculators import Calculation
from deltaml.pipeline.dataset import outcomes_at, relaxed


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        calculate, calculation = job.pipeline.calculate, Calculation(**job.arguments["calculation"])
        molecules = job.pipeline.levels.molecules[slice(*job.arguments["span"])]
        outcomes_at(calculate, calculation, relaxed(calculate, calculation.relaxation, molecules))


if __name__ == "__main__":
    main(globals()["snakemake"])
