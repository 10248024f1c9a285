"""Threads for compiled loops, as many as the job was granted."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from threading import current_thread

from threadpoolctl import ThreadpoolController


def granted() -> int:
    """The cores to use. Snakemake sets OMP_NUM_THREADS to a job's share, and BLAS follows it too."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdigit() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spread[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map `work`, which should release the GIL, over `items` on the granted cores. Nested calls add no threads."""
    items = list(items)
    workers = min(granted(), len(items))
    if workers < 2 or current_thread().name.startswith(__name__):
        return [work(item) for item in items]
    with serial_blas(), ThreadPoolExecutor(workers, __name__) as pool:
        return list(pool.map(work, items))


def serial_blas() -> AbstractContextManager:
    """Keep BLAS to one thread. Its others would spin after each call, and take the cores from ours."""
    return _controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


@cache
def _controller(with_scipy: bool) -> ThreadpoolController:
    return ThreadpoolController()  # it sees the libraries that are loaded, and SciPy brings its own
