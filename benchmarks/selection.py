"""Learning curves of each way of selecting labels, beside random choice, over five seeds.

    python benchmarks/selection.py PLOT.png [ISOMER ARCHIVE]

Each seed holds out 1,000 molecules, and training sets are drawn from the rest. The model is `local` from PM7 + GFN2.
"""

import sys
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from studies import study_of

from deltaml.fits.selection import STRATEGIES
from deltaml.pipeline.pipeline import Pipeline
from deltaml.pipeline.selecting import selected
from deltaml.tables.routes import labels_needed

SIZES = (125, 250, 375, 500)
SEEDS = range(300, 305)
_HELD_OUT = 1000


def curves(molecules: dict[str, Any], target: str) -> dict[str, np.ndarray]:
    """For each strategy, the MAE by seed and size."""
    study = study_of(molecules, target, seed=SEEDS[0])
    (recipe,) = study.recipes
    pipeline = Pipeline.of(study)
    used = pipeline.dataset.used
    groups = pipeline.splits.groups
    task = pipeline.task(recipe)
    fitter = pipeline.fitter(recipe)
    found: dict[str, list] = {}
    for seed in SEEDS:
        order = np.random.default_rng(seed).permutation(len(used))
        tested = order[:_HELD_OUT]
        test = task.training.take(tested)
        in_tested_group = np.isin(groups, groups[tested])
        candidates = used[order[~in_tested_group[order]]]
        for name in ("random", *STRATEGIES):
            if name == "random":
                picks = candidates
            else:
                picks = selected(pipeline, study.selecting, candidates, used[:0], SIZES[-1], name)
            for size in SIZES:
                posterior = fitter.fit(task.take(np.searchsorted(used, picks[:size]))).posterior
                errors = posterior.mean(test.as_queries()) - test.values
                found.setdefault(name, []).append(np.abs(errors).mean())
    return {name: np.reshape(errors, (len(SEEDS), len(SIZES))) for name, errors in found.items()}


def main(plot: str, archive: str | None = None) -> None:
    sets: dict[str, tuple[dict[str, Any], str]] = {
        "QM9": ({"dataset": "qm9", "sample": 11_000}, "b3lyp_h"),
        "C7H10O2": ({"dataset": "c7h10o2", "source": archive}, "g4mp2_h"),
    }
    figure = Figure(figsize=(7.5, 3.3), dpi=130, layout="constrained")
    print("| Set | Strategy |", *(f"{size} |" for size in SIZES), "Labels for the error of 500 random |")
    for axes, (title, (molecules, target)) in zip(figure.subplots(1, 2), sets.items(), strict=True):
        found = curves(molecules, target)
        goal = found["random"][:, -1].mean()
        for name, errors in found.items():
            means, spreads = errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(len(SEEDS))
            axes.errorbar(SIZES, means, spreads, marker="o", markersize=3, capsize=2, label=name)
            cells = (f"{mean:.3f} ± {spread:.3f} |" for mean, spread in zip(means, spreads, strict=True))
            print(f"| {title} | {name} |", *cells, *labels_needed(SIZES, means, goal), "|", flush=True)
        axes.axhline(goal, color="black", linewidth=0.6)
        axes.set(title=title, xlabel="Labels", ylabel="MAE (kcal/mol)", xticks=SIZES)
        axes.legend(frameon=False)
    figure.savefig(plot)


if __name__ == "__main__":
    main(*sys.argv[1:])
