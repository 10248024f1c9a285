"""Give the study's tables, figures and report their fixed names."""

from typing import Any

from deltaml.jobs.publish import publish
from deltaml.jobs.running import running


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        homes = {"report": ".", "figures": "figures"}
        job.written = publish({path: job.plan.folder / homes.get(rule, "tables") for rule, path in job.needed.items()})


if __name__ == "__main__":
    main(globals()["snakemake"])
