import tracemalloc
from itertools import repeat

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltaml.errors import Refusal
from deltaml.molecules import reading, sources
from deltaml.molecules.formats import FORMATS
from deltaml.molecules.reading import Unreadable, read_frames, stream_frames

SAME_AS_CLEAN = """crlf bom tabs lower_case atomic_numbers d_exponents star_caret_exponents blank_lines no_final_newline
extra_columns extxyz_column_order atom_labels accented_comment accented_comment_latin1"""


def h2(comment="", distance=0.74):
    return f"2\n{comment}\nH 0 0 0\nH {distance} 0 0\n"


def qm9(index):
    return h2(f"gdb {index}" + " 1.0" * 15)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def assert_same(molecules, expected):
    assert [(item.id, item.numbers.tolist()) for item in molecules] == [(e.id, e.numbers.tolist()) for e in expected]
    for molecule, other in zip(molecules, expected, strict=True):
        np.testing.assert_allclose(molecule.positions, other.positions, atol=1e-6, rtol=0)


def test_clean_case(shared):
    molecules = read_frames(shared / "cases/xyz/clean.xyz")
    assert [(item.id, item.formula) for item in molecules] == [
        ("water", "H2O"),
        ("methanol", "CH4O"),
        ("ethanol", "C2H6O"),
    ]
    assert molecules[2].origin == "clean.xyz, line 14"
    assert_same(read_frames(shared / "cases/xyz/bad_bohr.xyz", unit="bohr"), molecules)


@pytest.mark.parametrize(
    ("name", "reference"),
    [*((name, "clean") for name in SAME_AS_CLEAN.split()), ("halides_upper_case", "halides_clean")],
)
def test_spelling_cases(shared, name, reference):
    assert_same(read_frames(shared / f"cases/xyz/{name}.xyz"), read_frames(shared / f"cases/xyz/{reference}.xyz"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("truncated", "14: 9 atoms announced, 7 found"),
        ("count_too_small", "24: an atom line beyond"),
        ("bohr", "1: .*probably in bohr"),
        ("same_spot", "13: two atoms at one position"),
        ("nan", "9: .*not a finite number"),
        ("unknown_element", "18: unknown element 'Qz'"),
        ("periodic", "2: a periodic cell"),
    ],
)
def test_refused_cases(shared, name, message):
    with pytest.raises(Refusal, match=f"bad_{name}.xyz, line {message}"):
        read_frames(shared / f"cases/xyz/bad_{name}.xyz")


@pytest.mark.parametrize(
    ("path", "ids", "count", "first"),
    [
        ("qm7-pbe0-dftb3/qm7.tar.xz", "auto", 7101, ("0001", "CH4")),
        ("qmc-amons/amons-ni7.tar.xz", "auto", 1846, ("frag_0001_a0001", "CH4")),
        ("qmc-amons/targets.tar.xz", "auto", 50, ("frag_0001", "C5H8N2O2")),
        ("qm9-raw-sample/xyz", "auto", 20, ("dsgdb9nsd_000001", "CH4")),
        ("pruned-hof/1694prunedHOF_geom_01.xyz.xz", "frame", 1694, ("1", "Li2")),
    ],
)
def test_real_sets(shared, path, ids, count, first):
    molecules = read_frames(shared / "data" / path, ids=ids)
    assert (len(molecules), (molecules[0].id, molecules[0].formula)) == (count, first)


@pytest.mark.parametrize(
    ("files", "ids", "expected"),
    [
        ({"a.xyz": h2("id=007 name=x") + h2("name=y") + h2("Di hydrogen")}, "auto", ["007", "y", "Di hydrogen"]),
        ({"a.xyz": h2("-1.17") + h2("0 1")}, "auto", ["1", "2"]),
        ({"a.xyz": h2("scan") + h2("scan", 0.8)}, "auto", ["1", "2"]),
        ({"a.xyz": h2("hydrogen") * 2}, "auto", ["hydrogen"]),
        ({"a.xyz": h2() * 2, "b_0.7.xyz": h2()}, "auto", ["a_1", "a_2", "b_0.7"]),
        ({"a.xyz": h2("my run"), "b.xyz": h2("my run", 0.8)}, "auto", ["a", "b"]),
        ({"a.xyz": h2("C:\\runs\\a.log"), "b.xyz": h2("0")}, "auto", ["a", "b"]),
        ({"x/a.xyz": h2(), "y/a.xyz": h2()}, "auto", ["x/a", "y/a"]),
        ({"x/a.xyz": h2(), "y/b.xyz": h2()}, "auto", ["a", "b"]),
        ({"iso_0003.xyz": qm9(3), "m14.xyz": qm9(4)}, "auto", ["iso_0003", "dsgdb9nsd_000004"]),
        ({"a.xyz": h2("id=x") * 2, "b.xyz": h2("id=x")}, "file", ["a_1", "a_2", "b"]),
        ({"a.xyz": h2("id=x") * 2, "b.xyz": h2("id=x")}, "frame", ["1", "2", "3"]),
    ],
)
def test_ids(tmp_path, files, ids, expected):
    assert [item.id for item in read_frames(write(tmp_path, files), ids=ids)] == expected


def test_unknown_suffix_named_directly_is_xyz(tmp_path):
    (molecule,) = read_frames(write(tmp_path, {"a.txt": h2("charge=1")}) / "a.txt")
    assert (molecule.id, molecule.charge, molecule.info) == ("a", 0, {"charge": "1"})


@pytest.mark.parametrize(("second", "cause"), [(h2("id=x e=1", 0.8), "geometries"), (h2("id=x e=2"), "values")])
def test_one_id_for_two_molecules_is_refused(tmp_path, second, cause):
    with pytest.raises(Refusal, match=rf"a.xyz, line 1 and a.xyz, line 5: .*{cause}.*`ids`.*`frame`"):
        read_frames(write(tmp_path, {"a.xyz": h2("id=x e=1") + second}))


@pytest.mark.parametrize(
    "files", [{"a.xyz": h2("", 1.4) + "1\n\nHe 0 0 0\n" * 5000 + h2()}, {"a.xyz": h2("", 1.4), "b.xyz": h2()}]
)
def test_step_of_a_scan_is_not_bohr(tmp_path, files):
    assert read_frames(write(tmp_path, files))[0].positions[1, 0] == 1.4


def test_stream_goes_on_after_bad_frames(tmp_path):
    text = h2("a", "nan") + "3\nb\nH 0 0 0\n" + h2("c") + h2("d", 0) + "2\ne\nN 0 0 0\nN 2.07 0 0\n" + h2("f")
    items = list(stream_frames(write(tmp_path, {"a.xyz": text, "empty.xyz": ""})))
    assert [item.id for item in items] == [*"abcdef", "empty"]
    assert [item.id for item in items if not isinstance(item, Unreadable)] == ["c", "f"]
    assert items[1].reason == "a.xyz, line 5: 3 atoms announced, 1 found."


def test_stream_memory_does_not_grow(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_LINE_BYTES", 4096)
    monkeypatch.setattr(reading, "_FRAMES_COMPARED", 10)
    monkeypatch.setattr("deltaml.molecules.checks._BATCH_PAIRS", 5000)
    peaks = []
    for count in (500, 3000):
        write(tmp_path, {"a.xyz": h2() * count})
        tracemalloc.start()
        assert sum(1 for _ in stream_frames(tmp_path)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_too_many_molecules(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_MOLECULES", 2)
    with pytest.raises(Refusal, match="more than 2 molecules"):
        read_frames(write(tmp_path, {"a.xyz": h2() * 3}))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_too_many_molecules_are_counted_and_not_parsed(tmp_path, monkeypatch, end):
    monkeypatch.setattr(reading, "MAX_MOLECULES", 300)
    frames = [f"1{end}{number}{end}H 0 0 0{end}" for number in range(400)]  # comments that look like counts
    assert len(read_frames(write(tmp_path, {"a.xyz": "".join(frames[:300])}))) == 300
    frames[5] = frames[5].replace("H", "Qz")
    with pytest.raises(Refusal, match="more than 300 molecules"):
        read_frames(write(tmp_path, {"a.xyz": "".join(frames)}))


@pytest.mark.parametrize("block", [31, 64, 2**20])
def test_one_molecule_too_many_is_counted_across_blocks(tmp_path, monkeypatch, block):
    monkeypatch.setattr(reading, "MAX_MOLECULES", 300)
    monkeypatch.setattr(sources, "MAX_LINE_BYTES", block)
    frames = [f"1\n{number}\nH 0 0 0\n" for number in range(301)]
    assert len(read_frames(write(tmp_path, {"a.xyz": "".join(frames[:300])}))) == 300
    frames[5] = frames[5].replace("H", "Qz")  # Parsing would stop here, with another message.
    with pytest.raises(Refusal, match="more than 300 molecules"):
        read_frames(write(tmp_path, {"a.xyz": "".join(frames)}))


@pytest.mark.parametrize("suffix", [".xyz", ".sdf", ".out"])
def test_endless_long_lines_stop_a_parser(suffix):
    (frame,) = FORMATS[suffix].parse(repeat("x" * 2**20))
    assert "MiB" in frame.fault[1]


PIECES = st.binary(max_size=6) | st.sampled_from(
    [piece.encode() for piece in ("\n", " ", "=", '"', ":", ",", "²", "1e999", "nan", "9" * 30, "\n1\n", "Properties=")]
)


@settings(max_examples=300)
@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.integers(0, 220), st.integers(0, 8), PIECES), max_size=6))
def test_damaged_text_is_read_or_refused(tmp_path_factory, edits):
    data = (
        h2("Properties=species:S:1:pos:R:3 id=a uhf=0 unit=bohr") + qm9(1) + "4400.\nC\nInChI=1\n" + h2("b")
    ).encode()
    for start, length, piece in edits:
        data = data[:start] + piece + data[start + length :]
    path = tmp_path_factory.getbasetemp() / "damaged.xyz"
    path.write_bytes(data)
    try:
        molecules = read_frames(path)
    except Refusal as refusal:
        assert str(refusal).startswith("damaged.xyz, line ")
    else:
        assert molecules
        assert all(item.id and np.isfinite(item.positions).all() for item in molecules)
