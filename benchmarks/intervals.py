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
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from deltaml.fits.splits import members
from deltaml.molecules import qm9
from deltaml.molecules.datasets import DATASETS
from deltaml.molecules.graphs import graph_labels
from deltaml.molecules.packing import flatten
from deltaml.molecules.sampling import sample
from deltaml.molecules.states import read_molecules
from deltaml.pipeline.inputs import inputs_key
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction.differences import differences
from deltaml.prediction.predictor import OK, Predictor
from deltaml.prediction.ranking import group_names, ranked
from deltaml.prediction.route import measure_route
from deltaml.prediction.runs import releases
from deltaml.prediction.smiles import build, perceive
from deltaml.prediction.trained import Trained, stretch, train
from deltaml.study.schema import Study

SEEDS = range(101, 106)


def pipeline_of(cache: Path, molecules: dict, target: str, seed: int = 101, **keys: object) -> Pipeline:
    levels = {"pm7": {"compute": "pm7"}, "gfn2": {"compute": "gfn2"}}
    usual = {"name": "intervals", "levels": levels, "baselines": [list(levels)], "models": ["local"], "cache": cache}
    study = Study.model_validate(
        usual | keys | {"molecules": molecules, "targets": [target], "validation": {"seed": seed}}
    )
    return Pipeline(study, inputs_key(study))


def trained_on(pipeline: Pipeline, size: int) -> Trained:
    trained = train(pipeline, pipeline.study.pairs[0], "local", size)
    trained.notes["calculators"] = releases(pipeline.study, pipeline.study.pairs[0])
    return trained


def unseen(trained: Trained, molecules: list) -> list:
    """Those whose bond graph no training molecule has."""
    seen = np.isin(graph_labels(flatten(molecules)), graph_labels(flatten(trained.molecules)))
    return [molecule for molecule, known in zip(molecules, seen, strict=True) if not known]


def fresh_qm9(count: int, seed: int) -> list:
    ids, parse = qm9.load(None)
    return [parse(index) for index in sample(ids, count, seed)]


def predicted(predictor: Predictor, molecules: list) -> list:
    return [case for batch in predictor.batches(molecules) for case in batch if case.status == OK]


def report(name: str, misses: np.ndarray, halves: np.ndarray, inside: np.ndarray) -> None:
    misses, inside = np.abs(misses), inside.astype(bool)
    covered = misses <= halves
    print(f"{name}: n {len(misses)}, MAE {misses.mean():.3f}, coverage {covered.mean():.1%}", end="")
    print(f", mean half-width {halves.mean():.3f}, flagged {1 - inside.mean():.1%}")
    for title, part in (("in domain", inside), ("flagged", ~inside)):
        if part.any():
            print(f"  {title}: MAE {misses[part].mean():.3f}, coverage {covered[part].mean():.1%}")
    for part in np.array_split(np.argsort(halves), 4):
        print(f"  half-width {halves[part].mean():.2f}, MAE {misses[part].mean():.2f}, {covered[part].mean():.1%}")


def columns(cases: list, scores: np.ndarray) -> np.ndarray:
    half = stretch(scores, 0.9)
    return np.array([(case.value - case.label, half * case.deviation, case.in_domain) for case in cases]).T


def report_differences(name: str, predictor: Predictor, sums: list) -> None:
    found = list(differences(predictor, sums))
    half = stretch(predictor.trained.scores, 0.9)
    report(name, *np.array([(d.value - d.reference, half * d.deviation, d.in_domain) for d in found]).T)
    apart = [half * np.linalg.norm([count * case.deviation for case, count in terms.items()]) for terms in sums]
    print(f"  uncorrected baseline's MAE {np.mean([abs(d.baseline - d.reference) for d in found]):.3f}")
    print(f"  mean half-width without covariances {np.mean(apart):.3f}")


def coverage(cache: Path, _: Path) -> None:
    """For each seed, a sample of 1,350: the first 500 or 1,000 train, and the last 350 test."""
    found: dict[int, list[np.ndarray]] = {500: [], 1000: []}
    for seed in SEEDS:
        pipeline = pipeline_of(cache, {"dataset": "qm9", "sample": 1350}, "b3lyp_h", seed)
        test = pipeline.task(pipeline.study.pairs[0], pipeline.splits["ranking"][1000:])
        places, electronic = test.train.places, pipeline.electronic(pipeline.study.described[0][1])
        electronic = {program: [results[place] for place in places] for program, results in electronic.items()}
        for size, results in found.items():
            trained = trained_on(pipeline, size)
            out = trained.assess([pipeline.geometries[place] for place in places], test.train.baselines, electronic)
            results.append(
                np.array([out.values - test.labels, stretch(trained.scores, 0.9) * out.deviations, out.in_domain])
            )
    for size, results in found.items():
        report(f"{size} labels", *np.hstack(results))
        print("  by seed:", *(f"{np.mean(np.abs(misses) <= halves):.1%}" for misses, halves, _ in results))


def smiles(cache: Path, _: Path) -> None:
    """The model's own measurement of the route, and a check of it on a fresh sample."""
    trained = trained_on(pipeline_of(cache, {"dataset": "qm9", "sample": 2000}, "b3lyp_h", 100, geometry="pm7"), 1000)
    route = measure_route(trained)
    print(f"validated MAE {np.abs(trained.misses).mean():.3f}", {key: route[key] for key in ("mae", "count", "tried")})
    molecules = unseen(trained, fresh_qm9(200, 106))
    built = [(build(each.id, perceive(each), "", trained.objection), each) for each in molecules]
    with Predictor(trained) as predictor:
        report("structures", *columns(predicted(predictor, molecules), trained.scores))
        cases = predicted(predictor, [replace(new, info=old.info) for new, old in built if hasattr(new, "info")])
    report("SMILES", *columns(cases, np.array(route["scores"])))
    print(f"  with the structures' intervals: {np.mean(np.less(*np.abs(columns(cases, trained.scores)[:2]))):.1%}")


def larger(cache: Path, source: Path) -> None:
    """QM9's B3LYP U0, predicted for molecules of 10 to 14 heavy atoms."""
    trained = trained_on(pipeline_of(cache, {"dataset": "qm9", "sample": 1350}, "b3lyp_u0"), 1000)
    rows = [json.loads(line) for line in source.read_text().splitlines()]
    with TemporaryDirectory() as folder:
        Path(folder, "larger.xyz").write_text("\n".join(row["xyz"] for row in rows))
        molecules = read_molecules(Path(folder, "larger.xyz"), ids="frame")
    with Predictor(trained) as predictor:
        cases = predicted(
            predictor, [replace(m, info={"u0": str(r["u0"])}) for m, r in zip(molecules, rows, strict=True)]
        )
    report("larger molecules", *columns(cases, trained.scores))
    familiar = np.array([case.deviation for case in cases]) <= np.quantile(trained.deviations, 0.99)
    print(f"  flagged by their deviation alone: {1 - familiar.mean():.1%}")


def isomers(cache: Path, source: Path) -> None:
    """1,000 of a sample of 1,350 isomers train. Each of the others isomerises to the next."""
    pipeline = pipeline_of(cache, {"dataset": "c7h10o2", "source": source, "sample": 1350}, "g4mp2_h")
    trained = trained_on(pipeline, 1000)
    with Predictor(trained) as predictor:
        cases = held_out(pipeline, predictor)
        report_differences("isomerisations", predictor, [{a: -1, b: 1} for a, b in pairwise(cases)])


def conformers(cache: Path, source: Path) -> None:
    """CCSD(T) from B3LYP. One outer fold's bond graphs are held out, and their conformers ranked."""
    levels = {name: {"column": name, "unit": "hartree", "kind": "total"} for name in ("b3lypvtz", "cc2vtz")}
    keys = {"levels": levels, "baselines": ["b3lypvtz"], "features": ["pm7", "gfn2"]}
    pipeline = pipeline_of(cache, {"path": source}, "cc2vtz", **keys)
    pool, test = members(pipeline.splits, 0)
    pipeline.splits["ranking"] = np.concatenate([pool, test])
    trained = trained_on(pipeline, len(pool))
    with Predictor(trained) as predictor:
        cases = held_out(pipeline, predictor)
        order = list(ranked(cases, group_names(cases, "graph")))
        print(f"{len(pool)} train; {len(cases)} held out")
        report("total energies", *columns(cases, trained.scores))
        report_differences("conformers", predictor, [each.terms for each in order if each.rank > 1])


def held_out(pipeline: Pipeline, predictor: Predictor) -> list:
    """The study's molecules of unseen bond graphs, predicted with their stored values."""
    section = pipeline.study.molecules
    if section.dataset:
        ids, parse = DATASETS[section.dataset].load(section.source, pipeline.study.cache)
        molecules = [parse(index) for index in sample(ids, section.sample, pipeline.study.validation.seed)]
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
