"""Write the study's report."""

from typing import Any

from deltaml import hdf
from deltaml.jobs import running
from deltaml.report import render


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        page = render(job.pipeline.levels, job.pipeline.splits["grouping"], job.needed.values())
        hdf.replace(job.folder / "report.html", page.encode())


if __name__ == "__main__":
    main(globals()["snakemake"])
