"""Compute one level for one chunk of molecules."""

from typing import Any

from deltaml.jobs.running import running
from deltaml.levels.calculation import Calculation
from deltaml.levels.protocol import free_atoms, outcomes_at, relaxed


def main(snakemake: Any) -> None:
    params = snakemake.params
    with running(snakemake) as job:
        calculation = Calculation.of(params.method, params.task, params.geometry, params.timeout, params.options)
        molecules = job.pipeline.dataset.molecules[params.start : params.stop]
        structures = relaxed(job.pipeline.calculate, calculation.relaxation, molecules)
        outcomes_at(job.pipeline.calculate, calculation, [*structures, *free_atoms(params.free_atoms)])


if __name__ == "__main__":
    main(globals()["snakemake"])
