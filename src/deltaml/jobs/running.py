"""What every rule's script does around its stage: the log, the receipt, and refusals without a traceback."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
from time import perf_counter
from typing import Any

from deltaml.errors import Refusal
from deltaml.jobs.plan import Plan, plans_in
from deltaml.pipeline.pipeline import Pipeline
from deltaml.runtime.garbage import collect_seldom
from deltaml.storage.cache import Cache
from deltaml.storage.receipts import write_receipt

log = logging.getLogger(__name__)

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def folder_of(receipt: str | Path) -> Path:
    """Where the job with this receipt keeps the files that it writes itself."""
    return Path(receipt).with_suffix("")


def folders_of(receipts: Iterable[str]) -> list[Path]:
    """`folder_of` for a rule's input."""
    return [folder_of(receipt) for receipt in receipts]


def logged_cause(log: Path) -> str:
    """Why a job failed, if it lived to write that in its log."""
    try:
        causes = re.findall(r"(?m)^\S+ \S+ failed: (.*)", log.read_text("utf-8", "replace"))
    except OSError:
        return ""
    return causes[-1] if causes else ""


class Running:
    """A job of the current run. Its receipt will name what it took from the `cache`, and what is in its `folder`.

    The study is the stored plan's, and no parameter: a job is run again only if its own name changes.
    """

    def __init__(self, receipt: Path) -> None:
        study_folder = receipt.parents[2]
        self.plan = Plan.load(plans_in(study_folder)[0])
        self.study = self.plan.study
        self.cache = Cache(self.study.cache)
        self.folder = folder_of(receipt)
        self.written_elsewhere: list[Path] = []

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline.of(self.study, cache=self.cache, inputs_key=self.plan.inputs_key)


@contextmanager
def running(snakemake: Any) -> Iterator[Running]:
    """Run the block as the job that the script's `snakemake` object describes."""
    collect_seldom()
    _log_to(snakemake.log[0])
    started = perf_counter()
    receipt = Path(snakemake.output[0])
    try:
        job = Running(receipt)
        yield job
        write_receipt(receipt, job.cache.used, [*job.written_elsewhere, *sorted(job.folder.glob("*"))])
    except (Refusal, OSError, MemoryError) as error:
        cause = str(error) or "out of memory"
        log.error("failed: %s", cause)
        sys.exit(f"deltaml: {cause}")
    except Exception as error:
        log.exception("failed: internal error, %r", error)
        sys.exit(f"deltaml: internal error, {error!r}")
    workers = snakemake.threads if receipt.parent.name in ("relax", "levels") else 0
    _log_usage(perf_counter() - started, workers)


def _log_to(path: str) -> None:
    logging.raiseExceptions = False  # on a full disk, each lost line would print a traceback
    handler = logging.FileHandler(path, "w", "utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.getLogger("deltaml")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


def _log_usage(seconds: float, workers: int) -> None:
    own = getrusage(RUSAGE_SELF)
    children = getrusage(RUSAGE_CHILDREN)
    core_seconds = own.ru_utime + own.ru_stime + children.ru_utime + children.ru_stime
    peak_bytes = (own.ru_maxrss + workers * children.ru_maxrss) * _RSS_UNIT
    log.info("finished in %.1f s, with %.1f core-seconds and %.0f MB", seconds, core_seconds, peak_bytes / 1e6)
