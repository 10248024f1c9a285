import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from deltaml.explore.classes import CLASSIFIERS, PROJECTIONS, Projections, cross_validate
from deltaml.explore.completion import Components, complete
from deltaml.explore.genetic import evolve
from deltaml.explore.vectors import reduced

IMAGES, DIGITS = (array[:600] for array in load_digits(return_X_y=True))
POINTS, FOLDS = reduced(IMAGES), np.arange(600) % 3


def test_lda_agrees_with_scikit_learn_and_with_lpp_on_cliques():
    peer = LinearDiscriminantAnalysis(solver="eigen").fit(POINTS, DIGITS).scalings_[:, :9]
    projections = Projections(POINTS, DIGITS, 12, repulsion=0)
    assert subspace_angles(projections.lda(9), peer).max() < 1e-4
    assert subspace_angles(projections.class_lpp(9), peer).max() < 1e-4


def test_digits_are_classified_and_repulsion_helps_onpp():
    found = cross_validate(POINTS, DIGITS, FOLDS, 12)
    accuracy = {name: np.mean(found[name] == DIGITS) for name in (*PROJECTIONS, *CLASSIFIERS)}
    assert min(accuracy.values()) > 0.75
    assert min(accuracy["lda"], accuracy["class_lpp"], accuracy["kernel"]) > 0.9
    assert np.mean(cross_validate(POINTS, DIGITS, FOLDS, 12, 0)["class_onpp"] == DIGITS) < accuracy["class_onpp"] - 0.1


def test_a_folds_classes_change_neither_its_predictions_nor_its_distances():
    changed = np.where(FOLDS == 1, (DIGITS + 1) % 2, DIGITS % 2)
    before, after = (cross_validate(POINTS, labels, FOLDS, 12) for labels in (DIGITS % 2, changed))
    for name, values in before.items():
        one, other = values[FOLDS == 1], after[name][FOLDS == 1]
        if name.endswith("_map"):
            one, other = one @ one[:5].T, other @ other[:5].T
        assert one == pytest.approx(other)


def low_rank(rows):
    rng = np.random.default_rng(0)
    return 50 + rng.normal(size=(rows, 2)) @ rng.normal(size=(2, 7)) * 10 + rng.normal(size=(rows, 7)) * 0.1


def test_all_components_fill_a_cell_by_regression():
    table = low_rank(200)
    design = np.column_stack([np.ones(200), table[:, 1:]])
    gapped = table.copy()
    gapped[:, 0] = np.nan
    expected = design @ np.linalg.lstsq(design, table[:, 0])[0]
    assert Components(table).fill(gapped, 6)[:, 0] == pytest.approx(expected, abs=1e-6)


def test_hidden_cells_show_the_rank_and_gaps_are_filled():
    table = low_rank(200)
    gapped = np.where(np.random.default_rng(1).random(table.shape) < 0.1, np.nan, table)
    gapped[0] = np.nan
    found = complete(gapped, 0)
    errors = np.nanmean(np.abs(found["errors"]), axis=(1, 2))
    assert errors[1] > 1 > 0.25 > errors[2] > 0.07  # the noise cannot be predicted
    assert np.abs(found["filled"] - table)[1:][np.isnan(gapped[1:])].mean() < 0.25


def test_the_search_beats_chance_and_reads_only_what_it_paid_for():
    points = np.random.default_rng(0).normal(size=(2000, 4))
    values = np.sum((points - 1) ** 2, axis=1)
    terms = np.column_stack([np.ones(2000), points, points**2])

    def judge(known, candidates):
        return terms[candidates] @ np.linalg.lstsq(terms[known], values[known])[0]

    order = evolve(points, values, None, judge, 40, 0)
    assert len(set(order)) == 40
    assert values.argmin() in order
    hidden = np.where(np.isin(np.arange(2000), order), values, -1e9)
    assert evolve(points, hidden, None, judge, 40, 0).tolist() == order.tolist()
    assert sorted(evolve(points[:12], values[:12], values[:12], judge, 40, 0)) == list(range(12))


def test_the_best_hints_found_the_search_and_always_reach_the_judge():
    points, hints = np.random.default_rng(0).normal(size=(5000, 4)), np.arange(5000.0)
    assert evolve(points, hints, hints, lambda known, candidates: hints[candidates], 30, 0).tolist() == list(range(30))
