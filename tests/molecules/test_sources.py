import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltaml.errors import Refusal
from deltaml.molecules import sources

MEMBERS = {
    "set/m10.xyz": b"ten",
    "set/m2.XYZ": b"two",
    "set/deep/m1.xyz.gz": gzip.compress(b"one", mtime=0),
    "set/LICENSE": b"",
    "set/table.csv": b"",
    "set/._m2.xyz": b"",
    "set/.hidden/m3.xyz": b"",
    "__MACOSX/set/m2.xyz": b"",
}
WANTED = [("deep/m1.xyz.gz", b"one"), ("m2.XYZ", b"two"), ("m10.xyz", b"ten")]
ARCHIVES = ["a.zip", "a.tar", "a.tar.gz", "a.tar.xz", "a.tar.bz2"]


def pack(path, members=MEMBERS):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return path
    with tarfile.open(path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:]}") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def read(path):
    return [(source.name, b"".join(source.blocks())) for source in sources.contents(path)]


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "run [1]"
    for name, data in MEMBERS.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def test_folder_gives_its_molecule_files_in_natural_order(folder):
    (folder / "set/deep/loop").symlink_to(folder)
    assert read(folder) == WANTED
    assert sources.files(folder) == [folder / "set" / name for name, _ in WANTED]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("set/m*", ["m2.XYZ", "m10.xyz"]),
        ("**/*", ["m1.xyz.gz", "m2.XYZ", "m10.xyz"]),
        ("set/*.csv", ["table.csv"]),
        ("set/LICENSE", ["LICENSE"]),
    ],
)
def test_globs_and_names(folder, pattern, names):
    assert [file.name for file in sources.files(folder / pattern)] == names


@pytest.mark.parametrize("name", ["absent.xyz", "*.xyz", ".", "x" * 5000, "a\0b"], ids=range(5))
def test_nothing_to_read_is_refused(tmp_path, name):
    with pytest.raises(Refusal):
        sources.files(tmp_path / name)


@pytest.mark.parametrize("held", [0, 1 << 20])
@pytest.mark.parametrize("name", ARCHIVES)
def test_archive_is_read_like_its_folder(tmp_path, monkeypatch, name, held):
    monkeypatch.setattr(sources, "_HELD_BYTES", held)
    assert read(pack(tmp_path / name)) == [(f"{name}/set/{member}", data) for member, data in WANTED]
    assert [file.name for file in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("xz", lzma), ("bz2", bz2)])
def test_compressed_file(tmp_path, suffix, module):
    path = tmp_path / f"a.xyz.{suffix}"
    path.write_bytes(module.compress(b"text"))
    assert read(path) == [(path.name, b"text")]
    path.write_bytes(module.compress(b"text")[:-5])
    with pytest.raises(Refusal, match=f"{path.name}: damaged"):
        read(path)


def test_tar_cut_between_members_is_refused(tmp_path):
    path = pack(tmp_path / "a.tar")
    path.write_bytes(path.read_bytes()[:1024])
    with pytest.raises(Refusal, match="damaged"):
        read(path)


@pytest.mark.parametrize("limit", ["MAX_ARCHIVE_BYTES", "MAX_MEMBERS", "MAX_FILE_BYTES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(sources, limit, 2)
    with pytest.raises(Refusal, match=r"a\.zip.*: more than"):
        read(pack(tmp_path / "a.zip"))


def test_a_declared_size_is_refused_before_anything_is_read(tmp_path, monkeypatch):
    with (tmp_path / "a.xyz").open("wb") as sparse:
        sparse.truncate(sources.MAX_FILE_BYTES + 1)
    with pytest.raises(Refusal, match="more than 16 GiB"):
        sources.files(tmp_path / "a.xyz")
    header = tarfile.TarInfo("a.xyz")
    header.size = sources.MAX_ARCHIVE_BYTES + 1
    (tmp_path / "a.tar").write_bytes(header.tobuf())
    with pytest.raises(Refusal, match="more than 2 GiB"):
        read(tmp_path / "a.tar")
    path = pack(tmp_path / "a.zip", {"a.xyz": b"1", "b.xyz": b"x" * 100})
    monkeypatch.setattr(sources, "MAX_ARCHIVE_BYTES", 50)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(Refusal, match="more than"):
        read(path)


def test_unpacking_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 1000)
    (tmp_path / "a.xyz.gz").write_bytes(gzip.compress(b"\n" * 2000))
    with pytest.raises(Refusal, match="more than"):
        read(tmp_path / "a.xyz.gz")


@pytest.mark.parametrize("held", [0, 1 << 20])
@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_an_entry_cannot_write_outside_its_folder(tmp_path, monkeypatch, name, held):
    (inner := tmp_path / "outer/inner").mkdir(parents=True)
    (kept := tmp_path / "kept.xyz").write_bytes(b"mine")
    monkeypatch.chdir(inner)
    monkeypatch.setattr(sources, "_HELD_BYTES", held)
    names = ["../up.xyz", "../../kept.xyz", str(kept), "a/../../b.xyz", "..\\c.xyz"]
    path = pack(inner / name, dict.fromkeys(names, b"theirs"))
    before = sorted(tmp_path.rglob("*"))
    assert {data for _, data in read(path)} == {b"theirs"}
    assert (sorted(tmp_path.rglob("*")), kept.read_bytes()) == (before, b"mine")


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_an_entry_cannot_read_outside_its_archive(tmp_path, kind):
    (tmp_path / "kept.xyz").write_bytes(b"mine")
    link = tarfile.TarInfo("a.xyz")
    link.type, link.linkname = kind, str(tmp_path / "kept.xyz")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(link)
    with pytest.raises(Refusal, match="is a link"):
        read(tmp_path / "a.tar")


@pytest.mark.parametrize(
    ("data", "message"),
    [("1\n".encode("utf-16"), "line 1: binary data or UTF-16"), (b"1\n" + b"x" * (2 << 20), "line 2: longer than")],
    ids=["utf-16", "long line"],
)
def test_bytes_that_are_not_lines(data, message):
    with pytest.raises(Refusal, match=message):
        list(sources.Source("a.xyz", lambda: io.BytesIO(data)).lines())


@given(st.lists(st.text("aé ", max_size=3), min_size=1), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(8, 12))
def test_lines_do_not_depend_on_block_boundaries(lines, end, block):
    data = end.join([*lines, "last"]).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "MAX_LINE_BYTES", block)
        assert list(sources.Source("a.xyz", lambda: io.BytesIO(data)).lines()) == [*lines, "last"]


@pytest.mark.parametrize("name", ARCHIVES)
@given(place=st.floats(0, 1), junk=st.binary(max_size=4), cut=st.booleans())
def test_damaged_archive_is_read_or_refused(tmp_path_factory, name, place, junk, cut):
    path = pack(tmp_path_factory.getbasetemp() / name)
    data = path.read_bytes()
    at = int(place * len(data))
    path.write_bytes(data[:at] + junk + (b"" if cut else data[at + len(junk) :]))
    try:
        read(path)
    except Refusal as refusal:
        assert name in str(refusal)
