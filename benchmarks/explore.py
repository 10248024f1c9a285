"""The figures of docs/explore.md.

    OMP_NUM_THREADS=1 python benchmarks/explore.py DATA [--cache FOLDER] [PART ...]

DATA is the folder of the public sets that docs/results.md credits. The parts are the functions in `PARTS`.
"""

import argparse
import re
import resource
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from scipy.linalg import subspace_angles, svd
from scipy.sparse.linalg import svds
from scipy.stats import spearmanr
from sklearn import datasets, manifold, metrics
from studies import COMPUTED, ISOMER_ARCHIVE, study_of

from deltaml.descriptors.nearest import NearestNeighbours, lanczos_basis
from deltaml.explore.classes import CLASSIFIERS, PROJECTIONS, cross_validate
from deltaml.explore.clusters import find_clusters
from deltaml.explore.explorer import Explorer
from deltaml.explore.graphs import neighbour_graph
from deltaml.explore.maps import draw_map
from deltaml.explore.questions import answer
from deltaml.explore.search import search_tables
from deltaml.explore.suspects import judge_labels
from deltaml.explore.vectors import reduced
from deltaml.molecules.graphs import graph_labels
from deltaml.pipeline.crossval import CrossValidation
from deltaml.pipeline.pipeline import Pipeline
from deltaml.study.explore import CLUSTERINGS, MAPS
from deltaml.study.schema import Study
from deltaml.tables.files import rows_of, table_text

_SEED = 101


def unlabelled_study(options: argparse.Namespace, molecules: dict[str, Any], **keys: Any) -> Study:
    """With no target, baseline or calculator."""
    usual = {"name": "explore", "molecules": molecules, "models": ["local"], "explore": {}, "cache": options.cache}
    return Study.model_validate(usual | keys | {"validation": {"seed": _SEED}})


def isomer_study(options: argparse.Namespace, sample: int | None, **keys: Any) -> Study:
    molecules = {"dataset": "c7h10o2", "source": options.data / ISOMER_ARCHIVE, "sample": sample}
    keys.setdefault("explore", {})
    return study_of(molecules, "g4mp2_h", seed=_SEED, cache=options.cache, **keys)


def explorer_of(study: Study) -> Explorer:
    return Explorer(study, Pipeline.of(study))


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    """The result, and the least processor time."""
    times = []
    for _ in range(repeats):
        start, result = process_time(), work()
        times.append(process_time() - start)
    return result, min(times)


def roll(options: argparse.Namespace) -> None:
    points, along = datasets.make_swiss_roll(2000, random_state=0)
    points, graph = reduced(points), neighbour_graph(points, 12).toarray()
    peers = {
        "eigenmaps": manifold.spectral_embedding((graph + graph.T) / 2, n_components=2, random_state=0),
        "lle": manifold.LocallyLinearEmbedding(n_neighbors=12, random_state=0).fit_transform(points),
    }
    for method in MAPS:
        found = draw_map(points, method, 12)["coordinates"]
        order = max(abs(spearmanr(axis, along)[0]) for axis in found.T)
        angle = f", {subspace_angles(found, peers[method]).max():.1e} rad from scikit-learn" if method in peers else ""
        print(f"{method}: rank correlation with the position along the roll {order:.3f}{angle}")


def digits(options: argparse.Namespace) -> None:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.model_selection import PredefinedSplit, cross_val_score
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline

    images, labels = datasets.load_digits(return_X_y=True)
    points, folds = reduced(images), np.random.default_rng(0).permutation(len(labels)) % 5
    found, plain = cross_validate(points, labels, folds, 12), cross_validate(points, labels, folds, 12, repulsion=0)
    for name in (*PROJECTIONS, *CLASSIFIERS):
        print(f"{name}: {np.mean(found[name] == labels):.1%}, without repulsion {np.mean(plain[name] == labels):.1%}")
    peer = make_pipeline(LinearDiscriminantAnalysis(), KNeighborsClassifier(weights="distance"))
    print(f"scikit-learn's LDA: {cross_val_score(peer, points, labels, cv=PredefinedSplit(folds)).mean():.1%}")
    for method in CLUSTERINGS:
        clusters = find_clusters(points, method, 10, 12, 0)["labels"]
        print(f"{method}: {clusters.max() + 1} clusters, ARI {metrics.adjusted_rand_score(labels, clusters):.2f}")


def folds(options: argparse.Namespace) -> None:
    for group in ("graph", "cluster"):
        crossval = CrossValidation(isomer_study(options, 1350, sizes=[500], validation={"group": group}))
        outer = range(crossval.splits.fold_count)
        fits = [result for fold in outer for result in crossval.results(fold) if result.size]
        errors = np.concatenate([result.predicted - result.test.values for result in fits])
        test_sizes = [len(crossval.members(fold).test) for fold in outer]
        print(f"{group}: MAE {np.abs(errors).mean():.3f}, test sets of {test_sizes}")


def _full_svd_basis(x: np.ndarray, count: int) -> np.ndarray:
    _, _, axes = svd(x, full_matrices=False)
    return axes[:count]


def _truncated_svd_basis(x: np.ndarray, count: int) -> np.ndarray:
    _, _, axes = svds(x, count, random_state=0)
    return axes


_BASES = {"Lanczos": lanczos_basis, "full SVD": _full_svd_basis, "truncated SVD": _truncated_svd_basis}


def recognition(options: argparse.Namespace) -> None:
    explorer = explorer_of(unlabelled_study(options, {"path": options.data / "qmc-amons/amons-ni7.tar.xz"}))
    vectors = explorer.described.all_descriptors().pooled(explorer.dataset.elements)
    sets = {
        "conformers": (vectors, graph_labels(explorer.dataset.inputs.flat)),
        "digits": datasets.load_digits(return_X_y=True),
    }
    for name, (x, labels) in sets.items():
        test = np.random.default_rng(0).permutation(len(x)) % 3 == 0
        asked = test & np.isin(labels, labels[~test])
        known = x[~test] - x[~test].mean(axis=0)
        print(f"{name}: {known.shape} known, {asked.sum()} asked")
        for count in (20, 50):
            for way, basis_of in _BASES.items():
                basis, seconds = timed(partial(basis_of, known, count), 5)
                nearest = metrics.pairwise_distances_argmin(x[asked] @ basis.T, x[~test] @ basis.T)
                print(
                    f"  {count} {way}: {np.mean(labels[~test][nearest] == labels[asked]):.1%}, {1e3 * seconds:.1f} ms"
                )


def nearest(options: argparse.Namespace) -> None:
    explorer = explorer_of(unlabelled_study(options, {"dataset": "qm9", "sample": 2000}))
    elements = explorer.dataset.elements
    known = explorer.described.all_descriptors()
    batch = known.take(np.arange(500))

    def work() -> None:
        neighbours = NearestNeighbours(known.pooled(elements))
        for _ in range(20):
            neighbours.nearest(batch.pooled(elements), 3)

    print(f"10,000 molecules among 2,000, in batches of 500: {timed(work)[1]:.2f} s")


def suspects(options: argparse.Namespace) -> None:
    explorer = explorer_of(isomer_study(options, 1350))
    for seed in range(5):
        rng = np.random.default_rng(seed)
        task = explorer.task.take(rng.permutation(len(explorer.kept))[:1000])
        task.training.values[:10] += rng.choice([-3, 3], 10)
        scores = judge_labels(explorer.fitter, task)["scores"]
        top = np.argsort(-scores)[:15]
        print(f"seed {seed}: {np.sum(top < 10)} of 10 among the top 15")


def levels(options: argparse.Namespace) -> None:
    table = options.data / "pruned-hof/SI_review_23_12_2020.txt"
    names = re.split(r"\s+", table.read_text().split("\n", 1)[0].strip())[3:]
    columns = {name: {"table": table, "id_column": "Sl", "column": name, "kind": "formation"} for name in names}
    molecules = {"path": options.data / "pruned-hof/1694prunedHOF_geom_01.xyz.xz", "ids": "frame"}
    study = unlabelled_study(options, molecules, levels=columns, explore={"levels": "all"})
    tables = answer(explorer_of(study), "levels")
    print(table_text(tables["level_components"]), table_text(tables["level_redundancy"]), len(tables["level_filled"]))


def search(options: argparse.Namespace) -> None:
    for baseline in (["pm7", "gfn2"], ["pm7"], ["gfn2"], []):
        computed = {name: COMPUTED[name] for name in baseline}
        section = {"search": {"evaluations": 150}}
        explorer = explorer_of(isomer_study(options, None, levels=computed, baselines=[baseline], explore=section))
        for seed in range(5):
            explorer.seed = seed
            costs = search_tables(explorer)["search_costs"]
            print("+".join(baseline) or "none", f"seed {seed}:", rows_of(costs), flush=True)


def scale(options: argparse.Namespace) -> None:
    vectors = (
        datasets.make_blobs(100_000, 325, centers=40, cluster_std=12, random_state=0)[0] / np.arange(1, 326) ** 0.5
    )
    points, seconds = timed(partial(reduced, vectors.astype(np.float32)))
    print(f"reduction: {seconds:.1f} s")
    steps = {name: partial(draw_map, points, name, 12) for name in MAPS}
    steps |= {name: partial(find_clusters, points, name, 10, 12, 0) for name in CLUSTERINGS}
    for name, work in steps.items():
        seconds, peak = timed(work)[1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{name}: {seconds:.1f} s, peak so far {peak:.2f} GiB", flush=True)


PARTS = {p.__name__: p for p in (scale, roll, digits, folds, recognition, nearest, suspects, levels, search)}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--cache", type=Path, default=Path("results/.cache"))
    options = parser.parse_intermixed_args()
    for name in options.parts:
        print(f"# {name}")
        PARTS[name](options)


if __name__ == "__main__":
    main()
