"""`deltaml init`, judged by what the loader and the planner make of its study."""

from pathlib import Path

import jsonschema
import pandas as pd
import pytest
import yaml
from support import as_read, command, g2, small_molecules, write_study, write_xyz

from deltaml.cli import starter
from deltaml.errors import Refusal
from deltaml.jobs.planner import planned
from deltaml.study.editors import json_schema
from deltaml.study.loading import load_study

MOLECULES, TABLE, STUDY = Path("molecules.xyz"), Path("energies.csv"), Path("new.yaml")


@pytest.fixture
def energies(tmp_path, monkeypatch):
    write_study(tmp_path)
    monkeypatch.chdir(tmp_path)
    return pd.read_csv(TABLE, dtype={"id": str})


def checked(path):
    jsonschema.validate(yaml.safe_load(path.read_text()), json_schema())
    study = load_study(path)
    dataset = as_read(path)
    planned(study, dataset, "")
    return study, dataset.inputs.given["target"]


@pytest.mark.parametrize(("unit", "factor"), [("kcal/mol", 1), ("kJ/mol", 4.184), ("eV", 0.04336410)])
def test_a_unit_is_judged_from_the_values_and_said_aloud(energies, capsys, unit, factor):
    energies[["id"]].assign(**{"E: {high}, #1": energies["low"] * factor, "seconds": 7.5}).to_csv(TABLE)
    starter.write_study(MOLECULES, TABLE, output := Path("studies/new.yaml"))
    study, values = checked(output)
    assert values == pytest.approx(energies["low"].to_numpy())
    assert study.sizes == (5, 10, 20, 40)
    assert f"atomization energies in {unit}: check" in capsys.readouterr().err
    assert "CHECK" in output.read_text()


def test_values_of_no_telling_size_leave_a_study_that_is_refused_until_it_is_filled_in(energies):
    energies[["id"]].assign(gap=energies["high"] - energies["low"]).to_csv(TABLE, index=False, header=False)
    starter.write_study(MOLECULES, TABLE, STUDY)
    with pytest.raises(Refusal, match=r"(?s)target.unit: `FILL_IN`.*target.kind"):
        load_study(STUDY)
    STUDY.write_text(STUDY.read_text().replace("unit: FILL_IN, kind: FILL_IN", "unit: eV, kind: extensive"))
    assert checked(STUDY)[0].levels["target"].column == 2


def test_ids_in_an_unusual_column(energies):
    energies.rename(columns={"id": "code"}).assign(name="x").iloc[::-1].to_csv(TABLE, index=False)
    with pytest.raises(Refusal, match="conflicting"):
        starter.write_study(MOLECULES, TABLE, STUDY)
    with pytest.raises(Refusal, match=r"--column.*`low`, `high`"):
        starter.write_study(MOLECULES, TABLE, STUDY, id_column="code")
    starter.write_study(MOLECULES, TABLE, STUDY, id_column="code", column="high")
    assert checked(STUDY)[1] == pytest.approx(energies["high"].to_numpy())


def test_stored_total_energies(energies):
    atoms = {1: -0.57, 6: -38.0, 7: -54.7, 8: -75.2, 9: -99.8}
    write_xyz(MOLECULES, small_molecules(30), lambda m: f"id={m.id} e={sum(map(atoms.get, m.numbers))} step=3")
    with pytest.raises(Refusal, match="no numbers named `f`"):
        starter.write_study(MOLECULES, None, STUDY, column="f")
    starter.write_study(MOLECULES, None, STUDY)
    target = checked(STUDY)[0].levels["target"]
    assert (target.column, target.unit, target.kind) == ("e", "hartree", "total")


def test_the_command_takes_unlabelled_molecules_and_never_overwrites(energies, tmp_path):
    assert "deltaml select new.yaml" in command(tmp_path, "init", MOLECULES, "-o", STUDY).stderr
    assert load_study(STUDY, to_run=False).selecting == ("local", ("gfn2", "pm7"))
    assert Path(STUDY.read_text().splitlines()[0].partition("$schema=file://")[2]).name == "study.schema.json"
    before = STUDY.read_text()
    with pytest.raises(Refusal, match="exists"):
        starter.write_study(MOLECULES, TABLE, STUDY)
    assert STUDY.read_text() == before


def test_radicals_are_named_with_their_cure(energies, capsys):
    write_xyz(MOLECULES, [*small_molecules(60), g2("CH3")])
    starter.write_study(MOLECULES, TABLE, STUDY, column="high")
    said = capsys.readouterr().err
    assert "`charge: 0`" in said
    assert "`CH3`" in said
    assert "`charge: 0`" in STUDY.read_text()
    assert checked(STUDY)[0].molecules.charge is None
