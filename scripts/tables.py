"""Write the study's tables."""

from typing import Any

from deltaml import hdf
from deltaml.jobs import running
from deltaml.tables import all_tables, as_csv


def main(snakemake: Any) -> None:
    with running(snakemake) as job:
        for name, table in all_tables(job.pipeline).items():
            hdf.replace(job.folder / f"{name}.csv", as_csv(table).encode())


if __name__ == "__main__":
    main(globals()["snakemake"])
