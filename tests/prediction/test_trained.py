import pandas as pd
from support import g2, last_task, small_molecules, write_study, write_xyz

from deltaml.prediction.training import train


def test_total_energies_of_isomers_predict_only_their_formula(tmp_path):
    levels = {"high": {"table": "energies.csv", "column": "high", "kind": "total"}}
    study = write_study(tmp_path, 6, levels=levels, baselines=["none"], sizes=[], validation={"outer": 2})
    isomers = [molecule for molecule in small_molecules(80) if molecule.formula == "C3H8O"]
    write_xyz(tmp_path / "molecules.xyz", isomers)
    pd.DataFrame({"id": [molecule.id for molecule in isomers], "high": -122_000}).to_csv(tmp_path / "energies.csv")
    pipeline, recipe, _ = last_task(study)
    trained = train(pipeline, recipe)
    assert not trained.objection(isomers[0])
    assert "offsets" in trained.objection(g2("CH3OH"))
