"""Write the study's report and provenance."""

import json
from typing import Any

from deltaml.jobs.running import running
from deltaml.report.page import render
from deltaml.storage import hdf


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        page = render(job.pipeline.levels, job.pipeline.splits["grouping"], job.needed.values())
        hdf.replace(job.folder / "report.html", page.encode())
        hdf.replace(job.folder / "provenance.json", json.dumps(job.arguments["provenance"], indent=2).encode())


if __name__ == "__main__":
    main(globals()["snakemake"])
