import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_study

from deltaml.errors import Refusal
from deltaml.study.loading import load_study
from deltaml.tables.routes import labels_needed, routes_table

SIZES = (100, 200, 400, 800)


def routes(study, curves):
    return routes_table(study, pd.DataFrame(curves, columns=["target", "baseline", "model", "size", "mae", "count"]))


@given(st.integers(101, 7999), st.floats(0.1, 1))
def test_a_power_law_gives_its_own_crossing(crossing, slope):
    labels, basis = labels_needed(SIZES, [(size / crossing) ** -slope for size in SIZES], 1)
    assert labels == crossing
    assert basis == ("read" if crossing <= 800 else "extrapolated")


def test_curves_that_start_below_or_never_arrive():
    assert labels_needed(SIZES, [0.9, 0.8, 0.7, 0], 1) == (100, "at most")
    assert labels_needed(SIZES, [3, 2, 2, 2.1], 1) == (None, "not reached")
    assert labels_needed(SIZES, [(size / 8100) ** -0.5 for size in SIZES], 1) == (None, "not reached")
    assert labels_needed([100], [3], 1) == (None, "not reached")
    assert labels_needed(SIZES, [0.9, 2, 1, 0.5], 1) == (400, "read")


@pytest.mark.parametrize(("low", "best"), [(0.001, "low"), (0.5, "none")])
def test_the_cheapest_route_counts_the_baseline_of_every_molecule(tmp_path, low, best):
    study = load_study(write_study(tmp_path, goal={"costs": {"high": 1, "low": low}, "molecules": 5000}))
    curves = [
        ("high", name, "paper", n, (at / n) ** 0.5, 60) for name, at in (("none", 700), ("low", 150)) for n in SIZES
    ]
    rows = routes(study, curves)
    assert rows["cost"].tolist() == pytest.approx([700, 150 + 5150 * low, 5000])
    assert rows["baseline"][rows["best"]].tolist() == [best]


def test_a_size_that_predicts_few_molecules_is_no_route(tmp_path):
    curves = [("high", "low", "paper", *point) for point in ((0, 9, 60), (4, 0.1, 3), (30, 0.9, 60))]
    assert routes(load_study(write_study(tmp_path)), curves).loc[0, ["labels", "basis"]].tolist() == [30, "at most"]


def test_a_missing_cost_is_refused(tmp_path):
    with pytest.raises(Refusal, match="cost for `low`"):
        load_study(write_study(tmp_path, goal={"costs": {"high": 1}}))
