"""The user's text in tables and figures."""

import csv
import io
import re

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text
from support import write_study

from deltaml import cli
from deltaml.figures import draw_all
from deltaml.report.closing import closing_lines
from deltaml.sheets.join import join_column
from deltaml.sheets.output import as_csv
from deltaml.tables.files import read_table

NUMBER = re.compile(r"-[\d.]+(e[-+]\d+)?")


def formulas(text):
    """The cells that a spreadsheet may run."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    cells = (cell.strip() for row in csv.reader(io.StringIO(text, newline="")) for cell in row)
    return [cell for cell in cells if cell.startswith(tuple("=+-@")) and not NUMBER.fullmatch(cell)]


@given(st.lists(st.text("=+-@'\",;\t\r\n 1a", max_size=4), min_size=1))
@example(["=1+1", "'=1+1", "a\r=1+1", " =1", "-60", "'-60", "-1-1", "", "NA", "007", "x" * 200_000])
def test_any_text_is_no_formula_and_comes_back(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "ids.csv"
    path.write_bytes((text := as_csv([("id",), *zip(ids)])).encode())
    assert read_table(path)["id"].tolist() == ids
    assert formulas(text) == []


def test_cells_are_quoted_for_any_separator_and_negative_numbers_need_no_apostrophe():
    assert as_csv([("a;=1", "b\t=1", "-60", -1.5, float("nan"), None, True)]) == '"a;=1","b\t=1",-60,-1.5,,,True\n'


def test_every_table_is_safe_and_joins_back(awkward, monkeypatch):
    folder, given = awkward.parent, pd.read_csv(awkward.parents[1] / "energies.csv")
    monkeypatch.chdir(folder.parent)
    for line in ("train study.yaml -o model.h5", "predict model.h5 molecules.xyz --table energies.csv -o out/new.csv"):
        monkeypatch.setattr("sys.argv", ["deltaml", *line.split()])
        cli.main()
    joined = []
    for path in folder.glob("*.csv"):
        assert formulas(path.read_text("utf-8")) == [], path
        if "id" in (table := pd.read_csv(path)):
            ids = table["id"].str.replace(r"^'(?='*\s*[-=+@])", "", regex=True)  # as the manual says
            assert ids.isin(given["id"]).all(), path
            joined.append(path.stem)
    assert {"molecules", "dropped", "splits", "predictions", "maps", "clusters", "suspects", "new"} <= {*joined}
    values = join_column(folder / "molecules.csv", "</script><i>$\\high$", list(given["id"])).values
    assert values == pytest.approx(given["high"].to_numpy())


@pytest.mark.filterwarnings("error")  # matplotlib warns when a legend leaves no room for the plot
def test_figures_show_long_names_and_dollars_as_they_are(tmp_path, monkeypatch):
    names, shown = ["$\\nonsense$", "_x$^$", "long " * 30, *map(str, range(25))], set()
    numbers = {"target": "$a_b$", "model": "paper", "size": 9, "mae": 1, "mae_std": float("nan"), "reference": 1}
    rows = pd.DataFrame([numbers | {"baseline": name, "predicted": 2, "force_mae": 1} for name in names])

    def save(figure, path, **_):
        if path.name == "parity.png":
            figure.draw_without_rendering()
            assert figure.bbox.contains(*figure.axes[0].get_legend().get_window_extent().p0)
        shown.update(text.get_text() for text in figure.findobj(Text) if not text.get_parse_math())

    monkeypatch.setattr(Figure, "savefig", save)
    draw_all(rows, rows, "eV", "pm7", tmp_path)
    assert {"paper, from $\\nonsense$", "paper, from _x$^$", "$a_b$, pm7 geometries"} <= shown


def test_a_row_without_a_molecule_is_not_called_dropped(tmp_path, reported):
    study = write_study(tmp_path, sizes=[])
    table = pd.read_csv(tmp_path / "energies.csv")
    table.loc[1, "low"] = None
    table.loc[2, "id"] = "stranger"
    table.to_csv(tmp_path / "energies.csv", index=False)
    page = reported(study)
    drops, unused = page.read_text().partition('id="drops"')[2].split('id="unmatched"')
    assert "Dropped molecules: 1." in drops
    assert "stranger" not in drops
    assert "stranger" in unused
    page.parent.rename(tmp_path / "tables")
    lines = closing_lines(tmp_path, "kcal/mol").splitlines()
    assert lines[1].startswith("Dropped: 1,")
    assert lines[3].startswith("Table rows that match no molecule: 1,")
    assert lines[4].startswith("  stranger")
