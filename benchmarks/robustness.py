"""How `local` holds up on structures and labels that are unlike a clean training set.

    python benchmarks/robustness.py SHARED [MEASURE ...]

SHARED is the folder with `data/` and `cases/`. Unless a measure says otherwise, models learn B3LYP energies of QM9 at
its own geometries from PM7 + GFN2, intervals are at 90%, and energies in kcal/mol. docs/reliability.md has the results.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import studies
from intervals import Intervals, fresh_qm9
from studies import COMPUTED

from deltaml.fits.task import fit_shift
from deltaml.molecules import qm9
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.states import read_molecules
from deltaml.pipeline.joining import Joiner
from deltaml.pipeline.pipeline import Pipeline
from deltaml.pipeline.selecting import selected
from deltaml.prediction.calibration import conformal_quantile
from deltaml.prediction.trained import Trained
from deltaml.prediction.training import train
from deltaml.storage.cache import Cache
from deltaml.study.recipe import Recipe
from deltaml.units import ENERGY

SEED = 314
_SEEDS = 5
_LABELS = 300
_TESTED = 400
_SCALED_STRAIN = 0.2  # of a QM9 molecule at ±0.5%
_RECIPE = Recipe.model_validate(
    {"levels": COMPUTED | {"e": {"column": "e", "kind": "total"}}, "target": "e", "baselines": ["pm7", "gfn2"]},
    context={"folder": Path()},
)


def energies(molecules: Sequence[Molecule]) -> np.ndarray:
    return np.array([float(molecule.info["e"]) for molecule in molecules]) * ENERGY["hartree"]


def pipeline_on(molecules: list[Molecule], labels: np.ndarray) -> Pipeline:
    requirements = _RECIPE.training_requirements()
    inputs = Joiner(molecules).inputs(requirements, states={}, arrays={"e": labels})
    return Pipeline(inputs, requirements, Cache(Path("results/.cache")))


def trained_on(molecules: list[Molecule], labels: np.ndarray | None = None) -> Trained:
    return train(pipeline_on(molecules, energies(molecules) if labels is None else labels), _RECIPE)


def tested(trained: Trained, molecules: list[Molecule], right: np.ndarray) -> Intervals:
    """On those that the model takes."""
    dataset = pipeline_on(molecules, right).dataset
    taken = [place for place in dataset.kept.tolist() if not trained.objection(molecules[place])]
    runs = dataset.electronic(_RECIPE.description.features)
    electronic = {prefix: [results[place] for place in taken] for prefix, results in runs.items()}
    encoded = trained.encode([molecules[place] for place in taken], dataset.baselines(_RECIPE)[taken], electronic)
    assessed = trained.assess(encoded)
    half_widths = conformal_quantile(trained.calibration.scores, 0.9) * assessed.deviations
    return Intervals(assessed.values - right[taken], half_widths, assessed.in_domain)


def row(name: str, runs: Sequence[Intervals]) -> None:
    pooled = Intervals(*map(np.concatenate, zip(*runs, strict=True)))
    errors = f"{np.abs(pooled.errors).mean():.2f} | {pooled.half_widths.mean():.2f}"
    print(f"| {name} | {errors} | {pooled.covered.mean():.1%} | {pooled.in_domain.mean():.1%} |", flush=True)


def samples() -> tuple[list[list[Molecule]], list[Molecule]]:
    """Five training sets, and molecules to test on."""
    molecules = fresh_qm9(_SEEDS * _LABELS + _TESTED, SEED)
    molecules = [molecules[place] for place in np.random.default_rng(SEED).permutation(len(molecules))]
    return [molecules[seed * _LABELS :][:_LABELS] for seed in range(_SEEDS)], molecules[-_TESTED:]


def geometries(shared: Path) -> None:
    training_sets, test = samples()
    structures = {"like the training set": (test, energies(test))}
    for factor in (0.995, 1.005):
        scaled = [replace(molecule, positions=molecule.positions * factor) for molecule in test[:100]]
        structures[f"scaled by {factor}"] = (scaled, energies(scaled) + _SCALED_STRAIN)
    case = shared / "cases/predictions/other_geometry"
    answers = pd.read_csv(case / "answers.csv", index_col="id")["b3lyp"] * ENERGY["hartree"]
    strains = pd.read_csv(case / "strain.csv", index_col="id")["strain"]
    for method in ("tz", "gfn2", "pm7"):
        made = [molecule for molecule in read_molecules(case / "new.xyz") if molecule.id.endswith(f"@{method}")]
        right = [answers[molecule.id.partition("@")[0]] + strains.get(molecule.id, 0) for molecule in made]
        structures[f"optimised with {method}"] = (made, np.array(right))
    models = [trained_on(molecules) for molecules in training_sets]
    for name, (molecules, right) in structures.items():
        row(name, [tested(model, molecules, right) for model in models])
        row("  without slopes", [tested(replace(model, slopes=None), molecules, right) for model in models])


def wrong_labels(_: Path) -> None:
    """Three labels of 300 are off by the same amount, up or down."""
    training_sets, test = samples()
    for error in (0, 20, 1000):
        models = []
        for molecules in training_sets:
            models.append(trained_on(molecules, energies(molecules) + np.pad((error, -error, error), (0, _LABELS - 3))))
        named = [len(model.notes["outliers"]) for model in models]
        row(f"off by {error}, named {named}", [tested(model, test, energies(test)) for model in models])


def rare_element(_: Path) -> None:
    """Three training molecules hold fluorine."""
    ids, parse = qm9.load(None)
    shuffled = map(parse, np.random.default_rng(SEED).permutation(len(ids))[:12_000].tolist())
    fluorinated = [molecule for molecule in shuffled if 9 in molecule.numbers]
    test = fluorinated[3 * _SEEDS :][:100]
    runs = []
    for seed, molecules in enumerate(samples()[0]):
        others = [molecule for molecule in molecules if 9 not in molecule.numbers]
        runs.append(tested(trained_on(others + fluorinated[3 * seed :][:3]), test, energies(test)))
    row("with fluorine", runs)


def selected_labels(_: Path) -> None:
    """From a pool of 1,500, of which a different 1,000 are candidates for each seed."""
    training_sets, test = samples()
    pool = [molecule for molecules in training_sets for molecule in molecules]
    pipeline = pipeline_on(pool, energies(pool))
    for size in (50, 100, 300):
        runs = []
        for seed in range(_SEEDS):
            candidates = np.random.default_rng(seed).permutation(pipeline.dataset.used)[:1000]
            picks = selected(pipeline, _RECIPE.description, candidates, candidates[:0], size)
            runs.append(tested(trained_on([pool[place] for place in picks]), test, energies(test)))
        row(f"{size} selected", runs)


def trajectories(shared: Path) -> None:
    """Energies of rMD17, from 100 frames."""
    for name in ("ethanol", "malonaldehyde", "toluene"):
        training, test = (
            read_molecules(shared / f"data/rmd17/{name}-{part}.xyz.xz", ids="frame")[:100] for part in ("train", "test")
        )
        labels, right = (np.array([float(frame.info["energy"]) for frame in frames]) for frames in (training, test))
        model = trained_on(training, labels * ENERGY["eV"])
        row(f"{name}, slopes {bool(model.slopes)}", [tested(model, test, right * ENERGY["eV"])])


def few_labels(shared: Path) -> None:
    """The MAE over that of offsets alone, in 25 draws, and the outliers among 1,000 labels."""
    for name, study in studies(shared / "data").items():
        if name not in ("qm9", "qm9-gap", "g4mp2-dft", "pruned-hof"):
            continue
        (recipe,) = study.recipes
        pipeline = Pipeline.of(study)
        task = pipeline.task(recipe)
        fitter = pipeline.fitter(recipe)
        ratios = []
        for size in (5, 10, 20, 50):
            errors = []
            for seed in range(25):
                order = np.random.default_rng([SEED, seed]).permutation(len(task))
                few, test = task.take(order[:size]), task.training.take(order[-300:])
                means = fitter.fit(few).posterior.mean(test), fit_shift(few.training, few.elementwise).mean(test)
                errors.append(np.abs(np.array(means) - test.values))
            learned, offsets = np.nanmean(np.hstack(errors), axis=1)
            ratios.append(f"{learned / offsets:.2f}")
        outliers = fitter.fit(task.take(pipeline.splits.ranking[:1000])).outliers
        print(f"| {name} | {' | '.join(ratios)} | {len(outliers.indices)} |", flush=True)


MEASURES = (geometries, wrong_labels, rare_element, selected_labels, trajectories, few_labels)

if __name__ == "__main__":
    for measure in MEASURES:
        if measure.__name__ in sys.argv[2:] or not sys.argv[2:]:
            print(measure.__name__)
            measure(Path(sys.argv[1]).absolute())
