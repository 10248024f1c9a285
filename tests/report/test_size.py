"""A report of 100,000 molecules, from made-up tables."""

import numpy as np
from support import small_molecules, write_study

from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import pack
from deltaml.pipeline.dataset import Levels
from deltaml.report.page import render
from deltaml.study.loading import load_study
from deltaml.tables import routes
from deltaml.tables.results import CURVE, write_tables

COUNT, DROPPED = 100_000, 30_000


def large_study(folder, tested, shapes):
    """Levels and tables for 24 routes, with long ids, a map, and a cause of its own for each drop."""
    names, rng = [f"level{i}" for i in range(8)], np.random.default_rng(0)
    keys = {"targets": names[:2], "baselines": names[2:], "models": ["paper", "local"], "sizes": [100, 1000]}
    declared = {name: {"table": "energies.csv", "column": "low"} for name in names}
    study = load_study(write_study(folder, levels=declared, explore={}, **keys))
    ids = [f"<set>/conformers/batch-{i // 1000:03}/molecule-{i:06}" for i in range(COUNT)]
    molecules = [Molecule(name, (m := shapes[i % len(shapes)]).numbers, m.positions) for i, name in enumerate(ids)]
    values = rng.normal(-1500, 200, COUNT)
    faults = [(i, f"line {i}", ids[i], f"not a number: {'<' * 300}{i}") for i in range(COUNT - DROPPED, COUNT)]
    inputs = {"levels": names, "values": np.tile(values, (8, 1)), "faults": faults, "unmatched": []}
    curves, predictions = [], []
    for pair in study.pairs:
        for model in study.models:
            error, key = rng.uniform(0.5, 5), (pair.target, pair.label, model)
            curves += [(*key, size, error * 10 / size**0.33, 0.1, error, 0.9, tested) for size in study.sizes]
            guesses = values[:tested] + rng.laplace(0, error, tested)
            predictions += [(*key, 1000, *row) for row in zip(ids, values.tolist(), guesses.tolist(), strict=False)]
    places = rng.normal(size=(COUNT - DROPPED, 2)).tolist()
    tables = {
        "learning_curves": [(*CURVE, "mae", "mae_std", "rmse", "r2", "count"), *curves],
        "routes": [routes.HEADER, *routes.routes(study, curves)],
        "predictions": [(*CURVE, "id", "reference", "predicted"), *predictions],
        "maps": [("id", "pca_x", "pca_y"), *((name, *place) for name, place in zip(ids, places, strict=False))],
        "molecules": [("id", *names), *((name, *[-1234.567] * 8) for name in ids)],
    }
    write_tables(tables, folder / "out")
    return Levels(study, pack(molecules) | inputs)


def test_the_page_stays_under_10_mb_and_opens(tmp_path, request):
    levels, path = large_study(tmp_path, 2500, small_molecules(600)[-50:]), tmp_path / "report.html"
    path.write_text(render(levels, "graph", [tmp_path / "out"]), "utf-8")
    assert 4e6 < path.stat().st_size < 9e6  # pictures add at most 1 MB
    with request.getfixturevalue("opened")(path, 360) as page:
        assert "of 2,500 molecules" in page.locator("figcaption").first.inner_text()
        assert page.locator(".map .dots").count() > 10
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
