import pandas as pd
from support import command, published, write_study


def test_screening_ranks_every_molecule_outside_the_training_set(tmp_path):
    study = write_study(tmp_path, count=90, sizes=[], models=["local"], screen={"train": 50})
    energies = pd.read_csv(tmp_path / "energies.csv")
    energies.assign(high=energies["high"].mask(energies.index >= 85)).to_csv(tmp_path / "energies.csv", index=False)
    done = command(tmp_path, "run", study, "--cores", 1)
    listed = published(tmp_path, "screening").query("status == 'ok'")
    assert len(published(tmp_path, "screening")) == 40
    assert listed["predicted"].is_monotonic_increasing
    assert listed["reference"].isna().sum() == 5
    known = listed.dropna(subset="reference")
    found = len(set(known["id"][:10]) & set(known.nsmallest(10, "reference")["id"]))
    assert published(tmp_path, "screening_recall")["found"].tolist() == [found]
    assert found >= 8
    assert f"found {found} of the true top 10" in done.stderr
