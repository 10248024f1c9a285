import fcntl

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltaml.storage import hdf

RECORD = {"a": np.arange(6.0).reshape(2, 3), "none": np.zeros((0, 3)), "one": np.array(2), "ids": ["007", "é"]}


def test_a_record_comes_back_and_is_plain_hdf5(tmp_path):
    hdf.write(tmp_path / "file.h5", RECORD)
    np.testing.assert_equal(hdf.read(tmp_path / "file.h5"), RECORD)
    with h5py.File(tmp_path / "file.h5") as file:
        assert file["a"][1, 2] == 5


@given(share=st.floats(0, 0.999), cut=st.booleans())
def test_any_damage_is_noticed(tmp_path_factory, share, cut):
    path = tmp_path_factory.mktemp("damage") / "file.h5"
    hdf.write(path, RECORD)
    data = bytearray(path.read_bytes())
    place = int(share * len(data))
    data[place] ^= 1
    path.write_bytes(data[:place] if cut else data)
    with pytest.raises(hdf.Damaged):
        hdf.read(path)


def test_a_file_that_cannot_be_locked_is_read(tmp_path):
    hdf.write(tmp_path / "file.h5", RECORD)
    with (tmp_path / "file.h5").open("rb") as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        np.testing.assert_equal(hdf.read(tmp_path / "file.h5"), RECORD)
