"""Whole studies through Snakemake."""

import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from support import CHECKOUT, command, edit_study, plain_coulomb, published, rules_run, write_study

import deltaml

LEVELS = {
    "low": {"table": "energies.csv", "column": "low"},
    "high": {"table": "energies.csv", "column": "high"},
    "pm7": {"compute": "pm7"},
}


def run(folder, *flags):
    """The rules that ran."""
    command(folder, "run", "study.yaml", *flags)
    return rules_run(folder) - {"all"}


def stored(folder, *stages):
    return {p: p.stat().st_mtime_ns for stage in stages for p in (folder / "results/.cache" / stage).rglob("*.h5")}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a study")
    write_study(folder, 90, levels=LEVELS, baselines=["none", "pm7"], sizes=[20, 55])
    (folder / "terminal.txt").write_text(command(folder, "run", "study.yaml", "--cores", "2").stderr)
    return folder


@pytest.mark.xdist_group("finished")
class TestFinished:
    def test_plain_numpy_gives_the_same_predictions(self, finished):
        matrices = {m.id: plain_coulomb(m, 25) for m in deltaml.read_molecules(finished / "molecules.xyz")}
        levels = published(finished, "molecules").set_index("id").assign(none=0.0)
        splits, predictions = published(finished, "splits"), published(finished, "predictions")
        fits = published(finished, "fits").to_dict("records")
        assert len(fits) == 2 * 2 * 3
        for fit in fits:
            fold, size, baseline = fit["fold"], fit["size"], fit["baseline"]
            train = splits.query(f"fold == {fold} and role == 'train' and rank < {size}")["id"]
            test = predictions.query(f"fold == {fold} and size == {size} and baseline == '{baseline}'")
            known, new = ([matrices[name] for name in ids] for ids in (train, test["id"]))
            delta = (levels["high"] - levels[baseline])[train].to_numpy()
            kernel = np.exp(-cdist(known, known, "cityblock") / fit["sigma"])
            alpha = np.linalg.solve(kernel + fit["lambda"] * np.eye(size), delta - delta.mean())
            learned = np.exp(-cdist(new, known, "cityblock") / fit["sigma"]) @ alpha
            np.testing.assert_allclose(
                test["predicted"], levels[baseline][test["id"]] + delta.mean() + learned, 0, 1e-3
            )

    def test_figures_and_an_offline_report_are_published(self, finished):
        top = finished / "results/trial"
        names = {f"{name}.{kind}" for name in ("learning_curves", "parity", "errors") for kind in ("pdf", "png")}
        assert {path.name for path in (top / "figures").iterdir()} == names
        page = (top / "report.html").read_text()
        assert page.count("data:image/png") == 3
        assert not re.search(r"""(src|href)=["'](?!data:|#)""", page)

    def test_the_terminal_names_each_stage_once_and_leaves_out_the_detail(self, finished):
        progress = (finished / "terminal.txt").read_text().partition("90 molecules: 90 used")[0]
        stages = re.findall(r"^\[.*/\d+ jobs\] (\w+)$", progress, re.M)
        assert sorted(stages) == sorted(path.name for path in (finished / "results/trial/logs").glob("*/"))
        assert not re.search("(?i)snakemake|jobid|profile", progress)

    def test_a_second_run_does_nothing_and_still_prints_the_table(self, finished):
        shutil.rmtree(finished / ".snakemake")
        messages = command(finished, "run", "study.yaml").stderr
        assert not rules_run(finished)
        assert messages.startswith("Nothing to be done")
        assert re.search(r"high +pm7 +paper +55 ", messages)
        assert messages.rstrip().endswith("results/trial/report.html")

    @pytest.mark.parametrize(("flags", "shown"), [("-n -F", "rule fits:"), ("--list-rules", "fits"), ("-S", "fold0")])
    def test_flags_that_only_inform_still_print(self, finished, flags, shown):
        done = command(finished, "run", "study.yaml", *flags.split())
        assert shown in done.stdout + done.stderr
        assert "Report:" not in done.stderr

    def test_plain_snakemake_on_one_core_agrees(self, finished, tmp_path):
        for name in ("study.yaml", "molecules.xyz", "energies.csv"):
            shutil.copy(finished / name, tmp_path)
        flags = ("--snakefile", CHECKOUT / "Snakefile", "--cores", "1", "--configfile", "study.yaml")
        command(tmp_path, *flags, program="snakemake")
        pd.testing.assert_frame_equal(published(tmp_path, "splits"), published(finished, "splits"))
        pd.testing.assert_frame_equal(published(tmp_path, "predictions"), published(finished, "predictions"), atol=1e-6)


def test_edits_recompute_only_what_depends_on_them(tmp_path):
    study = write_study(tmp_path, levels=LEVELS, baselines=["pm7"], sizes=[10], validation={"outer": 2})
    run(tmp_path)
    first = published(tmp_path, "predictions")
    costly, fits = stored(tmp_path, "levels", "descriptors", "kernels"), stored(tmp_path, "fits")

    original = study.read_text()
    edit_study(study, sizes=[10, 20], baselines=["pm7", "none"], targets=["high", "low"])
    assert not run(tmp_path) & {"molecules", "levels", "descriptors", "kernels"}
    assert fits.items() < stored(tmp_path, "fits").items()

    study.write_text(original)
    shutil.rmtree(tmp_path / ".snakemake")
    assert run(tmp_path, "results/trial/figures/parity.pdf") == {"publish"}
    pd.testing.assert_frame_equal(published(tmp_path, "predictions"), first)

    energies = pd.read_csv(tmp_path / "energies.csv")
    energies.assign(high=energies["high"] + 2).to_csv(tmp_path / "energies.csv", index=False)
    shutil.rmtree(tmp_path / ".snakemake")
    assert not run(tmp_path) & {"levels", "descriptors", "kernels"}
    np.testing.assert_allclose(published(tmp_path, "predictions")["predicted"], first["predicted"] + 2, atol=1e-4)
    assert stored(tmp_path, "levels", "descriptors", "kernels") == costly


@pytest.mark.parametrize("program", ["deltaml", "snakemake"])
def test_a_size_too_large_is_refused_before_any_work(tmp_path, program):
    write_study(tmp_path, levels=LEVELS, sizes=[10, 41])
    flags = ["run"] if program == "deltaml" else ["-s", CHECKOUT / "Snakefile", "-c1", "--configfile"]
    assert "at most 40" in command(tmp_path, *flags, "study.yaml", program=program, succeeds=False).stderr
    assert not stored(tmp_path, "levels", "descriptors")


def test_the_wheel_runs_a_study_from_another_folder(tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    (folder := tmp_path / "empty").mkdir()
    write_study(folder, sizes=[])
    run(folder)
    assert "site/deltaml/_shipped" in (folder / "results/trial/logs/snakemake.log").read_text()
    assert published(folder, "shifts")["count"].tolist() == [60]
