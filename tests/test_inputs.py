import io

import numpy as np
import pandas as pd
import pytest
from support import as_read, command, edit_study, g2, small_molecules, tables_of, write_study, write_xyz

from deltaml.errors import Refusal
from deltaml.molecules.molecule import Molecule


def case(folder, shared, table, **high):
    levels = {name: {"table": str(shared / "cases/tables" / table), "column": name} for name in ("low", "high")}
    levels["high"] |= high
    return write_study(
        folder, molecules={"path": str(shared / "cases/xyz/clean.xyz")}, levels=levels, targets=[], sizes=[]
    )


def test_check_prints_the_table_alone_and_names_the_drop(tmp_path, shared):
    done = command(tmp_path, "check", case(tmp_path, shared, "drop_failed_cell.csv"), "--csv")
    table = pd.read_csv(io.StringIO(done.stdout)).set_index("id")
    assert table.loc["water", ["formula", "status", "low", "high"]].tolist() == ["H2O", "used", -224.3712, -232.6148]
    assert "not a number" in table.loc["methanol", "status"]
    assert all(part in done.stderr for part in ("methanol", "drop_failed_cell.csv, line 3", "1 dropped"))
    assert not (tmp_path / "results").exists()


def test_hartree_is_refused_until_it_is_declared(tmp_path, shared):
    with pytest.raises(Refusal, match=r"bad_hartree_as_kcal.csv, line 2.*`high`.*`unit: hartree`"):
        as_read(case(tmp_path, shared, "bad_hartree_as_kcal.csv"))
    inputs = as_read(case(tmp_path, shared, "bad_hartree_as_kcal.csv", unit="Hartree")).inputs
    assert inputs.given["high"] == pytest.approx([-232.6148, -512.8391, -810.4765], abs=1e-6)


@pytest.mark.parametrize(
    ("column", "factor", "declared", "remedy"),
    [
        ("high", 4.184, {}, "unit: kJ/mol"),
        ("high", 1 / 23.06, {}, "unit: eV"),
        ("high", -1, {}, "negate"),
        ("high", 1, {"kind": "formation"}, "kind: atomization"),
        ("high", 1, {"kind": "total"}, "kind: atomization"),
        ("total", 1, {"unit": "hartree"}, "kind: total"),
        ("total", 1, {}, "unit: hartree` and `kind: total"),
        ("total", 27.2114, {"kind": "total"}, "unit: eV"),
        ("gap", 1, {"unit": "hartree"}, "intensive"),
    ],
)
def test_values_of_another_unit_or_kind_are_refused_with_what_fits(tmp_path, column, factor, declared, remedy):
    study = write_study(
        tmp_path, levels={"high": {"table": "energies.csv", "column": column, **declared}}, baselines=None
    )
    table = pd.read_csv(tmp_path / "energies.csv")
    table[["total", "gap"]] = [[float(m.info["u0"]), float(m.info["gap"])] for m in small_molecules(60)]
    table.assign(**{column: table[column] * factor}).to_csv(tmp_path / "energies.csv", index=False)
    with pytest.raises(Refusal, match=remedy):
        as_read(study)


def test_atoms_dimers_and_stretched_bonds_are_ordinary(tmp_path):
    def pair(name, number, length):
        return Molecule(name, np.array([number] * 2), np.array([[0, 0, 0], [0, 0, length]]))

    study = write_study(tmp_path, levels={"high": {"column": "e"}}, baselines=None, sizes=[])
    energies = {"C": 0, "argon": -0.28, "far": -2}
    molecules = [g2("C"), pair("argon", 18, 3.8), pair("far", 7, 4.0)]
    write_xyz(tmp_path / "molecules.xyz", molecules, lambda m: f"id={m.id} e={energies[m.id]}")
    levels = as_read(study)
    assert levels.status == ["used"] * 3
    assert [molecule.multiplicity for molecule in levels.molecules] == [3, 1, 1]


def test_a_blank_target_is_unlabelled_and_a_blank_baseline_is_a_drop(tmp_path):
    study = write_study(tmp_path)
    table = pd.read_csv(tmp_path / "energies.csv")
    table.loc[0, "high"] = table.loc[1, "low"] = np.nan
    table.loc[2, "id"] = "stranger"
    table.to_csv(tmp_path / "energies.csv", index=False)
    tables = tables_of(study)
    assert tables["molecules"]["status"][:4].tolist() == [
        "unlabelled",
        "no value for the baseline `low`",
        "unlabelled",
        "used",
    ]
    assert tables["dropped"]["id"].tolist() == [table["id"][1], "stranger"]
    assert tables["splits"]["id"].nunique() == 57


def test_charges_come_from_a_table_and_are_checked(tmp_path):
    molecules = {"path": "molecules.xyz", "charge": {"table": "states.csv", "column": "q"}}
    study = write_study(tmp_path, molecules=molecules, levels={}, targets=[], baselines=None, sizes=[])
    write_xyz(tmp_path / "molecules.xyz", [g2("H2O"), g2("OH"), g2("CH4")])
    (tmp_path / "states.csv").write_text("id,q\nOH,-1\nH2O,+1\n")
    levels = as_read(study)
    assert [(m.charge, m.multiplicity) for m in levels.molecules[:2]] == [(1, 2), (-1, 1)]
    assert levels.status[2] == "no charge is given"
    edit_study(study, molecules=molecules | {"multiplicity": 1})
    with pytest.raises(Refusal, match=r"line 1.*9 electrons"):
        as_read(study)


@pytest.mark.parametrize("group", ["formula", {"table": "energies.csv", "column": "family"}])
def test_groups_stay_in_one_fold(tmp_path, group):
    study = write_study(tmp_path, sizes=[], validation={"group": group})
    table = pd.read_csv(tmp_path / "energies.csv").assign(family=list("abcdefghij") * 6)
    table.to_csv(tmp_path / "energies.csv", index=False)
    tables = tables_of(study)
    tested = tables["splits"].query("role == 'test'").merge(table, on="id").merge(tables["molecules"], on="id")
    assert (tested.groupby("formula" if group == "formula" else "family")["fold"].nunique() == 1).all()
    assert tested["fold"].nunique() == 5


def test_small_molecules_train_and_larger_ones_are_tested(tmp_path):
    tables = tables_of(write_study(tmp_path, sizes=[15], validation={"larger_than": 3}))
    heavy = {molecule.id: (molecule.numbers > 1).sum() for molecule in small_molecules(60)}
    splits = tables["splits"]
    assert len(splits) == 60
    assert ((splits["id"].map(heavy) > 3) == (splits["role"] == "test")).all()


def test_ids_that_look_like_formulas_stay_text_and_join_back(tmp_path):
    study = write_study(tmp_path, levels={"high": {"column": "e"}}, baselines=None, sizes=[])
    write_xyz(tmp_path / "molecules.xyz", [g2("H2O")], lambda _: 'id="=1+1" e=-230')
    (tmp_path / "out.csv").write_text(command(tmp_path, "check", study, "--csv").stdout)
    assert "\n'=1+1," in (tmp_path / "out.csv").read_text()
    edit_study(study, levels={"high": {"table": "out.csv", "column": "high"}})
    assert as_read(study).inputs.given["high"].tolist() == [-230]


def test_an_odd_electron_count_drops_its_molecule_until_a_charge_is_stated(tmp_path):
    study = write_study(tmp_path, levels={}, targets=[], baselines=None, sizes=[])
    write_xyz(tmp_path / "molecules.xyz", [g2("H2O"), g2("OH"), g2("N")])
    first, radical, atom = as_read(study).status
    assert (first, atom) == ("used", "used")
    assert "`charge: 0`" in radical
    edit_study(study, molecules={"path": "molecules.xyz", "charge": 0})
    levels = as_read(study)
    assert levels.status == ["used"] * 3
    assert [molecule.multiplicity for molecule in levels.molecules] == [1, 2, 4]


def test_a_stated_spin_outranks_the_default_and_may_agree_with_a_table(tmp_path):
    study = write_study(tmp_path, levels={}, targets=[], baselines=None, sizes=[])
    write_xyz(tmp_path / "molecules.xyz", [g2("O2")], lambda _: "id=O2 spin=2")
    (tmp_path / "states.csv").write_text("id,m\nO2,3\n")
    for multiplicity in (1, {"table": "states.csv", "column": "m"}):
        edit_study(study, molecules={"path": "molecules.xyz", "multiplicity": multiplicity})
        assert as_read(study).molecules[0].multiplicity == 3


def test_a_level_under_a_key_with_two_values_is_refused(tmp_path):
    study = write_study(tmp_path, levels={"high": {"column": "E"}}, baselines=None, sizes=[])
    write_xyz(tmp_path / "molecules.xyz", [g2("H2O")], lambda _: "E=-230 e=-220")
    with pytest.raises(Refusal, match=r"line 1.*E=-230 and e=-220"):
        as_read(study)
