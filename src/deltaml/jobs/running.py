"""What every rule's script does around its stage: the log, the receipt, and refusals without a traceback."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
from time import perf_counter
from typing import Any

from deltaml.errors import Refusal
from deltaml.jobs.plan import PLAN_VARIABLE, plan_at
from deltaml.pipeline.pipeline import Pipeline
from deltaml.runtime.garbage import collect_seldom
from deltaml.storage.receipts import write_receipt

log = logging.getLogger(__name__)

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def plans_in(folder: Path) -> list[str]:
    """The stored plans of this run that are for a study's `folder`: the Snakefile's own, or those of its modules."""
    paths = (path for name, path in sorted(os.environ.items()) if name.startswith(PLAN_VARIABLE))
    return [path for path in paths if Path(path).is_relative_to(folder)]


def logged_cause(log: Path) -> str:
    """Why a job failed, if it lived to write that in its log."""
    try:
        return "".join(re.findall(r"(?m)^\S+ \S+ failed: (.*)", log.read_text("utf-8", "replace"))[-1:])
    except OSError:
        return ""


class Running:
    """A job of the current run, by the path of its `receipt`. Files that it writes itself go into `folder`."""

    def __init__(self, receipt: Path) -> None:
        self.plan = plan_at(plans_in(receipt.parents[2])[0])
        self.study = self.plan.study
        job = self.plan.jobs[receipt.parent.name][receipt.stem]
        self.arguments = job.arguments
        self.folder = receipt.with_suffix("")
        self.needed = {Path(need).parent.name: Path(need).with_suffix("") for need in job.needs}
        self.written: list[Path] = []

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(self.study, self.plan.inputs_key)


@contextmanager
def running(snakemake: Any) -> Iterator[Running]:
    """Run the block as the job that the script's `snakemake` object describes."""
    collect_seldom()
    logging.raiseExceptions = False  # on a full disk, each lost line would print a traceback
    handler = logging.FileHandler(snakemake.log[0], "w", "utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.getLogger("deltaml")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    started, receipt = perf_counter(), Path(snakemake.output[0])
    try:
        job = Running(receipt)
        yield job
        cached = job.pipeline.cache.used if "pipeline" in vars(job) else ()
        write_receipt(receipt, cached, [*job.written, *sorted(job.folder.glob("*"))])
    except (Refusal, OSError, MemoryError) as error:
        cause = str(error) or "out of memory"
        log.error("failed: %s", cause)
        sys.exit(f"deltaml: {cause}")
    except Exception as error:
        log.exception("failed: internal error, %r", error)
        sys.exit(f"deltaml: internal error, {error!r}")
    own, workers = (getrusage(who) for who in (RUSAGE_SELF, RUSAGE_CHILDREN))
    busy = sum(used.ru_utime + used.ru_stime for used in (own, workers))
    peak = (own.ru_maxrss + workers.ru_maxrss * snakemake.threads * ("calculation" in job.arguments)) * _RSS_UNIT
    log.info("finished in %.1f s, with %.1f core-seconds and %.0f MB", perf_counter() - started, busy, peak / 1e6)
