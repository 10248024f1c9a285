"""A report of 100,000 molecules, from made-up tables."""

import numpy as np
import pandas as pd
import pytest
from support import small_molecules, write_study

from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Packed
from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.inputs import Fault, Inputs
from deltaml.report.page import render
from deltaml.sheets.join import Note
from deltaml.study.loading import load_study
from deltaml.tables.files import CURVE, write_tables
from deltaml.tables.routes import routes_table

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
    faults = [
        Fault(i, Note(f"line {i}", ids[i], f"not a number: {'<' * 300}{i}")) for i in range(COUNT - DROPPED, COUNT)
    ]
    curves, predictions = [], []
    for recipe in study.recipes:
        error, key = rng.uniform(0.5, 5), (recipe.target, recipe.baseline_label, recipe.model)
        curves += [(*key, size, error * 10 / size**0.33, 0.1, error, 0.9, tested) for size in study.sizes]
        guesses = values[:tested] + rng.laplace(0, error, tested)
        predictions += [(*key, 1000, *row) for row in zip(ids, values.tolist(), guesses.tolist(), strict=False)]
    x, y = rng.normal(size=(COUNT - DROPPED, 2)).T
    learning_curves = pd.DataFrame(curves, columns=[*CURVE, "mae", "mae_std", "rmse", "r2", "count"])
    learning_curves[["force_mae", "force_rmse"]] = np.nan
    tables = {
        "learning_curves": learning_curves,
        "routes": routes_table(study, learning_curves),
        "predictions": pd.DataFrame(predictions, columns=[*CURVE, "id", "reference", "predicted"]),
        "maps": pd.DataFrame({"id": ids[: len(x)], "pca_x": x, "pca_y": y}),
        "molecules": pd.DataFrame({"id": ids} | dict.fromkeys(names, -1234.567)),
    }
    write_tables(tables, folder / "out")
    inputs = Inputs(Packed.of(molecules), dict.fromkeys(names, values), faults=faults)
    return study, Dataset(inputs, study.requirements)


@pytest.mark.stress
def test_the_page_stays_under_10_mb_and_opens(tmp_path, request):
    (study, dataset), path = large_study(tmp_path, 2500, small_molecules(600)[-50:]), tmp_path / "report.html"
    path.write_text(render(study, dataset, "graph", [tmp_path / "out"]), "utf-8")
    assert 4e6 < path.stat().st_size < 9e6  # pictures add at most 1 MB
    with request.getfixturevalue("opened")(path, 360) as page:
        assert "of 2,500 molecules" in page.locator("figcaption").first.inner_text()
        assert page.locator(".map .dots").count() > 10
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
