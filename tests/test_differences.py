"""Reaction, interaction and relative energies, from the example studies to predictions."""

import runpy
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ase import io
from hypothesis import given
from hypothesis import strategies as st
from support import CHECKOUT, as_read, calculated, command, deltaml_here, edit_study, g2, published, tables_of

from deltaml import DeltaRegressor
from deltaml.errors import Refusal
from deltaml.fits.contrasts import centred, contrasts
from deltaml.fits.observations import Observations, Sites
from deltaml.molecules.complexes import fragments_of
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.states import read_molecules
from deltaml.prediction import file
from deltaml.study.loading import load_study
from deltaml.units import ENERGY

pytestmark = pytest.mark.xdist_group("differences")


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    writers = runpy.run_path(str(CHECKOUT / "examples/write_inputs.py"))
    for name in ("write_reactions", "write_dimers", "write_conformers"):
        writers[name](folder)
    for study in (CHECKOUT / "examples").glob("*.yaml"):
        edit_study(type(study)(shutil.copy(study, folder)), cache=str(folder / "cache"))
    return folder


@pytest.fixture
def folder(examples, tmp_path, monkeypatch):
    """A copy of the examples to edit and work in, with one cache for all tests."""
    for path in examples.glob("*.*"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def add_levels(study, levels, **keys):
    declared = {
        name: level.model_dump(mode="json", exclude_unset=True) for name, level in load_study(study).levels.items()
    }
    edit_study(study, levels=declared | levels, **keys)


def maes(tables, model="local"):
    return tables["learning_curves"].query("model == @model")["mae"].tolist()


def test_reactions_are_learned_from_the_baselines_own_reaction_energies(folder):
    edit_study(folder / "reactions.yaml", models=["paper", "local"], screen={"train": 40})
    command(folder, "run", "reactions.yaml", "--config", "validation={outer: 4}")
    table = pd.read_csv("reactions.csv", index_col="id")
    energies = published(folder, "molecules", "reactions").set_index("id")["gfn2"]
    reactants, products = np.transpose(table["reaction"].str.split(" -> ").tolist())
    own = pd.Series(energies[products].to_numpy() - energies[reactants].to_numpy(), table.index)
    uncorrected = published(folder, "predictions", "reactions").query("size == 0 and model == 'local'").set_index("id")
    assert uncorrected["predicted"].tolist() == pytest.approx(own[uncorrected.index].tolist(), abs=1e-5)
    assert uncorrected["reference"].tolist() == table["energy"][uncorrected.index].tolist()
    curves = {"learning_curves": published(folder, "learning_curves", "reactions")}
    assert maes(curves)[-1] < 0.5 * maes(curves)[0]
    assert maes(curves, "paper")[-1] < maes(curves)[0]
    screened = published(folder, "screening", "reactions").dropna(subset="rank")
    assert len(screened) >= len(table) - 42
    assert (screened["predicted"] - screened["reference"]).abs().mean() < 0.7 * maes(curves)[0]
    assert f"{len(table)} reactions," in (folder / "results/reactions/report.html").read_text()


def test_reverses_and_cycles_are_exact_and_absolute_values_are_refused(folder):
    deltaml_here("train reactions.yaml -o model.h5")
    a, b, c = [molecule.id for molecule in read_molecules("species.xyz") if molecule.formula == "C4H8O"][:3]
    texts = [f"{a} -> {b}", f"{b} -> {a}", f"{b} -> {c}", f"{c} -> {a}"]
    pd.DataFrame({"id": list("wxyz"), "reaction": texts}).to_csv("new.csv", index=False)
    forward, reverse, second, third = deltaml_here("reactions model.h5 species.xyz new.csv -o out.csv")["predicted"]
    assert forward == -reverse != 0
    assert forward + second + third == pytest.approx(0, abs=1e-8)
    frames = io.read("species.xyz", ":")
    unlike = [frames[0], frames[-1]]
    for frame in unlike:
        frame.info["set"] = "one"
    io.write("unlike.xyz", unlike)
    assert deltaml_here("rank model.h5 unlike.xyz --group set -o out.csv")["status"][1].startswith("not balanced")
    with pytest.raises(SystemExit, match="saw only reaction energies"):
        deltaml_here("predict model.h5 species.xyz -o out.csv")


def test_a_bad_reaction_costs_its_row_and_shared_species_share_a_fold(folder):
    table = pd.read_csv("reactions.csv")
    first, _ = table["reaction"][40].split(" -> ")
    other, _ = table["reaction"][0].split(" -> ")
    rows = {
        "reverse": " -> ".join(table["reaction"][40].split(" -> ")[::-1]),
        "unbalanced": f"{first} -> {other}",
        "unknown": f"{first} -> lost",
        "idle": f"{first} -> {first}",
    }
    added = pd.DataFrame({"id": list(rows), "reaction": list(rows.values()), "energy": -table["energy"][40]})
    pd.concat([table, added]).to_csv("reactions.csv", index=False, sep=";")
    tables = tables_of(folder / "reactions.yaml")
    causes = tables["dropped"].set_index("id")["cause"].str[:12].to_dict()
    assert causes == {"unbalanced": "not balanced", "unknown": "no molecule ", "idle": "nothing reac"}
    assert tables["reactions"].set_index("id")["gfn2"][list(causes)].isna().all()
    groups = tables["splits"].query("fold == 0").set_index("id")["group"]
    assert groups["reverse"] == groups[table["id"][40]]
    assert groups.nunique() == len(table)


def test_a_baseline_may_be_given_for_whole_reactions(folder):
    table = pd.read_csv("reactions.csv")
    table.assign(dft=1.1 * table["energy"]).to_csv("reactions.csv", index=False)
    add_levels(
        folder / "reactions.yaml",
        {"dft": {"table": "reactions.csv", "column": "dft", "kind": "reaction"}},
        baselines=["dft"],
    )
    errors = maes(tables_of(folder / "reactions.yaml"))
    assert errors[0] == pytest.approx(0.1 * table["energy"].abs().mean())
    assert errors[-1] < 0.02 * errors[0]
    deltaml_here("train reactions.yaml -o model.h5")
    found = deltaml_here("reactions model.h5 species.xyz reactions.csv -o out.csv")
    assert found["predicted"].tolist() == pytest.approx(table["energy"].tolist(), abs=0.1)
    assert found["reference"].tolist() == table["energy"].tolist()
    with pytest.raises(SystemExit, match="Use `deltaml reactions`"):
        deltaml_here("rank model.h5 species.xyz --group formula -o out.csv")
    table.to_csv("bare.csv", index=False)
    with pytest.raises(SystemExit, match="needs a column `dft`"):
        deltaml_here("reactions model.h5 species.xyz bare.csv -o out.csv")


def test_absolute_labels_join_the_differences_but_give_no_test_label_away(folder):
    from deltaml.molecules import qm9

    _, parse = qm9.load(None)
    energies = pd.DataFrame([(each.id, float(each.info["e"])) for each in map(parse, range(200))], columns=["id", "e"])
    energies = energies[energies["id"].isin([molecule.id for molecule in read_molecules("species.xyz")])]
    energies.to_csv("totals.csv", index=False)
    study = folder / "reactions.yaml"
    alone = maes(tables_of(study))
    reaction = {"table": "reactions.csv", "column": "energy", "kind": "reaction", "absolute": "total"}
    add_levels(
        study, {"b3lyp": reaction, "total": {"table": "totals.csv", "column": "e", "unit": "hartree", "kind": "total"}}
    )
    mixed = maes(tables_of(study))
    assert 0.3 < mixed[1] < 0.7 * alone[1]
    deltaml_here("train reactions.yaml -o model.h5")
    assert file.load(folder / "model.h5").notes["validated"]["mae"] > 0.3
    found = deltaml_here("predict model.h5 species.xyz -o out.csv").set_index("id")["predicted"]
    assert (found - energies.set_index("id")["e"] * ENERGY["hartree"]).abs().median() < 1


def test_init_and_select_know_reactions(folder):
    deltaml_here("init species.xyz reactions.csv")
    text = (folder / "study.yaml").read_text()
    assert "reactions: {table: reactions.csv}" in text
    assert "column: energy, unit: FILL_IN, kind: reaction" in text
    (folder / "study.yaml").write_text(text.replace("FILL_IN", "kcal/mol"))
    table = pd.read_csv("reactions.csv")
    assert len(as_read(folder / "study.yaml").used) == len(table)
    table.assign(energy=table["energy"][:20]).to_csv("reactions.csv", index=False)
    picks = deltaml_here("select reactions.yaml -n 5 -o next.csv")["id"]
    assert picks.isin(table["id"][20:]).all()
    deltaml_here("select reactions.yaml -n 5 -o next.xyz")
    wanted = " -> ".join(table.set_index("id")["reaction"][picks]).split(" -> ")
    assert {molecule.id for molecule in read_molecules("next.xyz")} == set(wanted)


def test_interaction_energies_are_learned_and_vanish_far_apart(folder):
    tables = tables_of(folder / "interactions.yaml")
    dimers = {molecule.id: molecule for molecule in read_molecules("dimers.xyz")}
    water = dimers["Water_dimer_1.0"]
    halves = [Molecule("", water.numbers[part], water.positions[part]) for part in (slice(3), slice(3, 6))]
    own = calculated("gfn2", water)["value"] - sum(calculated("gfn2", half)["value"] for half in halves)
    assert tables["molecules"].set_index("id")["gfn2"][water.id] == pytest.approx(own, abs=1e-4)
    assert len(tables["molecules"]) == len(dimers)
    assert maes(tables)[-1] < maes(tables)[0]

    deltaml_here("train interactions.yaml -o model.h5")
    frames = [frame for frame in io.read("dimers.xyz", ":") if frame.info["parent"] == "Water_dimer"][:2]
    frames[0].positions[3:] += 60
    frames.append(frames[1][:3])
    frames[2].info = {"id": "monomer"}
    io.write("new.xyz", frames)
    found = deltaml_here("predict model.h5 new.xyz -o out.csv")
    assert found["predicted"][:2].tolist() == pytest.approx([0, frames[1].info["ccsdt"] * ENERGY["eV"]], abs=0.15)
    assert abs(found["predicted"][0]) < 0.02
    assert found["status"][2].startswith("not a complex")


def test_a_baseline_may_be_an_interaction_energy(folder):
    frames = io.read("dimers.xyz", ":")
    for frame in frames:
        frame.info["mp2"] = 1.2 * frame.info["ccsdt"]
    io.write("dimers.xyz", frames)
    add_levels(
        folder / "interactions.yaml", {"mp2": {"column": "mp2", "unit": "eV", "kind": "interaction"}}, baselines=["mp2"]
    )
    deltaml_here("train interactions.yaml -o model.h5")
    found = deltaml_here("predict model.h5 dimers.xyz -o out.csv")["predicted"]
    assert found.tolist() == pytest.approx([frame.info["ccsdt"] * ENERGY["eV"] for frame in frames], abs=0.03)


def complex_of(first, second, charge=0, multiplicity=1, **info):
    a, b = g2(first), g2(second)
    positions = np.vstack([a.positions, b.positions + 5])
    return Molecule("ab", np.concatenate([a.numbers, b.numbers]), positions, charge, multiplicity, info)


@pytest.mark.parametrize(
    ("whole", "states"),
    [
        (complex_of("H2O", "NH3"), [(0, 1), (0, 1)]),
        (complex_of("OH", "H2O", multiplicity=2), [(0, 2), (0, 1)]),
        (complex_of("OH", "H2O", charge=-1, charge_a="-1"), [(-1, 1), (0, 1)]),
        (complex_of("Na", "Cl", charge_a="1", charge_b="-1"), [(1, 1), (-1, 1)]),
        (complex_of("H2O", "N2", selection_a="4,5", selection_b="1-3"), [(0, 1), (0, 1)]),
        (complex_of("OH", "H2O", charge=-1), "charges are open"),
        (complex_of("Na", "Cl"), "charges are open"),
        (complex_of("O2", "H2O", multiplicity=3), "spins are open"),
        (complex_of("H2O", "N2", charge_a="1", charge_b="1"), "add up to 2"),
        (complex_of("H2O", "N2", selection_a="1-3", selection_b="3-5"), "each of its 5 atoms once"),
        (complex_of("H2O", "N2", selection_a="1-3", selection_b="4-9"), "no list of its atoms"),
    ],
)
def test_fragments_get_their_states_or_a_cause(whole, states):
    if isinstance(states, str):
        with pytest.raises(Refusal, match=states):
            fragments_of(whole)
    else:
        assert [(each.charge, each.multiplicity) for each in fragments_of(whole)] == states


def test_relative_energies_do_not_depend_on_each_groups_zero(folder):
    study = folder / "conformers.yaml"
    computed = tables_of(study)
    energies = computed["molecules"].assign(parent=lambda table: table["id"].str.rpartition("_")[0])
    energies["gfn2"] -= energies.groupby("parent")["gfn2"].transform("max") + energies["parent"].str.len()
    energies.to_csv("relative.csv", index=False)
    add_levels(study, {"gfn2": {"table": "relative.csv", "column": "gfn2", "kind": "relative"}})
    tables = tables_of(study)
    assert maes(tables) == pytest.approx(maes(computed), rel=1e-3)
    assert maes(tables)[-1] < 0.7 * maes(tables)[0]
    assert tables["learning_curves"]["mae_relative"].tolist() == pytest.approx(maes(tables))
    errors = energies["pm7"] - energies["gfn2"]
    assert maes(tables)[0] == pytest.approx(
        (errors - errors.groupby(energies["parent"]).transform("mean")).abs().mean()
    )

    deltaml_here("train conformers.yaml -o model.h5")
    ranks = deltaml_here("rank model.h5 conformers.xyz --table relative.csv -o out.csv")
    assert (ranks["relative"] - ranks["reference"]).abs().mean() < maes(tables)[-1]
    with pytest.raises(SystemExit, match="Use `deltaml rank`"):
        deltaml_here("predict model.h5 conformers.xyz -o out.csv")
    energies[:60].to_csv("relative.csv", index=False)
    picks = deltaml_here("select conformers.yaml -n 12 -o next.csv")["id"]
    assert picks.str.rpartition("_")[0].value_counts().tolist() == [6, 6]


def test_an_ion_has_its_own_zero(folder):
    frames = io.read("conformers.xyz", ":")
    ions = [frame.copy() for frame in frames[:6]]
    for ion in ions:
        ion.info = {"id": ion.info["id"] + "+", "charge": 1}
    io.write("conformers.xyz", frames + ions)
    edit_study(folder / "conformers.yaml", validation={})
    assert max(maes(tables_of(folder / "conformers.yaml"))) < 0.6


def test_total_energies_of_conformers_have_a_relative_error_that_can_be_the_goal(folder):
    study = folder / "conformers.yaml"
    add_levels(study, {"gfn2": {"compute": "gfn2"}}, goal={"error": 0.5, "of": "relative"})
    tables = tables_of(study)
    rows = tables["predictions"].query("size == 90").dropna()
    errors = rows["predicted"] - rows["reference"]
    within = errors - errors.groupby(rows["id"].str.rpartition("_")[0]).transform("mean")
    last = tables["learning_curves"].iloc[-1]
    assert last["mae_relative"] == pytest.approx(within.abs().mean())
    assert last["mae"] > 0.5
    assert tables["routes"]["basis"][0] in ("at most", "read")


@given(st.lists(st.integers(0, 4), min_size=6, max_size=20))
def test_contrasts_are_orthogonal_and_span_the_centred_values(groups):
    count, groups = len(groups), np.array(groups)
    sites = Sites.of_values(
        np.arange(count), np.zeros((count, 0)), np.ones((count, 1)), np.ones((count, 2)), np.zeros(count, bool)
    )
    labels = Observations.of(sites, values=np.sin(np.arange(count)), groups=groups)
    found = contrasts(labels)
    assert len(found) == count - len(set(groups))
    assert (found.operator @ found.operator.T).toarray() == pytest.approx(np.diag(found.squared_norms))
    assert np.sum(found.values**2 / found.squared_norms) == pytest.approx(np.sum(centred(labels).values ** 2))
    assert contrasts(replace(labels, values=labels.values + 7 * groups)).values == pytest.approx(found.values)


def test_the_estimator_takes_each_kind(folder, examples):
    table = pd.read_csv("reactions.csv")
    species = {frame.info["id"]: frame for frame in io.read("species.xyz", ":")}
    reactions = [list(zip((-1, 1), map(species.get, text.split(" -> ")), strict=True)) for text in table["reaction"]]
    model = DeltaRegressor(kind="reaction", cache=examples / "cache").fit(reactions[::2], table["energy"][::2])
    assert model.score(reactions[1:21:2], table["energy"][1:21:2]) > 0.8

    dimers = io.read("dimers.xyz", ":")
    energies = np.array([dimer.info["ccsdt"] for dimer in dimers])
    model = DeltaRegressor(kind="interaction", unit="eV", cache=examples / "cache").fit(dimers[::2], energies[::2])
    assert model.score(dimers[1:11:2], energies[1:11:2]) > 0.9

    with pytest.raises(Refusal, match="belongs to its structure"):
        DeltaRegressor(kind="interaction", geometry="gfn2").fit(dimers, energies)

    conformers = io.read("conformers.xyz", ":60")
    barriers = np.tile(1 - np.cos(np.radians(3 * np.arange(0, 120, 20))), 10)
    model = DeltaRegressor("pm7", kind="relative", cache=examples / "cache").fit(conformers, barriers)
    assert model.predict(conformers[5::-1]) == pytest.approx(barriers[5::-1], abs=0.4)


@pytest.mark.parametrize(
    ("study", "keys", "cause"),
    [
        ("reactions", {"reactions": None}, "need `reactions"),
        ("reactions", {"targets": ["b3lyp", "pm7"]}, "label different things"),
        ("interactions", {"geometry": "pm7"}, "belongs to its structure"),
        ("conformers", {"validation": {"group": "geometry"}}, "one zero for each group"),
        ("conformers", {"explore": {}}, "single molecules"),
    ],
)
def test_what_differences_cannot_be_combined_with_is_refused(folder, study, keys, cause):
    edit_study(folder / f"{study}.yaml", **keys)
    with pytest.raises(Refusal, match=cause):
        load_study(folder / f"{study}.yaml")


def test_small_values_are_refused_only_as_whole_energies(folder):
    add_levels(folder / "interactions.yaml", {"ccsdt": {"column": "ccsdt", "unit": "eV", "kind": "total"}})
    with pytest.raises(Refusal, match="`interaction`"):
        as_read(folder / "interactions.yaml")
