"""A fit that is too large for its memory budget, in jobs of its own."""

import numpy as np
from support import command, edit_study, published, tables_of

STUDY = """
name: trial
molecules: {dataset: qm9, sample: 1250}
targets: [b3lyp_u0]
baselines: [none]
models: [paper]
sizes: [1100]
validation: {holdout: 100, inner: 2}
memory: 9 MB
"""


def test_its_kernel_is_split_across_jobs_and_then_removed(tmp_path):
    study = tmp_path / "study.yaml"
    study.write_text(STUDY)
    command(tmp_path, "run", study, "--cores", "1")
    logs = [log.read_text() for log in (tmp_path / "results/trial/logs/solves").iterdir()]
    assert sorted(log.count("/kernels/") for log in logs) == [0, 1, 1, 2]  # solve, sketch, and three pieces
    assert len(list((tmp_path / "results/.cache/kernels").iterdir())) == 1  # the label-free tile
    assert published(tmp_path, "fits")["solver"].tolist() == ["iterative"]
    edit_study(study, cache=str(tmp_path / "other"))
    alone = tables_of(study)["predictions"]["predicted"].astype(float)
    np.testing.assert_allclose(published(tmp_path, "predictions")["predicted"], alone, atol=0.05)
