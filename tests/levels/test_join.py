import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltaml.errors import Refusal
from deltaml.sheets.join import Note, join_column

IDS = ["water", "methanol", "ethanol"]
VALUES = {"low": [-224.3712, -506.9054, -803.1427], "high": [-232.6148, -512.8391, -810.4765]}


@pytest.fixture(scope="module")
def join(tmp_path_factory):
    path = tmp_path_factory.mktemp("join") / "t.csv"

    def join(rows, ids, header="id,low\n"):
        path.write_text(header + rows, encoding="utf-8")
        return join_column(path, "low", ids)

    return join


@pytest.mark.parametrize("column", VALUES)
@pytest.mark.parametrize(
    "name",
    [
        *("clean.csv", "shuffled_rows.csv", "semicolon_decimal_comma.csv", "title_rows.csv", "empty_rows.csv"),
        *("tab_separated.tsv", "header_case_spaces.csv", "unicode_minus.csv", "leading_zeros.csv"),
    ],
)
def test_clean_cases(shared, name, column):
    joined = join_column(shared / "cases/tables" / name, column, ["001", "007", "010"] if "zeros" in name else IDS)
    assert (list(joined.values), joined.faults, joined.unmatched) == (VALUES[column], {}, [])


def test_faulty_cases(shared):
    folder = shared / "cases/tables"
    with pytest.raises(Refusal, match=r"bad_duplicate_id\.csv, lines 3 and 5: `methanol`"):
        join_column(folder / "bad_duplicate_id.csv", "high", IDS)
    extra = join_column(folder / "drop_id_without_molecule.csv", "low", IDS)
    assert list(extra.values) == VALUES["low"]
    assert extra.unmatched == [Note("drop_id_without_molecule.csv, line 3", "propanol", "no molecule with that id")]
    failed = join_column(folder / "drop_failed_cell.csv", "low", IDS)
    assert failed.faults == {1: Note("drop_failed_cell.csv, line 3", "methanol", "`low` is not a number: FAILED")}
    overflow = join_column(folder / "drop_overflow_cell.csv", "high", IDS)
    np.testing.assert_array_equal(overflow.values, [*VALUES["high"][:2], np.nan])
    assert overflow.faults[2].place == "drop_overflow_cell.csv, line 4"


@pytest.mark.parametrize(
    ("file", "column", "molecule", "value", "count"),
    [
        ("qm7-pbe0-dftb3/hof_qm7.txt", 2, "0001", -417.031, 7101),
        ("c7h10o2-g4mp2/b3lyp_same_geometry.csv", "b3lyp_electronic_hartree", "dsC7O2H10nsd_0003", -423.217193, 2138),
        ("qm9-g4mp2-3405/ip_molecules_3405_paper.csv.xz", "n_atoms", "dsgdb9nsd_000001", 5, 3405),
        ("qm9-g4mp2-3405/ip_molecules_3405_paper.csv.xz", 3, "dsgdb9nsd_000001", 5, 3405),
    ],
)
def test_real_files(shared, file, column, molecule, value, count):
    joined = join_column(shared / "data" / file, column, [molecule])
    assert (joined.values[0], len(joined.unmatched)) == (value, count - 1)


def test_real_aligned_file(shared):
    path, ids = shared / "data/pruned-hof/SI_review_23_12_2020.txt", [str(n) for n in range(1, 1695)]
    g4, pm7 = (join_column(path, column, ids, id_column="Sl") for column in ("G4", "PM7"))
    errors = np.abs(g4.values - pm7.values)
    assert (np.isfinite(errors).sum(), np.nanmean(errors)) == (1674, pytest.approx(3.80, abs=0.01))
    assert not g4.unmatched and all(note.cause.endswith("failed") for note in g4.faults.values())
    assert join_column(path, "System", ids, id_column="Sl").cells[111] == "Phosphorus (V) oxyfluoride"


def test_blank_absent_and_repeated(join):
    joined = join("a,1.5\nb,NaN\na,1.50\nMean,1.5\nEnd of table\n", ["c", "b", "a"])
    assert (joined.cells, joined.places) == (["", "", "1.5"], ["", "t.csv, line 3", "t.csv, line 2"])
    assert (joined.faults, joined.unmatched) == ({}, [])


def test_a_molecule_may_be_named_like_a_footer(join):
    assert join("a,1.5\nmae,2.5\n", ["mae"]).cells == ["2.5"]


def test_shifted_row_is_dropped_by_name(join):
    joined = join("a 1.5 2.5\nb 3.5\nc 4.5 5.5\n", ["a", "b", "c"], "id low high\n")
    assert joined.cells == ["1.5", "", "4.5"]
    assert joined.faults[1].place == "t.csv, line 3" and "shifted" in joined.faults[1].cause


@pytest.mark.parametrize(
    ("name", "molecule"),
    [("qm7/0001.xyz", "0001"), (r"C:\runs\A.LOG", "a"), ("x/set/a.xyz", "set/a"), ("'-a", "-a"), ("WATER", "water")],
)
def test_other_spellings_of_an_id(join, name, molecule):
    assert join(f"{name},1.5\n", [molecule, "other"]).cells == ["1.5", ""]


@pytest.mark.parametrize(
    ("names", "ids"),
    [(["co"], ["CO", "Co"]), (["x/a.xyz", "y/a.xyz"], ["a"]), (["C/C=C/C"], ["C"]), (["a.1"], ["a"]), (["Z"], [])],
)
def test_doubtful_ids_are_not_matched(join, names, ids):
    joined = join("z,0.5\n" + "".join(f"{name},1.5\n" for name in names), ["z", *ids])
    assert joined.cells == ["0.5"] + [""] * len(ids)
    assert [note.id for note in joined.unmatched] == names


def test_no_match_is_refused(join):
    with pytest.raises(Refusal, match=r"t\.csv, line 2: no row matches.*`a`.*`b`"):
        join("a,1.5\n", ["b"])
    with pytest.raises(Refusal, match="leading zeros"):
        join("1,1.5\n7,2.5\n", ["001", "007"])


@given(st.dictionaries(st.text("01aA", min_size=1, max_size=4), st.floats(-1e6, 1e6), min_size=1), st.data())
def test_row_order_does_not_matter(join, values, data):
    rows = data.draw(st.permutations([f"{name},{value}\n" for name, value in values.items()]))
    assert list(join("".join(rows), list(values)).values) == list(values.values())


@given(
    st.lists(st.lists(st.floats(-900, 900).map("{:.2f}".format), min_size=3, max_size=3), min_size=4, max_size=6),
    st.sampled_from([",", ";", "\t", " ", "   "]),
    st.sampled_from(["m{}", "{}", "compound {}"]),
    st.sampled_from(["lose", "add", "comma"]),
    st.data(),
)
def test_a_damaged_row_is_never_misread(join, table, separator, naming, damage, data):
    ids, truth = [naming.format(i) for i in range(len(table))], [row[1] for row in table]
    damaged, at = data.draw(st.integers(0, len(table) - 1)), data.draw(st.integers(0, 2))
    cell = table[damaged][at]
    table[damaged][at : at + 1] = {"lose": [], "add": ["7.5", cell], "comma": [cell.replace(".", ",")]}[damage]
    rows = "".join(separator.join([name, *row]) + "\n" for name, row in zip(ids, table, strict=True))
    joined = join(rows, ids, separator.join(["id", "a", "low", "b\n"]))
    for i, cell in enumerate(joined.cells):
        assert cell == truth[i] or (i == damaged and not cell and (i in joined.faults or joined.unmatched))


def test_a_quoted_position_is_refused_with_its_remedy(tmp_path):
    (tmp_path / "t.csv").write_text("id,low\nwater,-1.5\n")
    with pytest.raises(Refusal, match="without quotes"):
        join_column(tmp_path / "t.csv", "2", IDS)
