"""One team of threads for all the work. BLAS and OpenMP would each bring their own, which spin and take its cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pyscf.lib import num_threads
from threadpoolctl import threadpool_limits

_SHARE = 2**14  # points
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@contextmanager
def together() -> Iterator[None]:
    """Within this block, `share_out` uses as many threads as OpenMP would."""
    with (
        ThreadPoolExecutor(num_threads(), initializer=num_threads, initargs=(1,)) as pool,
        threadpool_limits(1, "blas"),
    ):
        token = _pool.set(pool)
        try:
            yield
        finally:
            _pool.reset(token)


def share_out(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """The results of `work` on each item."""
    pool, items = _pool.get(), list(items)
    return list(pool.map(work, items) if pool and items[1:] else map(work, items))


def shares(points: int) -> list[slice]:
    """Parts of a field that are small enough for the processor's cache, whatever the number of threads."""
    return [slice(start, start + _SHARE) for start in range(0, points, _SHARE)]
