"""What `deltaml run` shows while Snakemake works: progress and failures. All else goes to the study's log."""

import logging
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from threading import Event, Thread
from time import monotonic
from typing import Any

from snakemake.logging import DefaultFormatter, logger
from snakemake_interface_logger_plugins.common import LogEvent

from deltaml.jobs.running import logged_cause

_FIRST_PAUSE = 30  # seconds between reminders of what is running
_LONGEST_PAUSE = 900
_GROWTH = 1.25
_ECHOES = re.compile("Exiting because a job execution failed|At least one job did not complete")
_ENDING = re.compile(r"CalledProcessError.*(died with <Signals\.\w+|exit status \d+)", re.S)


class Terminal:
    """A filter for Snakemake's logger, which lets all pass until jobs are to be run, as flags like --summary need.

    With `detail`, Snakemake keeps the terminal throughout. A `quiet` terminal shows only warnings and failures.
    """

    def __init__(self, log: Path, *, detail: bool, quiet: bool) -> None:
        self.began = False
        self._log = log
        self._detail = detail
        self._quiet = quiet or detail
        self._file = logging.FileHandler(log, "w", "utf-8", delay=True, errors="backslashreplace")
        self._file.setFormatter(DefaultFormatter())
        self._running: dict[int, Any] = {}
        self._seen: set[str] = set()
        self._done = 0
        self._total = 0
        self._start = monotonic()
        self._ended = Event()
        self._ending = ""

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Take Snakemake's messages during the block."""
        logger.addFilter(self)
        Thread(target=self._remind, daemon=True).start()
        try:
            yield
        finally:
            self._ended.set()
            logger.removeFilter(self)
            with suppress(OSError):
                self._file.close()

    def filter(self, record: Any) -> bool:
        """Log and show a record, and say whether Snakemake should do so too."""
        event = getattr(record, "event", None)
        if event == LogEvent.WORKFLOW_STARTED:
            self.began = True
        if not self.began:
            return not str(record.msg).startswith("Assuming unrestricted shared filesystem")
        if record.msg or event == LogEvent.PROGRESS:
            with suppress(OSError):  # a full disk is reported by the job that meets it
                self._log.parent.mkdir(parents=True, exist_ok=True)
                self._file.handle(record)
        if not self._detail:
            self._show(event, record)
        return self._detail

    def _show(self, event: LogEvent | None, record: Any) -> None:
        text = str(record.msg)
        if event == LogEvent.RUN_INFO:
            self._total = getattr(record, "stats", {}).get("total", 0)
        elif event == LogEvent.JOB_INFO and record.rule_name != "all":
            self._running[record.jobid] = record
            if record.rule_name not in self._seen:
                self._seen.add(record.rule_name)
                self._status(record.rule_name)
        elif event == LogEvent.JOB_FINISHED:
            self._running.pop(record.job_id, None)
            self._done += 1
        elif event == LogEvent.JOB_ERROR:
            _say(self._failure(record))
        elif event == LogEvent.ERROR and (ending := _ENDING.search(text)):
            self._ending = ending[1].replace("<Signals.", "")
        elif record.levelno >= logging.WARNING:
            if not _ECHOES.search(text) and text not in self._seen:
                self._seen.add(text)
                _say(text.strip())
        elif text.startswith("Nothing to be done") and not self._quiet:
            _say("Nothing to be done: the results are up to date")

    def _failure(self, record: Any) -> str:
        """A job on this machine has printed its cause itself, unless it was killed."""
        job = self._running.pop(record.jobid, None)
        causes = [(record.rule_msg or "").partition("\n")[0], self._ending]
        if record.log and not (job and job.local):
            causes.insert(0, logged_cause(Path(record.log[0])))
        if self._ending.endswith(("SIGKILL", "status 137")):
            causes.append("perhaps it ran out of memory")
        self._ending = ""
        message = f"A job of `{record.rule_name}` failed"
        if explanation := "; ".join(cause.rstrip(". ") for cause in causes if cause):
            message += f": {explanation}"
        return f"{message}. See {' and '.join(record.log)}"

    def _status(self, doing: str) -> None:
        if not self._quiet:
            elapsed = timedelta(seconds=round(monotonic() - self._start))
            _say(f"[{elapsed}, {self._done}/{self._total} jobs] {doing}")

    def _remind(self) -> None:
        pause: float = _FIRST_PAUSE
        while not self._ended.wait(pause):
            pause = min(pause * _GROWTH, _LONGEST_PAUSE)
            if rules := Counter(job.rule_name for job in list(self._running.values())):
                self._status("waiting for " + ", ".join(f"{rule} ({count})" for rule, count in rules.items()))


def _say(text: str) -> None:
    """A whole line, over any progress bar that a job has drawn."""
    erase_line = "\r\033[K" if sys.stderr.isatty() else ""
    print(erase_line + text, file=sys.stderr, flush=True)
