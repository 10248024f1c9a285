"""Answer one question of the study's `explore` section."""

from typing import Any

from deltaml.explore.questions import answer
from deltaml.jobs.running import running
from deltaml.tables.results import write_tables


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        write_tables(answer(job.pipeline, job.arguments["question"], job.needed), job.folder)


if __name__ == "__main__":
    main(globals()["snakemake"])
