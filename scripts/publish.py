"""Give the study's tables, figures and report their fixed names."""

from typing import Any

from deltaml.jobs import running
from deltaml.publish import publish


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        top, staged = job.plan.folder, job.needed
        job.written = publish(
            {staged["report"]: top, staged["tables"]: top / "tables", staged["figures"]: top / "figures"}
        )


if __name__ == "__main__":
    main(globals()["snakemake"])
