"""A fit that is too large for its memory budget, in jobs of its own."""

import numpy as np
from support import command, edit_study, published, tables_of
from threadpoolctl import threadpool_limits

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


def test_its_kernel_is_split_across_jobs_and_then_removed(tmp_path, monkeypatch):
    study = tmp_path / "study.yaml"
    study.write_text(STUDY)
    command(tmp_path, "run", study, "--cores", "1")
    logs = [log.read_text() for log in (tmp_path / "results/trial/logs/solves").iterdir()]
    assert sorted(log.count("/solves/") for log in logs) == [0, 1, 1, 2]  # solve, sketch, and three pieces
    assert not list((tmp_path / "results/.cache/solves").iterdir())
    assert published(tmp_path, "fits")["solver"].tolist() == ["iterative"]
    edit_study(study, cache=str(tmp_path / "other"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # as in the run: the order of its sums steers the solver
    with threadpool_limits(1):
        alone = tables_of(study)["predictions"]["predicted"]
    np.testing.assert_allclose(published(tmp_path, "predictions")["predicted"], alone, atol=1e-4)
