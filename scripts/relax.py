"""Relax one chunk of molecules, and compute the single points that tell whether each stayed itself."""

from typing import Any

from deltaml.jobs.running import running
from deltaml.levels.calculators import Calculation
from deltaml.pipeline.dataset import changes, relaxed


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        molecules = job.pipeline.levels.molecules[slice(*job.arguments["span"])]
        calculate, step = job.pipeline.calculate, Calculation(**job.arguments["calculation"])
        changes(calculate, step, molecules, relaxed(calculate, step, molecules))


if __name__ == "__main__":
    main(globals()["snakemake"])
