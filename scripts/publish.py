"""Give the study's tables, figures and report their fixed names."""

from pathlib import Path
from typing import Any

from deltaml.jobs.publish import publish
from deltaml.jobs.running import folders_of, running


def main(snakemake: Any) -> None:
    params = snakemake.params
    with running(snakemake) as job:
        top = Path(params.folder)
        inputs = snakemake.input
        destinations = dict.fromkeys(folders_of([*inputs.tables, *inputs.screening, *inputs.answers]), top / "tables")
        destinations |= dict.fromkeys(folders_of(inputs.figures), top / "figures")
        destinations |= dict.fromkeys(folders_of(inputs.report), top)
        job.written_elsewhere = publish(destinations)


if __name__ == "__main__":
    main(globals()["snakemake"])
