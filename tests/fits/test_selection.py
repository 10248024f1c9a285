import numpy as np
import pandas as pd
import pytest
from support import command, edit_study, pipeline_of, tables_of, write_study

import deltaml
from deltaml.fits.local import usual_prior
from deltaml.fits.selection import STRATEGIES, Pool, select


@pytest.fixture
def pool(tmp_path):
    pipeline = pipeline_of(write_study(tmp_path, count=50, models=["local"]))
    rows = pipeline.rows(pipeline.study.pairs[0])[0]
    return Pool(usual_prior(rows, False), pipeline.blocks("local", ()), rows.take(slice(40)), rows.take(slice(40, 50)))


def test_each_pick_is_that_of_plain_conditioning(pool):
    rows = pool.rows._make(map(np.concatenate, zip(pool.rows, pool.labelled, strict=True)))
    kernel, known, noise = pool.between(rows, rows), list(range(40, 50)), pool.prior.noise
    for pick in select(pool, 15):
        solved = np.linalg.solve(kernel[np.ix_(known, known)] + noise * np.eye(len(known)), kernel[known])
        left = (kernel - kernel[:, known] @ solved)[:40, :40]
        spreads = left.diagonal() + noise
        gains = (left**2 * (1 - np.eye(40))) @ spreads**-0.5 / spreads**1.2
        gains[known[10:]] = 0
        assert pick == gains.argmax()
        known.append(pick)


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
