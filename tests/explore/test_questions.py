import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import (
    as_read,
    command,
    edit_study,
    g2,
    last_task,
    moved,
    pipeline_of,
    published,
    small_molecules,
    tables_of,
    write_study,
    write_xyz,
)

from deltaml.cli.training import chosen_recipe
from deltaml.errors import Refusal
from deltaml.explore.explorer import Explorer
from deltaml.explore.questions import answer
from deltaml.fits.splits import Splitting, split
from deltaml.jobs.planner import planned
from deltaml.prediction import predictor
from deltaml.prediction.training import train
from deltaml.report import map as view
from deltaml.report.drawing import drawing
from deltaml.study.loading import load_study
from deltaml.tables.files import write_tables

CLASSES = {"table": "energies.csv", "column": "kind"}
MARKUP = "</script><img src=x>"


def edit_table(folder, change):
    change(pd.read_csv(folder / "energies.csv")).to_csv(folder / "energies.csv", index=False)


def with_classes(folder):
    kinds = [MARKUP if 8 in molecule.numbers else "no oxygen" for molecule in small_molecules(60)]
    edit_table(folder, lambda table: table.assign(kind=["alone", "", *kinds[2:]]))


def ask(study, question, tables=None):
    return answer(Explorer(load_study(study), pipeline_of(study)), question, tables)


def jobs_of(study):
    return planned(load_study(study), as_read(study), "").jobs


def test_a_wrong_label_is_the_first_suspect(tmp_path):
    study = write_study(tmp_path, explore={}, models=["local"], unit="eV")
    edit_table(tmp_path, lambda table: table.assign(high=table["high"] + 40 * (table.index == 30)))
    first = ask(study, "suspects")["suspects"].iloc[0]
    assert first["id"] == small_molecules(60)[30].id
    assert first["residual"] == pytest.approx(40 / 23.06, rel=0.2)


def test_a_label_never_sets_its_own_elements_offset(tmp_path):
    levels = {name: {"table": "energies.csv", "column": name, "kind": "total"} for name in ("low", "high")}
    study = write_study(tmp_path, explore={"search": {"evaluations": 10}}, levels=levels, sizes=[])
    molecules = [*small_molecules(40), g2("SH2"), replace(g2("SH2"), id="copy"), g2("CH3Cl"), g2("PH3")]
    write_xyz(tmp_path / "molecules.xyz", molecules)
    low = np.array([-313.75 * np.sum(molecule.numbers**2.4) for molecule in molecules])
    high = low + np.append(np.sin(np.arange(40)) / 100, [40, 0, 0, np.nan])
    table = pd.DataFrame({"id": [molecule.id for molecule in molecules], "low": low, "high": high})
    table.to_csv(tmp_path / "energies.csv", index=False)
    found = ask(study, "suspects")
    assert found["suspects"].set_index("id")["residual"]["SH2"] == pytest.approx(40, abs=1)
    assert len(found["suspects"]) == 42
    assert "`CH3Cl`" in found["suspects_notes"]["note"][0]
    assert ask(study, "search")["search_next"].empty


def test_errors_by_cluster_add_up_to_the_learning_curve(tmp_path):
    study = write_study(tmp_path, explore={"clustering": "pddp", "clusters": 4})
    write_tables(tables := tables_of(study), tmp_path)
    found = ask(study, "clusters", tables=tmp_path)["cluster_errors"]
    assert found["cluster"].tolist() == [1, 2, 3, 4]
    assert np.average(found["mae"], weights=found["count"]) == pytest.approx(tables["learning_curves"]["mae"].iloc[-1])


def test_a_class_of_one_is_named_and_left_out(tmp_path):
    study = write_study(tmp_path, explore={"classes": CLASSES}, models=["local"])
    with_classes(tmp_path)
    found = ask(study, "classes")
    assert "`alone`" in found["classes_notes"]["note"][0]
    accuracy = found["class_accuracy"].set_index("method")
    assert accuracy["count"].eq(58).all()
    assert accuracy["accuracy"]["linear"] > 0.85 > accuracy["accuracy"]["largest class"]


def test_a_failed_cell_is_filled_in(tmp_path):
    study = write_study(tmp_path, explore={"levels": "all"})
    truth = pd.read_csv(tmp_path / "energies.csv").iloc[20]
    edit_table(tmp_path, lambda table: table.assign(high=table["high"].astype(str).mask(table.index == 20, "failed")))
    ((name, level, value),) = ask(study, "levels")["level_filled"].to_numpy()
    assert (name, level, value) == (truth["id"], "high", pytest.approx(truth["high"], abs=20))


def test_the_search_replays_the_labels_and_proposes_unlabelled_molecules(tmp_path):
    study = write_study(tmp_path, explore={"search": {"evaluations": 20, "best": "highest"}})
    edit_table(tmp_path, lambda table: table.assign(high=table["high"].mask(table.index >= 50)))
    table, found = pd.read_csv(tmp_path / "energies.csv"), ask(study, "search")
    assert len(found["search"]) == 20
    assert found["search"]["best"].iloc[-1] == pytest.approx(table["high"].max())
    assert found["search_costs"].loc[0].tolist() == [1, 1, 1, 25.5, 50]
    assert set(found["search_next"]["id"]) < set(table["id"][50:])
    assert found["search_next"]["predicted"].is_monotonic_decreasing


def test_too_few_labels_give_a_note(tmp_path):
    study = write_study(tmp_path, 6, sizes=[], explore={"search": {}})
    for question in ("suspects", "search"):
        assert "10 labels" in ask(study, question)[f"{question}_notes"]["note"][0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"explore": {"map": "pca"}}, "explore.map: unknown key. Did you mean `maps`"),
        ({"explore": {"maps": ["lel"]}}, "Did you mean `lle`"),
        ({"explore": {"search": {"evaluation": 50}}}, "Did you mean `evaluations`"),
        ({"explore": {"classes": {"colum": "kind"}}}, "Did you mean `column`"),
        ({"explore": {"levels": ["low", "hihg"]}}, "Did you mean `high`"),
        ({"explore": {"levels": ["low"]}}, "at least two"),
        ({"explore": {"clustering": "blocks", "clusters": 3}}, "finds the number of clusters itself"),
        ({"explore": {}, "targets": []}, "sizes: this needs a level under `targets`"),
        ({"explore": {"classes": "colour"}}, "no molecule has a value named `colour`"),
        ({"explore": {"classes": CLASSES | {"column": "high"}}}, "Sort a continuous value into bins"),
    ],
)
def test_bad_sections_are_refused_before_any_job(tmp_path, keys, message):
    study = write_study(tmp_path, **keys)
    with pytest.raises(Refusal, match=re.escape(message)):
        jobs_of(study)


def test_training_still_needs_a_target(tmp_path):
    with pytest.raises(Refusal, match="name at least one level"):
        chosen_recipe(load_study(write_study(tmp_path, targets=[], sizes=[], explore={})), None, None, None)


def test_editing_one_question_renews_only_its_job(tmp_path):
    study = write_study(tmp_path, explore={})
    before = jobs_of(study)
    edit_study(study, explore={"clusters": 3})
    assert load_study(study).explore.clusters == 3
    after = jobs_of(study)
    assert {job.rule for name, job in after.items() if name not in before} == {
        "explore_clusters",
        "report",
        "publish",
    }


def test_cluster_folds_keep_families_whole_in_any_order_of_the_file():
    molecules = [moved(molecule, copy) for copy in range(2) for molecule in small_molecules(80, copy)]
    for index, molecule in enumerate(molecules):
        molecule.id = str(index)
    validation = Splitting(outer=3, grouping="cluster")
    splits = split(molecules, validation)
    assert (splits.grouping, splits.fold_count, len(set(splits.groups))) == ("cluster", 3, 12)
    assert (splits.groups[:80] == splits.groups[80:]).all()
    assert len(set(zip(splits.groups, splits.folds, strict=True))) == 12
    assert (split(molecules[::-1], validation).folds[::-1] == splits.folds).all()


@pytest.mark.parametrize("model", ["paper", "local"])
def test_a_training_molecule_is_its_own_nearest(tmp_path, model):
    pipeline, recipe, _ = last_task(write_study(tmp_path, 30, models=[model], baselines=["none"], sizes=[]))
    trained = train(pipeline, recipe)
    asked = [moved(molecule, 0) for molecule in small_molecules(30)[3:9]]
    with predictor.Predictor(trained) as running:
        (cases,) = running.batches([*asked, g2("SH2")])
    assert [case.nearest[:1] for case in cases] == [*((molecule.id,) for molecule in asked), ()]


def test_drawings_are_skeletal():
    symbols, flat, ends = drawing(g2("CH3CH2OH"))
    assert (symbols, len(flat), sorted(ends)) == ("C C O H", 8, [0, 1, 1, 2, 2, 3])
    assert drawing(g2("H")) == ("H", [0, 0], [])


def test_a_study_without_targets_runs_and_its_text_stays_text(tmp_path, monkeypatch):
    study = write_study(tmp_path, targets=[], sizes=[], explore={"classes": CLASSES, "clustering": "blocks"})
    with_classes(tmp_path)
    write_xyz(tmp_path / "molecules.xyz", [*small_molecules(60), g2("SH2")])
    command(tmp_path, "run", "study.yaml", "--cores", "1")
    assert len(published(tmp_path, "maps").dropna()) == 61
    page = (tmp_path / "results/trial/report.html").read_text()
    assert MARKUP not in page
    assert "http" not in page
    shown = json.loads(re.search(r'id="map-data">(.*?)</script>', page)[1])
    assert shown["maps"] == ["pca", "eigenmaps", "lda", "trace_ratio", "class_lpp", "class_onpp"]
    assert [name for name, _ in shown["colours"]] == ["cluster", "class", "level high", "level low"]
    assert MARKUP in [molecule[4][1] for molecule in shown["molecules"]]

    monkeypatch.setattr(view, "_MOST_BYTES", 3000)
    tables = {"maps": published(tmp_path, "maps")}
    thinned = view.map_view(pipeline_of(study).dataset, 1, lambda name: tables.get(name, pd.DataFrame()))
    assert 2500 < len(json.dumps(thinned["molecules"])) < 3100
    assert thinned["total"] == 61
