"""The terminal's side of messages that only a cluster or a long job gives."""

import time

from snakemake.logging import logger
from snakemake_interface_logger_plugins.common import LogEvent

from deltaml.jobs import terminal


def test_a_long_job_on_a_cluster_is_waited_for_and_its_failure_explained(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_FIRST_PAUSE", 0.01)
    monkeypatch.setattr("logging.raiseExceptions", False)  # these records lack what only the log file shows
    (log := tmp_path / "fold0.log").write_text("2030-01-01 00:00:00,000 failed: no room for the kernel\n")
    job = {"jobid": 3, "rule_name": "fits", "local": False, "log": [str(log)]}
    with terminal.Terminal(tmp_path / "snakemake.log", detail=False, quiet=False).watching():
        logger.warning("started", extra={"event": LogEvent.WORKFLOW_STARTED})
        logger.warning("job", extra=job | {"event": LogEvent.JOB_INFO})
        for _ in range(3000):
            if "waiting for fits (1)" in capsys.readouterr().err:
                break
            time.sleep(0.01)
        else:
            raise AssertionError("no reminder was shown")
        logger.error("error", extra=job | {"event": LogEvent.JOB_ERROR, "rule_msg": "Status is FAILED.\nsbatch ..."})
    assert f"A job of `fits` failed: no room for the kernel; Status is FAILED. See {log}\n" in capsys.readouterr().err
