import shutil
from contextlib import contextmanager

import pandas as pd
import pytest
from support import small_molecules, write_study, write_xyz

from deltaml.explore.explorer import Explorer
from deltaml.explore.questions import answer
from deltaml.figures import draw_all
from deltaml.pipeline.crossval import CrossValidation
from deltaml.report.page import render
from deltaml.study.loading import load_study
from deltaml.tables.files import read_table, write_tables
from deltaml.tables.results import all_tables

_QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="the playwright package is not installed")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--no-first-run", *(f"--disable-{x}" for x in _QUIET)])


@pytest.fixture(scope="session")
def opened(browser):
    """Open a file offline. On leaving, the page must have logged nothing and asked for nothing else."""

    @contextmanager
    def open_file(path, width=1280, **options):
        with browser.new_context(offline=True, viewport={"width": width, "height": 800}, **options) as context:
            page, complaints, requests = context.new_page(), [], []
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda complaint: complaints.append(str(complaint)))
            context.on("request", lambda request: requests.append(request.url))
            page.goto(path.as_uri())
            yield page
            assert complaints == []
            assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]

    return open_file


@pytest.fixture(scope="session")
def reported():
    """Take a study from its file to its report, in this process, with every output in one folder."""

    def run(path, figures=False):
        study, folder = load_study(path), path.parent / "out"
        crossval = CrossValidation(study)
        pipeline = crossval.pipeline
        write_tables(all_tables(crossval), folder)
        for question in ("maps", "clusters", "suspects") * bool(study.explore):
            write_tables(answer(Explorer(study, pipeline), question, folder), folder)
        if figures:
            tables = (read_table(folder / f"{name}.csv") for name in ("learning_curves", "predictions"))
            draw_all(*tables, study.unit, study.geometry, folder)
        (folder / "report.html").write_text(
            render(study, pipeline.dataset, pipeline.splits.grouping, [folder]), "utf-8"
        )
        return folder / "report.html"

    return run


@pytest.fixture(scope="session")
def awkward(tmp_path_factory, reported):
    """The report of a study whose ids and names all look like markup, formulas or TeX. The fourth molecule drops."""
    folder, molecules = tmp_path_factory.mktemp("awkward"), small_molecules(60)
    target, baseline = "</script><i>$\\high$", "=SUM(1;2)<script>"
    levels = {name: {"table": "energies.csv", "column": key} for name, key in ((target, "high"), (baseline, "low"))}
    keys = {"targets": [target], "baselines": ["none", baseline], "goal": {"error": 15}, "explore": {"clusters": 3}}
    study = write_study(folder, name="x=1+1 (trial)", levels=levels, **keys)
    starts = ("<script>", "</script><img src=x>", "=1+1", "<!--<script>", "@'&amp;", "-a;=2", "+$Δ$")
    for index, molecule in enumerate(molecules):
        molecule.id = f"{starts[index % len(starts)]}{index}"
    write_xyz(folder / "molecules.xyz", molecules, lambda molecule: f'id="{molecule.id}"')
    energies = pd.read_csv(folder / "energies.csv").assign(id=[molecule.id for molecule in molecules])
    energies["low"] = energies["low"].astype(object).mask(energies.index == 3, "<b>failed")
    energies.to_csv(folder / "energies.csv", index=False)
    return reported(study, figures=True)
