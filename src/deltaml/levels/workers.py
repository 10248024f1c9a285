"""Calculations in separate one-thread processes, so that a crash or a hang costs one molecule.

One thread each also makes a result independent of the number of cores.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Self

import numpy as np

from deltaml.levels.calculators import Calculation, Failure
from deltaml.molecules.graphs import rebonded
from deltaml.molecules.molecule import Molecule
from deltaml.storage.hdf import DISK_FULL

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True, slots=True)
class Outcome:
    """A calculator's arrays, or the reason why there are none.

    After a crash or a time-out, `gave_up` holds the time limit, so that a run with a longer one tries again.
    """

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    failure: str = ""
    gave_up: float = 0


class _Worker:
    def __init__(self, calculation: Calculation) -> None:
        self.pipe, theirs = Pipe()
        # A killed PySCF leaves its integrals on disk, so each worker has a folder that goes with it.
        parent = os.environ.get("PYSCF_TMPDIR") if calculation.program.package == "pyscf" else None
        self.scratch = TemporaryDirectory(prefix="deltaml-", dir=parent)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD | dict.fromkeys(("TMPDIR", "PYSCF_TMPDIR"), self.scratch.name),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C must stop the run, not be recorded as a molecule's crash
            )
        self.pipe.send(calculation)
        self.ready = False

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.pipe.close()
        self.scratch.cleanup()


class Workers:
    """Up to `count` processes for one calculation, started on demand and kept until the block ends."""

    def __init__(self, calculation: Calculation, count: int) -> None:
        self.calculation = calculation
        self._count = count
        self._idle: list[_Worker] = []
        self._busy: dict[Connection, tuple[_Worker, int, Molecule, float]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in [*self._idle, *(job[0] for job in self._busy.values())]:
            worker.stop()

    def run(self, molecules: Iterable[Molecule]) -> Iterator[tuple[int, Outcome]]:
        """Each molecule's place and outcome, as it finishes. One that crashes its worker gets a second try."""
        waiting = list(enumerate(molecules))[::-1]
        crashed: set[int] = set()
        limit = self.calculation.limit
        while waiting or self._busy:
            starting = min(len(waiting), self._count - len(self._busy))
            self._idle += [_Worker(self.calculation) for _ in range(starting - len(self._idle))]
            for _ in range(starting):
                self._start(self._idle.pop(), *waiting.pop())
            answered = wait(list(self._busy), min(1, min(job[3] for job in self._busy.values()) - monotonic()))
            for pipe, (worker, index, molecule, deadline) in list(self._busy.items()):
                if pipe not in answered and monotonic() < deadline:
                    continue
                del self._busy[pipe]
                try:
                    outcome = pipe.recv() if pipe in answered else None
                except (EOFError, ConnectionError):
                    outcome = None
                if outcome:
                    self._idle.append(worker)
                    if isinstance(outcome, OSError):
                        raise outcome
                    yield index, outcome
                    continue
                worker.stop()
                if pipe not in answered:
                    yield index, Outcome(failure=f"no result within the timeout of {limit:g} s", gave_up=limit)
                elif index in crashed:
                    yield index, Outcome(failure="the program crashed", gave_up=limit)
                else:
                    crashed.add(index)
                    waiting.append((index, molecule))

    def _start(self, worker: _Worker, index: int, molecule: Molecule) -> None:
        try:
            worker.ready = worker.ready or worker.pipe.recv()
            worker.pipe.send(molecule)
        except (EOFError, ConnectionError):
            worker.stop()
            raise OSError(f"{self.calculation.program.package} could not be started") from None
        self._busy[worker.pipe] = (worker, index, molecule, monotonic() + self.calculation.limit)


def serve(descriptor: int) -> None:
    """A worker's life: answer molecules until the parent goes away."""
    pipe = Connection(descriptor)
    calculation = pipe.recv()
    calculator = import_module(calculation.program.module)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    pipe.send(True)
    while True:
        try:
            molecule = pipe.recv()
        except (EOFError, ConnectionError):
            with suppress(OSError):
                Path(os.environ["TMPDIR"]).rmdir()
            os._exit(0)
        signal.alarm(int(min(calculation.limit, 2**30)) + 5)  # ends a hang that outlives a killed parent
        outcome: Outcome | OSError
        try:
            outcome = _checked(molecule, calculator.run(molecule, calculation))
        except Failure as failure:
            outcome = Outcome(failure=str(failure))
        except MemoryError as error:
            outcome = Outcome(failure=f"out of memory: {error}", gave_up=calculation.limit)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in DISK_FULL:  # no fault of the molecule's: stop the run
                outcome = OSError(error.errno, error.strerror, error.filename or f"{calculation.method}'s scratch file")
            else:
                cause = " ".join(f"{type(error).__name__}: {error}".split())
                outcome = Outcome(failure=f"the program crashed ({cause})", gave_up=calculation.limit)
        signal.alarm(0)
        pipe.send(outcome)


def _checked(molecule: Molecule, arrays: dict[str, np.ndarray]) -> Outcome:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise Failure("the result is not a finite number")
    if "charges" in arrays and abs(arrays["charges"].sum() - molecule.charge) > 0.1:  # neither program reports it
        raise Failure("the valence orbitals cannot hold this charge and multiplicity")
    if "positions" in arrays and rebonded(molecule, arrays["positions"]):
        raise Failure("a bond broke or formed")
    return Outcome(arrays)
