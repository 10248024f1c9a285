"""Stored results are computed again only where they were wrong."""

import numpy as np
import pytest
from support import g2

from deltaml.levels import store
from deltaml.levels.calculation import Calculation, Outcome
from deltaml.levels.calculators import base
from deltaml.molecules.molecule import Molecule
from deltaml.storage.cache import Cache

COPPER_CHLORIDE = Molecule("CuCl", np.array([29, 17]), np.array([[0, 0, 0], [0, 0, 2.05]]))


def calculation(method, task="energy", **options):
    return Calculation.of(method, task, options=options)


@pytest.mark.parametrize(
    ("step", "earlier_folder", "kept"),
    [
        (calculation("pm7"), "pm7-energy-b5f03d1ff3c0", True),
        (calculation("pm7", "gap"), "pm7-gap-848f99b3770c", True),
        (calculation("pm7", "relax"), "pm7-relax-d5f1e1344a70", False),
        (calculation("pm6-org"), "pm6org-energy-2fb20994de63", True),
        (calculation("gfn2"), "gfn2-energy-9d71eb09365b", True),
        (calculation("gfn2", "relax"), "gfn2-relax-0bacd5623571", True),
        (calculation("hf", basis="sto-3g"), "hf-energy-12997d960d73", True),
        (calculation("b3lyp", basis="6-31g(2df,p)"), "b3lyp-energy-23fc555c8900", True),
        (calculation("pbe", basis="sto-3g", dispersion="d4"), "pbe-energy-d25fdd4d0d9d", True),
        (calculation("wb97x", basis="sto-3g"), "wb97x-energy-1910e4f87c80", True),
        (calculation("wb97x", basis="sto-3g", dispersion="d4"), "wb97x-energy-47e3de546944", False),
        (calculation("realspace"), "realspace-energy-a34d4280a20a", True),
    ],
)
def test_valid_results_keep_their_folder(monkeypatch, step, earlier_folder, kept):
    """The names are those that release 0.1.0 gives with programs of version 1.0."""
    monkeypatch.setattr(base, "_installed_version", lambda package: "1.0")
    assert (step.name == earlier_folder) == kept


@pytest.mark.parametrize(
    ("step", "molecule", "kept"),
    [
        (calculation("hf", basis="sto-3g"), g2("H2"), True),
        (calculation("hf", basis="sto-3g"), g2("H", multiplicity=2), False),
        (calculation("gfn2"), g2("H", multiplicity=2), True),
        (calculation("pm6-org"), g2("H2"), True),
        (calculation("pm6-org"), COPPER_CHLORIDE, False),
        (calculation("pm6"), COPPER_CHLORIDE, True),
    ],
)
def test_only_the_affected_molecules_of_a_folder_are_computed_again(tmp_path, step, molecule, kept):
    cache = Cache(tmp_path)
    earlier = {store._key(molecule, revision=0): Outcome({"value": np.array(123.0)})}
    store._save(cache, tmp_path / "levels" / step.name, step, earlier)
    assert (store.calculate(cache, step, [molecule])[0].arrays.get("value") == 123) == kept
