"""Damaged input is read or refused: no other exception, and no warning from arithmetic."""

import gzip
import hashlib
import math
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from deltaml import read_molecules
from deltaml.errors import Refusal
from deltaml.molecules import reactions
from deltaml.prediction import file
from deltaml.sheets.join import join_column
from deltaml.storage import hdf
from deltaml.study.loading import load_study

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

XYZ = '2\nid=a charge=0 e=-1.5 Properties=species:S:1:pos:R:3 pbc="F F F"\nH 0 0 0\nF 0 0 0.92\n1\n0 2\nH 0 0 0\n'
SDF = """a
                    3D

  2  1  0  0  0  0  0  0  0  0999 V2000
    0.0000    0.0000    0.0000 O   0  0  0  0
    0.0000    0.0000    0.9700 H   0  0  0  0
  1  2  1  0
M  CHG  1   1  -1
M  END
> <e>
-1.5

$$$$
"""
TABLE = '# title\nid;low;note\na;-1.234,5;"x;y"\nb;2,25;\nMean;1;\n'
STUDY = """name: s
molecules: {path: a.xyz, charge: 0}
levels:
  pm7: {compute: pm7}
  low: &low {column: e, unit: eV}
  high: {<<: *low, kind: total, atoms: {H: -0.5}}
targets: [high]
baselines: [none, [pm7, low]]
validation: {outer: 5, holdout: 0.2}
cache: c
"""
PIECES = [
    *" \t\n\r\0,;|\"'#=:-+.*[]{}<>/\\&!~?0²é\u2028",
    *("", "nan", "1e308", "-1", "9" * 30, "x" * 300, "$$$$\n", "M  END\n", "!!bool ", "~nobody-at-all", "*low"),
]
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)) + "unit: *a60\n"


@st.composite
def mutated(draw, text):
    words = re.findall(r"[\w.-]+|.", text, re.DOTALL)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(words)))
        words[at : at + draw(st.integers(0, 2))] = [draw(st.sampled_from(PIECES + words))]
    return "".join(words)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mutations")
    (folder / "a.xyz").write_text(XYZ)
    return folder


@pytest.mark.parametrize(("name", "seed"), [("m.xyz", XYZ), ("m.sdf", SDF)], ids=["xyz", "sdf"])
@settings(max_examples=150)
@given(data=st.data())
def test_molecules(folder, name, seed, data):
    (path := folder / f"{name}.gz").write_bytes(gzip.compress(data.draw(st.just(seed) | mutated(seed)).encode()))
    with suppress(Refusal):
        for molecule in read_molecules(path):
            assert molecule.id and molecule.positions.shape == (len(molecule.numbers), 3)
            assert np.isfinite(molecule.positions).all()
            assert (molecule.numbers.sum() - molecule.charge + molecule.multiplicity) % 2 == 1


@settings(max_examples=150)
@given(mutated(TABLE))
def test_tables(folder, text):
    (folder / "t.csv").write_bytes(text.encode())
    with suppress(Refusal):
        column = join_column(folder / "t.csv", "low", ["a", "b"])
        for index, cell in enumerate(column.cells):
            assert math.isfinite(column.values[index]) == (bool(cell) and index not in column.faults)


@settings(max_examples=150)
@given(mutated(STUDY))
@example(STUDY + "unit: !!timestamp x")
@example(STUDY + "unit: &a [*a]")
@example(STUDY + ALIASES)
@example(STUDY + "sizes[: 1")
@example(STUDY + '"\\ud800": 1')
@example(STUDY.replace("cache: c", 'cache: "\\0"'))
@example(STUDY.replace("cache: c", "cache: ~nobody-at-all"))
@example(STUDY.replace("a.xyz", "~nobody-at-all"))
@example(STUDY.replace("a.xyz", "x" * 300))
def test_studies(folder, text):
    (path := folder / "study.yaml").write_bytes(text.encode())
    try:
        study = load_study(path)
    except Refusal as refusal:
        assert str(refusal).startswith(str(path))
    else:
        assert study.recipes and "\0" not in str(study.cache)


@settings(max_examples=150)
@given(mutated("a + 2 b -> 1/2 c"))
def test_reactions(text):
    with suppress(Refusal):
        found = reactions.parse(text, dict.fromkeys("abc", True))
        assert set(found) <= set("abc") and all(map(math.isfinite, found.values()))


@pytest.mark.parametrize("damage", [(b"\x89HDF", b"????"), (b'{"format"', b'["format"'), (b"metadata", b"metadatb")])
def test_a_model_file_that_is_wrong_under_a_right_checksum(tmp_path, damage):
    hdf.write(path := tmp_path / "m.h5", {"format": file.FORMAT, "version": file.VERSION})
    body = path.read_bytes()[512:].replace(*damage)
    path.write_bytes(f"deltaml sha256 {hashlib.sha256(body).hexdigest()}\n".encode().ljust(512, b"\0") + body)
    with pytest.raises(Refusal, match=r"m\.h5"):
        file.load(path)
