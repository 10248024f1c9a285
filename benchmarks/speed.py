"""Time deltaml and its peers in alternation, check that their answers agree, and print and plot the ratios.

    python benchmarks/speed.py [RACE ...]

Each entrant lives in a process of its own, which gives its peak memory. A race of several rounds starts with one that
is not counted, and reports the median. Work files and the plot go to results/bench/.
"""

import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from limits import report_limits
from races import RACES, Entry, Race, prepare
from threadpoolctl import threadpool_info

_entries: list[Entry] = []


def _enter(entrant: Callable[[], Entry]) -> None:
    _entries.append(entrant())


def _lap(last: bool) -> tuple[float, float, Any]:
    work, read = _entries[0]
    time.sleep(0.3)  # until the other entrant's threads have stopped spinning
    started = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - started
    own = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    peak = max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 1024
    return seconds, peak, np.array(read(result)) if last else None


def run(race: Race) -> tuple[float, bool]:
    """Print a row for each entrant. Give our lead over the fastest other, and whether all answers were right."""
    with ExitStack() as stack:
        pools = {who: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for who in race.entrants}
        for who, pool in pools.items():
            pool.submit(_enter, race.entrants[who]).result()
        laps: dict[str, list] = {who: [] for who in pools}
        for left in range(race.rounds + (race.rounds > 1))[::-1]:
            for who, pool in pools.items():
                laps[who].append(pool.submit(_lap, left == 0).result())
    seconds = {who: float(np.median([lap[0] for lap in done[-race.rounds :]])) for who, done in laps.items()}
    ours, right = laps["ours"][-1][2], True
    for who, (*_, (_, peak, answer)) in laps.items():
        gap = np.abs(answer / ours - 1).max()
        right &= bool(gap <= race.tolerance if race.tolerance else ours <= answer)
        verdict = f"within {gap:.0e}" if answer.size > 6 else "MAE " + " ".join(f"{x:.4f}" for x in answer.flat)
        lead = seconds[who] / seconds["ours"]
        print(f"| {race.title} | {who} | {seconds[who]:.3g} | {lead:.2f} | {peak:.0f} | {verdict} |", flush=True)
    return min(value for who, value in seconds.items() if who != "ours") / seconds["ours"], right


def plot(leads: dict[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.4), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh([title.replace("`", "") for title in leads], list(leads.values())), fmt=" %.1f×")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Time of the fastest peer over ours")
    axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    figure.savefig(path)


def main(names: list[str]) -> None:
    folder = Path("results/bench").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    # The peers' older OpenBLAS takes a new processor for a very old one, and runs at a third of its speed.
    os.environ.setdefault(
        "OPENBLAS_CORETYPE", next(filter(None, (i.get("architecture") for i in threadpool_info())), "")
    )
    prepare()
    print("| Work | Who | Seconds | Over ours | Peak MB | Answer |\n|---|---|---|---|---|---|")
    found = {race.title: run(race) for name, race in RACES.items() if name in names or not names}
    if "limits" in names or not names:
        report_limits()
    plot({title: lead for title, (lead, _) in found.items()}, folder / "speed.png")
    print(f"Plot: {folder / 'speed.png'}")
    if wrong := [title for title, (_, right) in found.items() if not right]:
        sys.exit(f"The answers disagree in: {'; '.join(wrong)}")


if __name__ == "__main__":
    main(sys.argv[1:])
