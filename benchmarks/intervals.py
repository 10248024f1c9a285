"""Errors, interval coverage and domain flags of trained models on molecules that they never saw.

    python benchmarks/intervals.py coverage
    python benchmarks/intervals.py smiles
    python benchmarks/intervals.py larger sugar_data.json
    python benchmarks/intervals.py isomers qm9-C7O2H10.tar.xz
    python benchmarks/intervals.py conformers amons-ni7.tar.xz

Every model is `local`, intervals are at 90%, and energies in kcal/mol. docs/predicting.md holds the results.
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from studies import study_of

from deltaml.molecules import qm9
from deltaml.molecules.datasets import DATASETS
from deltaml.molecules.graphs import graph_labels
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.molecules.sampling import sample
from deltaml.molecules.states import read_molecules
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction.calibration import conformal_quantile
from deltaml.prediction.case import OK, Case
from deltaml.prediction.differences import Difference, differences
from deltaml.prediction.predictor import Predictor
from deltaml.prediction.ranking import group_names, ranked
from deltaml.prediction.route import measure_route
from deltaml.prediction.smiles import Smiles, build, perceive
from deltaml.prediction.trained import Trained
from deltaml.prediction.training import train
from deltaml.study.schema import Study

SEEDS = range(101, 106)
_CONFIDENCE = 0.9


class Intervals(NamedTuple):
    """The signed errors of n predictions, the half-widths of their intervals, and their domain flags."""

    errors: np.ndarray
    half_widths: np.ndarray
    in_domain: np.ndarray

    @property
    def covered(self) -> np.ndarray:
        return np.abs(self.errors) <= self.half_widths


def trained_on(study: Study, size: int, pipeline: Pipeline | None = None) -> Trained:
    (recipe,) = study.recipes
    return train(pipeline or Pipeline.of(study), recipe, size=size)


def unseen(trained: Trained, molecules: list) -> list:
    """Those whose bond graph no training molecule has."""
    seen = np.isin(graph_labels(flatten(molecules)), graph_labels(flatten(trained.molecules)))
    return [molecule for molecule, known in zip(molecules, seen, strict=True) if not known]


def fresh_qm9(count: int, seed: int) -> list:
    ids, parse = qm9.load(None)
    return [parse(index) for index in sample(ids, count, seed)]


def predicted(predictor: Predictor, molecules: list) -> list:
    return [case for batch in predictor.batches(molecules) for case in batch if case.status == OK]


def report(name: str, intervals: Intervals) -> None:
    errors = np.abs(intervals.errors)
    half_widths = intervals.half_widths
    covered = intervals.covered
    print(f"{name}: n {len(errors)}, MAE {errors.mean():.3f}, coverage {covered.mean():.1%}", end="")
    print(f", mean half-width {half_widths.mean():.3f}, flagged {1 - intervals.in_domain.mean():.1%}")
    for title, part in (("in domain", intervals.in_domain), ("flagged", ~intervals.in_domain)):
        if part.any():
            print(f"  {title}: MAE {errors[part].mean():.3f}, coverage {covered[part].mean():.1%}")
    for part in np.array_split(np.argsort(half_widths), 4):
        print(f"  half-width {half_widths[part].mean():.2f}, MAE {errors[part].mean():.2f}, {covered[part].mean():.1%}")


def intervals_of(predictions: Sequence[Case | Difference], scores: np.ndarray) -> Intervals:
    """With the widths that these held-out `scores` call for."""
    values = np.array([each.value for each in predictions])
    references = np.array([each.label if isinstance(each, Case) else each.reference for each in predictions])
    deviations = np.array([each.deviation for each in predictions])
    in_domain = np.array([each.in_domain for each in predictions])
    return Intervals(values - references, conformal_quantile(scores, _CONFIDENCE) * deviations, in_domain)


def report_differences(name: str, predictor: Predictor, sums: list) -> None:
    found = list(differences(predictor, sums))
    report(name, intervals_of(found, predictor.trained.calibration.scores))
    quantile = conformal_quantile(predictor.trained.calibration.scores, _CONFIDENCE)
    uncorrelated = [np.linalg.norm([count * case.deviation for case, count in terms.items()]) for terms in sums]
    print(f"  uncorrected baseline's MAE {np.mean([abs(each.baseline - each.reference) for each in found]):.3f}")
    print(f"  mean half-width without covariances {quantile * np.mean(uncorrelated):.3f}")


def coverage(cache: Path, _: Path) -> None:
    """For each seed, a sample of 1,350: the first 500 or 1,000 train, and the last 350 test."""
    by_size: dict[int, list[Intervals]] = {500: [], 1000: []}
    for seed in SEEDS:
        study = study_of({"dataset": "qm9", "sample": 1350}, "b3lyp_h", seed=seed, cache=cache)
        (recipe,) = study.recipes
        pipeline = Pipeline.of(study)
        test = pipeline.task(recipe).training.take(pipeline.splits.ranking[1000:])
        structures, electronic = pipeline.described(recipe.description).structures_and_features(test.sites.places)
        for size, by_seed in by_size.items():
            trained = trained_on(study, size, pipeline)
            assessed = trained.assess(trained.encode(structures, test.sites.baselines, electronic))
            half_widths = conformal_quantile(trained.calibration.scores, _CONFIDENCE) * assessed.deviations
            by_seed.append(Intervals(assessed.values - test.values, half_widths, assessed.in_domain))
    for size, by_seed in by_size.items():
        pooled = Intervals(*map(np.concatenate, zip(*by_seed, strict=True)))
        report(f"{size} labels", pooled)
        print("  by seed:", *(f"{intervals.covered.mean():.1%}" for intervals in by_seed))


def smiles(cache: Path, _: Path) -> None:
    """The model's own measurement of the route, and a check of it on a fresh sample."""
    study = study_of({"dataset": "qm9", "sample": 2000}, "b3lyp_h", seed=100, geometry="pm7", cache=cache)
    trained = trained_on(study, 1000)
    route = measure_route(trained)
    summary = {key: route[key] for key in ("mae", "count", "tried")}
    print(f"validated MAE {np.abs(trained.calibration.residuals).mean():.3f}", summary)
    molecules = unseen(trained, fresh_qm9(200, 106))
    rebuilt = []
    for molecule in molecules:
        built = build(Smiles(molecule.id, perceive(molecule), ""), trained.objection)
        if isinstance(built, Molecule):
            rebuilt.append(replace(built, info=molecule.info))
    with Predictor(trained) as predictor:
        report("structures", intervals_of(predicted(predictor, molecules), trained.calibration.scores))
        cases = predicted(predictor, rebuilt)
    report("SMILES", intervals_of(cases, np.array(route["scores"])))
    print(f"  with the structures' intervals: {intervals_of(cases, trained.calibration.scores).covered.mean():.1%}")


def larger(cache: Path, source: Path) -> None:
    """QM9's B3LYP U0, predicted for molecules of 10 to 14 heavy atoms."""
    study = study_of({"dataset": "qm9", "sample": 1350}, "b3lyp_u0", seed=SEEDS[0], cache=cache)
    trained = trained_on(study, 1000)
    rows = [json.loads(line) for line in source.read_text().splitlines()]
    with TemporaryDirectory() as folder:
        Path(folder, "larger.xyz").write_text("\n".join(row["xyz"] for row in rows))
        molecules = read_molecules(Path(folder, "larger.xyz"), ids="frame")
    labelled = [replace(molecule, info={"u0": str(row["u0"])}) for molecule, row in zip(molecules, rows, strict=True)]
    with Predictor(trained) as predictor:
        cases = predicted(predictor, labelled)
    report("larger molecules", intervals_of(cases, trained.calibration.scores))
    familiar = np.array([case.deviation for case in cases]) <= trained.calibration.familiar_limit
    print(f"  flagged by their deviation alone: {1 - familiar.mean():.1%}")


def isomers(cache: Path, source: Path) -> None:
    """1,000 of a sample of 1,350 isomers train. Each of the others isomerises to the next."""
    study = study_of({"dataset": "c7h10o2", "source": source, "sample": 1350}, "g4mp2_h", seed=SEEDS[0], cache=cache)
    trained = trained_on(study, 1000)
    with Predictor(trained) as predictor:
        cases = held_out(study, predictor)
        report_differences("isomerisations", predictor, [{a: -1, b: 1} for a, b in pairwise(cases)])


def conformers(cache: Path, source: Path) -> None:
    """CCSD(T) from B3LYP. One outer fold's bond graphs are held out, and their conformers ranked."""
    levels = {name: {"column": name, "unit": "hartree", "kind": "total"} for name in ("b3lypvtz", "cc2vtz")}
    keys = {"levels": levels, "baselines": ["b3lypvtz"], "features": ["pm7", "gfn2"]}
    study = study_of({"path": source}, "cc2vtz", seed=SEEDS[0], cache=cache, **keys)
    pipeline = Pipeline.of(study)
    pool, test = pipeline.splits.members(0)
    pipeline.splits = replace(pipeline.splits, ranking=np.concatenate([pool, test]))
    trained = trained_on(study, len(pool), pipeline)
    with Predictor(trained) as predictor:
        cases = held_out(study, predictor)
        order = list(ranked(cases, group_names(cases, "graph")))
        print(f"{len(pool)} train; {len(cases)} held out")
        report("total energies", intervals_of(cases, trained.calibration.scores))
        report_differences("conformers", predictor, [each.terms for each in order if each.rank > 1])


def held_out(study: Study, predictor: Predictor) -> list:
    """The study's molecules of unseen bond graphs, predicted with their stored values."""
    section = study.molecules
    if section.dataset:
        ids, parse = DATASETS[section.dataset].load(section.source, study.cache / "downloads")
        molecules = [parse(index) for index in sample(ids, section.sample, study.validation.seed)]
    else:
        molecules = read_molecules(str(section.path))
    return predicted(predictor, unseen(predictor.trained, molecules))


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (coverage, smiles, larger, isomers, conformers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("source", type=Path, nargs="?")
    parser.add_argument("--cache", type=Path, default=Path("results/.cache"))
    options = parser.parse_args()
    measures[options.measure](options.cache, options.source)
