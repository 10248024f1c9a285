import bz2
import contextlib
import csv
import gzip
import io
import lzma

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltaml.errors import Refusal
from deltaml.sheets import records
from deltaml.sheets.sheet import scan_sheet

CLEAN = "id,low,high\na,-1.5,-2.25\nb,3.5,4.75\n"
ROWS = [("a", "-1.5", "-2.25"), ("b", "3.5", "4.75")]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("sheet") / "t.csv"

    def read(content, columns=("low", "high"), **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = scan_sheet(path, columns, **options)
        rows = [row for row in table.rows if not row.aside]
        if faulty := next((row for row in rows if row.fault), None):
            raise Refusal(f"{table.place(faulty)}: {faulty.fault}")
        return [(row.id, *row.cells) for row in rows]

    return read


def workbook(formats=(), **pages):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in pages.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
        for cell, number_format in formats:
            page[cell].number_format = number_format
    book.save(stream := io.BytesIO())
    return stream.getvalue()


DRESSINGS = {
    "plain": lambda text, s: text,
    "crlf and bom": lambda text, s: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text, s: text.replace("\n", "\r"),
    "titles": lambda text, s: f"Energies at low and high level, 2024\nbatch 2{s}{s}\n\n" + text,
    "comments": lambda text, s: '# one, "two\n' + text.replace("\nb", f"\n# c{s}1.5{s}2.5\nb"),
    "empty rows": lambda text, s: text.replace("\n", f"\n\n{s}{s}\n"),
    "trailing separators": lambda text, s: text.replace("\n", s + "\n"),
    "repeated header": lambda text, s: text.replace("\nb", f"\nid{s}low{s}high\nb"),
    "commented header": lambda text, s: "# " + text,
    "footer": lambda text, s: text + f"Mean{s}1.0{s}1.25\n\nWritten on 3 May by a script\n",
    "sep line": lambda text, s: f"sep={s}\n" + text,
    "padding": lambda text, s: text.replace(s, f"\xa0{s} ").upper().replace("A", "a").replace("B", "b"),
    "no header": lambda text, s: text.partition("\n")[2],
}


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " "])
@pytest.mark.parametrize("dressing", DRESSINGS)
def test_dressings_give_the_clean_result(read, separator, dressing):
    text = DRESSINGS[dressing](CLEAN.replace(",", separator), separator)
    assert read(text, [2, 3]) == ROWS
    if dressing != "no header":
        assert read(text) == ROWS
    if separator != ",":
        assert read(text.replace(".", ","), [2, 3]) == ROWS


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(CLEAN.encode()),
        lzma.compress(CLEAN.encode()),
        bz2.compress(CLEAN.encode()),
        "| id | low | high |\n|---|--:|--:|\n| a | -1.5 | -2.25 |\n| b | 3.5 | 4.75 |\n",
        ",key,low,high\n0,a,-1.5,-2.25\n1,b,3.5,4.75\n",
        ",low,high\na,-1.5,-2.25\nb,3.5,4.75\n",
        "high,low,Molecule\n-2.25,-1.5,a\n4.75,3.5,b\n",
        "id,low,high\n,eV,eV\na,-1.5,-2.25\nb,3.5,4.75\n",
        "id,low,high,note\na,-1.5,-2.25\nb,3.5,4.75,rerun\n",
        "id,LOW,low,high\na,0,-1.5,-2.25\nb,0,3.5,4.75\n",
        'id,note,low,high\na,"x;\n# y, 1.5",-1.5,-2.25\nb,,3.5,4.75\n',
        "id\t\tlow\thigh\na\t-1.5\t-2.25\nb\t\t\t3.5\t4.75\n",
    ],
    ids=range(12),
)
def test_layouts(read, content):
    assert read(content) == ROWS


def test_aligned_names_keep_their_spaces(read):
    text = "name          low level   high\nacetic acid   -1.5   -2.25\ncompound 2     3.5    4.75\n"
    assert read(text, ["low level"]) == [("acetic acid", "-1.5"), ("compound 2", "3.5")]
    with pytest.raises(Refusal, match=r"line 4: .*shifted"):
        read(text + "compound 3            4.75\n", ["low level"])


def test_data_is_not_taken_for_a_header(read):
    assert read("a,FAILED\nb,1.5\n", [2]) == [("a", "FAILED"), ("b", "1.5")]
    assert read("a,1,ion\nb,0,molecule\nc,0,ion\n", [2]) == [("a", "1"), ("b", "0"), ("c", "0")]


def test_text_columns_and_blanks(read):
    text = "id,group\nNA,Na\nb,N/A\nc,set 1\nd,-\n"
    assert read(text, ["group"]) == read(text, [2]) == [("NA", "Na"), ("b", ""), ("c", "set 1"), ("d", "")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "0,5"], ["1.234", "0.5"]),
        (["1,234", "987.5"], ["1234", "987.5"]),
        (["1.234", "2.345,5"], ["1234", "2345.5"]),
        (["1.234", "2.345"], ["1.234", "2.345"]),
        (["-1,234.5", "1,234,567"], ["-1234.5", "1234567"]),
        (["1\u202f234,5", "1'234,5", "1,5e-3"], ["1234.5", "1234.5", "1.5e-3"]),
        (["1,234", "2,345"], None),
        (["1,234", "1,5", "2.5"], None),
        (["-224.371", "-506,9054"], None),
    ],
)
def test_decimal_marks(read, cells, expected):
    text = "id;low\n" + "".join(f"m{i};{cell}\n" for i, cell in enumerate(cells))
    if expected:
        assert [cell for _, cell in read(text, ["low"])] == expected
    else:
        with pytest.raises(Refusal, match=r"line 2: .* may be"):
            read(text, ["low"])


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("", [2], "empty"),
        ("id,low\n", ["low"], "line 1: .*no rows"),
        (CLEAN, ["hihg"], "line 1: .*nearest is `high`"),
        (CLEAN, [4], "no column 4"),
        (CLEAN, [0], "no column 0"),
        ("a,1.5\n", ["low"], "no header"),
        ("id,low,low\na,1,2\n", ["low"], "columns 2 and 3"),
        (",low\n0,1.5\n1,2.5\n", ["low"], "no column of ids"),
        (CLEAN.replace(".", ","), ["low"], "line 2: 5 cells .*Decimal commas"),
        ("a,-1,5\nb,3,5\n", [2], "decimal marks"),
        (CLEAN + "c,-1,5,\n", ["low"], "line 4: 4 cells"),
        (CLEAN + "c,1.5\n", ["low"], "line 4: 2 cells"),
        (CLEAN.replace(",", " ") + "c 1.5\n", ["low"], "line 4: 2 cells"),
        (CLEAN + "id,high,low\nc,1.5,2.5\n", ["low"], "line 4: a second header"),
        (CLEAN + 'c,"1.5,2\nd,1,2\n', ["low"], "line 4: a quote"),
        (CLEAN.encode("utf-16"), ["low"], "UTF-16"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], ["low"], "cannot be read"),
        (b"PK\x03\x04 broken", ["low"], "xlsx"),
    ],
)
def test_refusals(read, content, columns, message):
    with pytest.raises(Refusal, match=r"t\.csv.*" + message):
        read(content, columns)


def test_paths_that_are_no_file(tmp_path):
    for path, message in [(tmp_path, "folder"), (tmp_path / "absent.csv", "no such file")]:
        with pytest.raises(Refusal, match=message):
            scan_sheet(path, [2])


def test_size_limit(read, monkeypatch):
    monkeypatch.setattr(records, "MAX_BYTES", 10_000)
    for content in (CLEAN * 1000, gzip.compress(CLEAN.encode() * 1000), workbook(a=[["x" * 20_000]])):
        with pytest.raises(Refusal, match="limit"):
            read(content)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN + "c,1,2\n" * 100,
        "id,low,high" + ",x" * 500 + "\n" + "a,1.5,2.5\n" * 3,
        workbook(a=[["id", "low", "high"], *[["a", 1, 2]] * 100]),
        workbook(a=[["id", "low", "high"], {"A": "a", "XFD": 1}]),
    ],
    ids=["long", "padded", "long workbook", "sparse workbook"],
)
def test_a_table_past_its_lines_or_cells_is_refused_and_never_cut(read, monkeypatch, content):
    monkeypatch.setattr(records, "MAX_LINES", 50)
    monkeypatch.setattr(records, "MAX_CELLS", 1000)
    with pytest.raises(Refusal, match="limit of 50 lines or 1,000 cells"):
        read(content)


def test_workbook(read):
    content = workbook(
        [("A3", "000")],
        notes=[["About", "this file"]],
        first=[["Energies"], ["id", "low", "high"], [7, -1.234, "=B3*2"], [8, "2,5"]],
        second=[["id", "low", "high"], ["a", 1, 2]],
    )
    assert read(content) == [("007", "-1.234", "=B3*2"), ("8", "2.5", "")]
    assert read(content, sheet="Second") == [("a", "1", "2")]
    with pytest.raises(Refusal, match="no sheet `third`; it has notes, first, second"):
        read(content, sheet="third")


@given(
    st.dictionaries(
        st.from_regex(r'm[a-c0-9 ,;|"\n-]{0,6}x', fullmatch=True),
        st.floats(allow_nan=False, allow_infinity=False),
        min_size=1,
    ),
    st.sampled_from(",;\t|"),
)
def test_what_csv_writes_is_read_back(read, values, separator):
    csv.writer(stream := io.StringIO(), delimiter=separator).writerows([("id", "low"), *values.items()])
    assert read(stream.getvalue(), ["low"]) == [(name, repr(value)) for name, value in values.items()]


PIECES = [*',;\t| \n\n\n\r"#-=\xa0\x1c', "  ", "id", "low", "a", "1", "1.5", "1,234", "sep=", "Total", "²"]
BOOK = workbook(a=[["id", "low"], ["a", 1.5]])


@settings(max_examples=400)
@given(
    st.binary()
    | st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
    | st.integers(0, len(BOOK) - 1).map(lambda i: BOOK[:i] + b"?" + BOOK[i + 1 :]),
    st.sampled_from([["low"], [2], [1], []]),
)
def test_any_content_is_read_or_refused(read, content, columns):
    with contextlib.suppress(Refusal):
        read(content, columns)
