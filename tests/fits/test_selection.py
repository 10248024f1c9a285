import numpy as np
import pandas as pd
import pytest
from support import command, edit_study, last_task, tables_of, write_study

import deltaml
from deltaml.fits.covariance import covariance
from deltaml.fits.design import Design
from deltaml.fits.local import usual_prior
from deltaml.fits.selection import STRATEGIES, Pool, select


@pytest.fixture
def everyone(tmp_path):
    pipeline, recipe, task = last_task(write_study(tmp_path, count=50, models=["local"], baselines=["none"]))
    return task.training, pipeline.described(recipe.description).blocks


@pytest.fixture
def pool(everyone):
    queries, blocks = everyone
    return Pool(usual_prior(queries.sites, False), blocks, queries.take(slice(40)), queries.take(slice(40, 50)))


def given(matrix, known):
    return matrix - matrix[:, known] @ np.linalg.solve(matrix[np.ix_(known, known)], matrix[known])


def test_the_posterior_is_that_of_plain_conditioning(pool, everyone, monkeypatch):
    monkeypatch.setattr("deltaml.fits.budget.SIDE", 16)
    queries, blocks = everyone
    kernel = covariance(pool.prior, blocks, queries, queries)
    kernel += np.diag(1e-6 * kernel.diagonal() + pool.prior.noise)
    assert pool.posterior_covariance() == pytest.approx(given(kernel, list(range(40, 50)))[:40, :40], abs=1e-4)


def test_each_step_in_or_out_is_that_of_plain_conditioning(pool):
    matrix, design, known = pool.posterior_covariance(), Design(pool.posterior_covariance()), []

    def worth(place):
        free = np.setdiff1d(range(40), [*known, place])
        without = given(matrix, [other for other in known if other != place])
        return without[place, free] ** 2 @ given(matrix, known).diagonal()[free] ** -0.25 / without[place, place]

    for _ in range(2):
        for pick in design.add(12):
            assert pick == max(np.setdiff1d(range(40), known), key=worth)
            known.append(pick)
        for pick in design.drop(known, 7):
            assert pick == min(known, key=worth)
            known.remove(pick)
    design.restore(design.drop(known, len(known)))
    free = np.ix_(design.free, design.free)
    assert design.matrix[free] == pytest.approx(given(matrix, known)[free], abs=1e-8)


def test_copies_of_a_molecule_are_not_picked_together(pool):
    copies = Pool(pool.prior, pool.blocks, pool.candidates.take(np.arange(120) % 40), pool.labelled.take(slice(0)))
    picks = select(copies, 120)
    assert len(set(picks[:20] % 40)) == 20
    assert sorted(picks) == list(range(120))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_lists_are_nested_and_repeat_nothing(pool, strategy):
    everything = select(pool, 100, strategy).tolist()
    assert sorted(everything) == list(range(40))
    assert select(pool, 7, strategy).tolist() == everything[:7]


def test_a_selected_order_comes_from_the_pool_and_reads_no_label(tmp_path):
    study = write_study(tmp_path)
    random = tables_of(study)["splits"]
    edit_study(study, validation={"outer": 3, "seed": 1, "order": "selected"})
    selected = tables_of(study)["splits"]
    assert selected["id"].tolist() != random["id"].tolist()
    assert set(map(tuple, selected.to_numpy()[:, :3])) == set(map(tuple, random.to_numpy()[:, :3]))
    energies = pd.read_csv(tmp_path / "energies.csv")
    energies.assign(high=energies["high"] + np.arange(60) % 7).to_csv(tmp_path / "energies.csv", index=False)
    edit_study(study, cache="fresh")
    assert tables_of(study)["splits"].equals(selected)


def test_the_command_names_unlabelled_molecules_as_a_table_or_as_structures(tmp_path):
    study = write_study(tmp_path)
    energies = pd.read_csv(tmp_path / "energies.csv")
    energies[:20].to_csv(tmp_path / "energies.csv", index=False)
    ids = [line.split(",")[0] for line in command(tmp_path, "select", study, "-n", 5).stdout.splitlines()[1:]]
    assert len(set(ids) & set(energies["id"][20:])) == 5
    command(tmp_path, "select", study, "-n", 5, "-o", "next.xyz")
    assert [molecule.id for molecule in deltaml.read_molecules(tmp_path / "next.xyz")] == ids
    assert "only 40 lack a label" in command(tmp_path, "select", study, "-n", 41, succeeds=False).stderr


def test_with_no_labels_a_molecule_whose_features_failed_is_not_picked(tmp_path):
    study = write_study(tmp_path, count=8, targets=[], levels={}, baselines=["none"], features=["gfn2"])
    with (tmp_path / "molecules.xyz").open("a") as file:
        file.write("2\nid=uranium\nU 0 0 0\nU 0 0 2.4\n")
    done = command(tmp_path, "select", study, "-n", 8)
    assert "1 are dropped" in done.stderr
    assert "uranium" not in done.stdout
