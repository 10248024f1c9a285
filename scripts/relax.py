"""Relax one chunk of molecules, and compute the single points that tell whether each stayed itself."""

from typing import Any

from deltaml.jobs.running import running
from deltaml.levels.calculation import Calculation
from deltaml.levels.protocol import changes, relaxed


def main(snakemake: Any) -> None:
    params = snakemake.params
    with running(snakemake) as job:
        relaxation = Calculation.of(params.method, "relax", timeout=params.timeout)
        molecules = job.pipeline.dataset.molecules[params.start : params.stop]
        minima = relaxed(job.pipeline.calculate, relaxation, molecules)
        changes(job.pipeline.calculate, relaxation, molecules, minima)


if __name__ == "__main__":
    main(globals()["snakemake"])
