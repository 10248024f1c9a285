"""Python's collector of cycles, tuned for our own processes. The library leaves it alone."""

import atexit
import gc


def collect_seldom() -> None:
    """Spare the passes over a large set's molecules as they are built, and over numba's objects at exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
