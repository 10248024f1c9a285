"""Run a study, and print each stage's processor time and peak memory beside what its jobs asked for.

    python benchmarks/scale.py STUDY [FLAGS OF deltaml run]

Memory is the summed resident size of a job's script and its workers, sampled ten times a second. A job that runs on a
cluster node also has a Snakemake process beside it, which the request covers.
"""

import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from deltaml.jobs.plan import Plan
from deltaml.runtime.threads import granted


def peaks(arguments: list[str]) -> dict[str, float]:
    """Megabytes by rule."""
    found: dict[str, float] = defaultdict(float)
    with subprocess.Popen([Path(sys.executable).with_name("deltaml"), "run", *arguments]) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                for process in psutil.Process(run.pid).children(recursive=True):
                    if script := re.search(r"scripts/tmp\w+\.(\w+)\.py$", "".join(process.cmdline()[-1:])):
                        size = sum(each.memory_info().rss for each in (process, *process.children()))
                        found[script[1]] = max(found[script[1]], size / 1e6)
            time.sleep(0.1)
    return found


def main(arguments: list[str]) -> None:
    measured = peaks(arguments)
    plan = Plan.load(max(Path("results").glob("*/work/plans/*.json"), key=os.path.getmtime))
    print("| Stage | Jobs | Core-seconds | Estimated | Peak MB | Asked MB |\n|---|---|---|---|---|---|")
    for rule in dict.fromkeys(job.rule for job in plan.jobs.values()):
        jobs = plan.jobs_of(rule)
        logs = "".join(Path(plan.log(rule, name)).read_text() for name in jobs)
        seconds = sum(map(float, re.findall(r"([\d.]+) core-seconds", logs)))
        estimated = sum(job.demand.seconds for job in jobs.values())
        asked = max(job.megabytes(min(job.threads, granted())) for job in jobs.values())
        print(f"| {rule} | {len(jobs)} | {seconds:.1f} | {estimated:.0f} | {measured[rule]:.0f} | {asked} |")


if __name__ == "__main__":
    main(sys.argv[1:])
