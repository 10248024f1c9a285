"""Every set in the shared data runs from a study file, and gives the figures that its source states."""

import tarfile

import pandas as pd
import pytest
from support import CHECKOUT, tables_of, write_study

import deltaml
from deltaml.errors import Refusal
from deltaml.levels.calculation import Calculation
from deltaml.levels.store import calculate
from deltaml.molecules.datasets import DATASETS, BuiltInSet
from deltaml.storage.cache import Cache
from deltaml.study.loading import load_study

ISOMERS = "data/c7h10o2-g4mp2/qm9-C7O2H10.tar.xz"


def study_tables(folder, molecules, low, high, **keys):
    return tables_of(
        write_study(folder, molecules=molecules, levels={"low": low, "high": high}, baselines=["low"], **keys)
    )


def learns(tables):
    return tables["learning_curves"]["mae"].iloc[-1] < tables["learning_curves"]["mae"].iloc[0]


def test_table_one_on_the_same_geometry_pairs(tmp_path, shared):
    molecules = {"dataset": "c7h10o2", "source": str(shared / ISOMERS)}
    table = shared / "data/c7h10o2-g4mp2/b3lyp_same_geometry.csv"
    atoms = {"H": -0.500273, "C": -37.846772, "O": -75.064579}
    listed = {"table": str(table), "column": 3, "unit": "hartree", "atomize": True, "atoms": atoms}
    keys = {"levels": {"listed": listed}, "targets": ["g4mp2_u0", "g4mp2_h"], "baselines": ["listed"], "sizes": []}
    tables = tables_of(write_study(tmp_path, molecules=molecules, **keys))
    assert tables["shifts"]["shift"].tolist() == pytest.approx([95.93, 73.58], abs=0.01)
    assert tables["molecules"]["g4mp2_h"].min() == pytest.approx(-1933.47, abs=0.01)
    matched = tables["molecules"].dropna(subset="b3lyp_e")
    assert len(matched) == 2133  # five of the 2,138 listed pairs differ by 0.011 to 0.015 Å
    assert matched["b3lyp_e"].tolist() == pytest.approx(matched["listed"].tolist(), abs=1e-6)


def test_a_download_is_checked_by_content_and_a_wrong_one_is_not_kept(tmp_path, shared):
    with tarfile.open(shared / ISOMERS) as source, tarfile.open(tmp_path / "short.tar", "w") as short:
        for member in source.getmembers()[:50]:
            short.addfile(member, source.extractfile(member))
    read = DATASETS["c7h10o2"].read
    with pytest.raises(Refusal, match="content"):
        BuiltInSet(read, {}, (tmp_path / "short.tar").as_uri()).load(None, tmp_path / "kept")
    assert not list((tmp_path / "kept").iterdir())
    ids, _ = BuiltInSet(read, {}, (shared / ISOMERS).as_uri()).load(None, tmp_path / "kept")
    assert len(ids) == 6095


def test_qm7(tmp_path, shared):
    folder = shared / "data/qm7-pbe0-dftb3"
    low, high = ({"table": str(folder / "hof_qm7.txt"), "column": column} for column in (3, 2))
    shift = study_tables(tmp_path, {"path": str(folder / "qm7.tar.xz")}, low, high, sizes=[])["shifts"].iloc[0]
    assert shift[["shift", "mae_shifted", "count"]].tolist() == pytest.approx([104.7, 39.1, 7101], abs=0.05)


@pytest.mark.parametrize(
    ("archive", "columns", "unit", "left"),
    [
        ("amons-ni7", ("b3lypvtz", "cc2vtz"), "hartree", 1.8),
        ("amons-ni5-qmc", ("B3LYP", "QMC_B3LYP"), "kcal/mol", 2.23),
    ],
)
def test_total_energies_get_an_offset_for_each_element(tmp_path, shared, archive, columns, unit, left):
    low, high = ({"column": column, "unit": unit, "kind": "total"} for column in columns)
    tables = study_tables(tmp_path, {"path": str(shared / f"data/qmc-amons/{archive}.tar.xz")}, low, high, sizes=[300])
    assert tables["shifts"]["mae_shifted"][0] == pytest.approx(left, abs=0.05)
    assert learns(tables)
    if archive == "amons-ni7":
        assert tables["splits"]["group"].nunique() == 567


def test_pm7_agrees_with_the_published_closed_shell_values(tmp_path, shared):
    folder = shared / "data/pruned-hof"
    molecules = {"path": str(folder / "1694prunedHOF_geom_01.xyz.xz"), "ids": "frame", "sample": 60, "charge": 0}
    high = {"table": str(folder / "SI_review_23_12_2020.txt"), "id_column": "Sl", "column": "PM7", "kind": "formation"}
    found = study_tables(tmp_path, molecules, {"compute": "pm7", "geometry": "pm7"}, high, sizes=[])["molecules"]
    closed = found.query("status == 'used' and multiplicity == 1")
    assert (closed["low"] - closed["high"]).abs().median() < 0.05


def test_pm7_finds_the_ground_state_of_diethyl_sulfate(tmp_path, shared):
    sulfate = deltaml.read_molecules(shared / "data/pruned-hof/1694prunedHOF_geom_01.xyz.xz", ids="frame")[1196]
    sulfate.positions = calculate(Cache(tmp_path), Calculation.of("pm7", "relax"), [sulfate])[0].arrays["positions"]
    found = calculate(Cache(tmp_path), Calculation.of("pm7"), [sulfate])[0]
    assert found.arrays["value"] == pytest.approx(-176.29, abs=0.02)


def test_cations_after_a_short_conversion(tmp_path, shared):
    table = pd.read_csv(shared / "data/qm9-g4mp2-3405/ip_molecules_3405_paper.csv.xz", nrows=150)
    with (tmp_path / "cations.xyz").open("w") as file:
        for row in table.itertuples():
            count, _, atoms = row.xyz_oxidized.split("\n", 2)
            print(count, f"id={row.filename} g4mp2={row.u0_oxidized_g4mp2}", atoms, sep="\n", file=file)
    high = {"column": "g4mp2", "unit": "hartree", "kind": "total"}
    tables = study_tables(tmp_path, {"path": "cations.xyz", "charge": 1}, {"compute": "pm7"}, high, sizes=[])
    assert set(tables["molecules"]["multiplicity"]) == {2}
    assert tables["molecules"]["low"][0] == pytest.approx(-17.9 + 12.6 * 23.06, abs=30)  # methane's heat + ionisation


def test_larger_molecules_after_a_short_conversion(tmp_path, shared):
    table = pd.read_json(shared / "data/g4mp2-heavy/sugar_data.json", lines=True)
    (tmp_path / "heavy.xyz").write_text("\n".join(table["xyz"]))
    table.assign(id=table.index + 1)[["id", "u0_atom", "g4mp2_atom"]].to_csv(tmp_path / "heavy.csv", index=False)
    low, high = ({"table": "heavy.csv", "column": name, "unit": "hartree"} for name in ("u0_atom", "g4mp2_atom"))
    tables = study_tables(tmp_path, {"path": "heavy.xyz", "ids": "frame"}, low, high, sizes=[40])
    assert tables["shifts"].loc[0, ["shift", "mae_shifted"]].tolist() == pytest.approx([-9.18, 5.44], abs=0.01)
    assert learns(tables)


@pytest.mark.parametrize("path", sorted((CHECKOUT / "config").glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_studies_are_valid(path):
    assert load_study(path).recipes


def test_local_learns_heats_of_formation_of_many_elements(tmp_path, shared):
    folder = shared / "data/pruned-hof"
    molecules = {"path": str(folder / "1694prunedHOF_geom_01.xyz.xz"), "ids": "frame", "sample": 250, "charge": 0}
    high = {"table": str(folder / "SI_review_23_12_2020.txt"), "id_column": "Sl", "column": "Expt", "kind": "formation"}
    keys = {"levels": {"pm7": {"compute": "pm7"}, "gfn2": {"compute": "gfn2"}, "high": high}, "models": ["local"]}
    tables = tables_of(write_study(tmp_path, molecules=molecules, baselines=[["pm7", "gfn2"]], sizes=[160], **keys))
    assert tables["predictions"]["predicted"].notna().all()
    assert learns(tables)
