"""Answer one question of the study's `explore` section."""

from typing import Any

from deltaml.explore.explorer import Explorer
from deltaml.explore.questions import answer
from deltaml.jobs.running import folders_of, running
from deltaml.tables.files import write_tables


def main(snakemake: Any) -> None:
    params = snakemake.params
    with running(snakemake) as job:
        tables = folders_of(snakemake.input.get("tables", []))
        write_tables(answer(Explorer(job.study, job.pipeline), params.question, *tables), job.folder)


if __name__ == "__main__":
    main(globals()["snakemake"])
