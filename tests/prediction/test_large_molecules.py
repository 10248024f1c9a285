"""One molecule of 993 atoms among small ones, under `paper`."""

from itertools import product

import numpy as np
import pytest
from support import command, g2, small_molecules, write_study, write_xyz

from deltaml.descriptors.padding import check_padding
from deltaml.molecules.molecule import Molecule


def water_cluster(count):
    water = g2("H2O")
    sites = 3.1 * np.array(list(product(range(7), repeat=3)))[:count]
    return Molecule("cluster", np.tile(water.numbers, count), (sites[:, None] + water.positions).reshape(-1, 3))


def test_it_costs_its_own_row_alone(tabled, deltaml_in, tmp_path):
    small = small_molecules(80)[60:]
    write_xyz(tmp_path / "mixed.xyz", [water_cluster(331), *small])
    (tmp_path / "energies.csv").write_text((tabled / "energies.csv").read_text() + "cluster,-70000,\n")
    common = ("--table", "energies.csv", "-o", "out.csv")
    alone = deltaml_in(tmp_path, "predict", tabled / "model.h5", tabled / "new.xyz", *common)
    mixed = deltaml_in(tmp_path, "predict", tabled / "model.h5", "mixed.xyz", *common)
    assert np.isnan(mixed["predicted"][0])
    assert "993 atoms are too many" in mixed["status"][0]
    assert mixed["predicted"][1:].tolist() == pytest.approx(alone["predicted"].tolist(), abs=1e-6)


@pytest.mark.parametrize("arguments", [("run", "study.yaml"), ("train", "study.yaml", "-o", "model.h5")])
def test_a_study_is_refused_with_its_name(tmp_path, arguments):
    write_study(tmp_path, models=["paper"])
    write_xyz(tmp_path / "molecules.xyz", [*small_molecules(60), water_cluster(331)])
    message = command(tmp_path, *arguments, succeeds=False).stderr
    assert "993 atoms of `cluster`" in message
    assert "Use the model `local`" in message


def test_only_padding_out_of_proportion_is_refused():
    water, medium, large = g2("H2O"), water_cluster(66), water_cluster(331)
    check_padding([large] * 100)
    check_padding([water] * 10_000 + [medium])
    with pytest.raises(ValueError, match="993 atoms"):
        check_padding([water] * 100 + [large])
