"""Stored results are computed again only where they were wrong."""

import pytest

from deltaml.levels import calculators
from deltaml.levels.calculators import Calculation, program_of


def calculation(method, task="energy", **options):
    return Calculation(method, task, options=program_of(method).options | options)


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
        (calculation("realspace"), "realspace-energy-a34d4280a20a", True),
    ],
)
def test_valid_results_keep_their_folder(monkeypatch, step, earlier_folder, kept):
    """The names are those that commit 00f9c5d gives with programs of version 1.0."""
    monkeypatch.setattr(calculators, "_release", lambda package: "1.0")
    assert (step.name == earlier_folder) == kept
