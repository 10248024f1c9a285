"""Learning curves of each way of selecting labels, beside random choice, over five seeds.

    python benchmarks/selection.py PLOT.png [ISOMER ARCHIVE]

Each seed holds out 1,000 molecules, and training sets are drawn from the rest. The model is `local` from PM7 + GFN2.
"""

import sys
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from deltaml.fits.budget import budget
from deltaml.fits.exact import predict
from deltaml.fits.learning import learn
from deltaml.fits.selection import STRATEGIES
from deltaml.models import MODELS
from deltaml.pipeline.inputs import inputs_key
from deltaml.pipeline.pipeline import Pipeline
from deltaml.study.schema import Study
from deltaml.tables.routes import labels_needed

SIZES = (125, 250, 375, 500)
SEEDS = range(300, 305)


def curves(molecules: dict[str, Any], target: str) -> dict[str, np.ndarray]:
    """For each strategy, the MAE by seed and size."""
    keys = {"name": "selection", "molecules": molecules, "targets": [target], "baselines": [["pm7", "gfn2"]]}
    keys |= {"levels": {name: {"compute": name} for name in ("pm7", "gfn2")}, "validation": {"seed": SEEDS[0]}}
    study = Study.model_validate(keys)
    pipeline, model = Pipeline(study, inputs_key(study)), MODELS["local"]
    used, groups, blocks = pipeline.levels.used, pipeline.splits["groups"], pipeline.blocks(*study.selecting)
    found: dict[str, list] = {}
    for seed in SEEDS:
        order = np.random.default_rng(seed).permutation(len(used))
        held = np.isin(groups, groups[order[:1000]])
        pool, test = order[~held[order]], pipeline.task(study.pairs[0], order[:1000])
        for name in ("random", *STRATEGIES):
            picks = used[pool] if name == "random" else pipeline.selected(used[pool], used[:0], SIZES[-1], name)
            for size in SIZES:
                task = pipeline.task(study.pairs[0], np.searchsorted(used, picks[:size]))
                prior, weights, *_ = learn(model, blocks, task, budget(model, size, study.memory), study.cache)
                errors = predict(prior, blocks, task.train, weights, test.train) - test.labels
                found.setdefault(name, []).append(np.abs(errors).mean())
    return {name: np.reshape(errors, (len(SEEDS), len(SIZES))) for name, errors in found.items()}


def main(plot: str, archive: str | None = None) -> None:
    sets = {
        "QM9": ({"dataset": "qm9", "sample": 11_000}, "b3lyp_h"),
        "C7H10O2": ({"dataset": "c7h10o2", "source": archive}, "g4mp2_h"),
    }
    figure = Figure(figsize=(7.5, 3.3), dpi=130, layout="constrained")
    print("| Set | Strategy |", *(f"{size} |" for size in SIZES), "Labels for the error of 500 random |")
    for axes, (title, study) in zip(figure.subplots(1, 2), sets.items(), strict=True):
        found = curves(*study)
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
