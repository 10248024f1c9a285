"""Write the study's report and provenance."""

import json
from typing import Any

from deltaml.jobs.running import folders_of, running
from deltaml.report.page import render
from deltaml.storage import hdf


def main(snakemake: Any) -> None:
    params = snakemake.params
    with running(snakemake) as job:
        page = render(job.study, job.pipeline.dataset, job.pipeline.splits.grouping, folders_of(snakemake.input))
        hdf.replace(job.folder / "report.html", page.encode())
        hdf.replace(job.folder / "provenance.json", json.dumps(params.provenance, indent=2).encode())


if __name__ == "__main__":
    main(globals()["snakemake"])
