"""Calculations in separate one-thread processes, so that a crash or a hang costs one molecule.

One thread each also makes a result independent of the number of cores.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import NamedTuple, Self

import numpy as np

from deltaml.errors import Refusal
from deltaml.levels.calculation import Calculation, Outcome
from deltaml.levels.calculators import Failure
from deltaml.molecules.graphs import rebonded
from deltaml.molecules.molecule import Molecule
from deltaml.storage.hdf import DISK_FULL

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_LONGEST_ALARM = 2**30  # seconds


class _Worker:
    def __init__(self, calculation: Calculation) -> None:
        self.pipe, child_end = Pipe()
        # A killed PySCF leaves its integrals on disk, so each worker has a folder that goes with it.
        parent = os.environ.get("PYSCF_TMPDIR") if calculation.calculator.package == "pyscf" else None
        self.scratch = TemporaryDirectory(prefix="deltaml-", dir=parent)
        with child_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({child_end.fileno()})"],
                pass_fds=[child_end.fileno()],
                env=os.environ | _ONE_THREAD | dict.fromkeys(("TMPDIR", "PYSCF_TMPDIR"), self.scratch.name),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C must stop the run, not be recorded as a molecule's crash
            )
        self.pipe.send(calculation)
        self.ready = False

    def receive(self) -> Outcome | OSError | None:
        """The answer that is waiting, or None if the process has died."""
        try:
            return self.pipe.recv()
        except EOFError, ConnectionError:
            return None

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.pipe.close()
        self.scratch.cleanup()


class _Assignment(NamedTuple):
    worker: _Worker
    place: int
    molecule: Molecule
    deadline: float


class Workers:
    """Up to `count` processes for one calculation, started on demand and kept until the block ends."""

    def __init__(self, calculation: Calculation, count: int) -> None:
        self.calculation = calculation
        self._count = count
        self._idle: list[_Worker] = []
        self._busy: dict[Connection, _Assignment] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        busy = [assignment.worker for assignment in self._busy.values()]
        for worker in [*self._idle, *busy]:
            worker.stop()

    def run(self, molecules: Iterable[Molecule]) -> Iterator[tuple[int, Outcome]]:
        """Each molecule's place and outcome, as it finishes. One that crashes its worker gets a second try."""
        waiting = list(enumerate(molecules))[::-1]
        crashed_once: set[int] = set()
        limit = self.calculation.time_limit
        while waiting or self._busy:
            self._assign(waiting)
            next_deadline = min(assignment.deadline for assignment in self._busy.values())
            answered = wait(list(self._busy), min(1, next_deadline - monotonic()))
            for pipe, (worker, place, molecule, deadline) in list(self._busy.items()):
                if pipe not in answered and monotonic() < deadline:
                    continue
                del self._busy[pipe]
                answer = worker.receive() if pipe in answered else None
                if answer:
                    self._idle.append(worker)
                    if isinstance(answer, OSError):
                        raise answer
                    yield place, answer
                    continue
                worker.stop()
                if pipe not in answered:
                    yield place, Outcome(failure=f"no result within the timeout of {limit:g} s", gave_up=limit)
                elif place in crashed_once:
                    yield place, Outcome(failure="the program crashed", gave_up=limit)
                else:
                    crashed_once.add(place)
                    waiting.append((place, molecule))

    def _assign(self, waiting: list[tuple[int, Molecule]]) -> None:
        """Hand out molecules from the end of `waiting`. New workers are all started first, to load side by side."""
        count = min(len(waiting), self._count - len(self._busy))
        self._idle += [_Worker(self.calculation) for _ in range(count - len(self._idle))]
        for _ in range(count):
            worker = self._idle.pop()
            place, molecule = waiting.pop()
            self._send(worker, molecule)
            self._busy[worker.pipe] = _Assignment(worker, place, molecule, monotonic() + self.calculation.time_limit)

    def _send(self, worker: _Worker, molecule: Molecule) -> None:
        try:
            if not worker.ready:
                if absence := worker.pipe.recv():
                    worker.stop()
                    raise Refusal(absence)
                worker.ready = True
            worker.pipe.send(molecule)
        except EOFError, ConnectionError:
            worker.stop()
            raise OSError(f"{self.calculation.calculator.package} could not be started") from None


def serve(file_descriptor: int) -> None:
    """A worker's life: load the program, say why if that fails, and answer molecules until the parent goes away."""
    pipe = Connection(file_descriptor)
    calculation: Calculation = pipe.recv()
    absence = calculation.calculator.absence()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    pipe.send(absence)
    while True:
        try:
            molecule = pipe.recv()
        except EOFError, ConnectionError:
            with suppress(OSError):
                Path(os.environ["TMPDIR"]).rmdir()
            os._exit(0)
        signal.alarm(int(min(calculation.time_limit, _LONGEST_ALARM)) + 5)  # ends a hang that outlives a killed parent
        answer = _answer(calculation, molecule)
        signal.alarm(0)
        pipe.send(answer)


def _answer(calculation: Calculation, molecule: Molecule) -> Outcome | OSError:
    """The outcome. A full disk is no fault of the molecule's, and comes back as an error that stops the run."""
    try:
        results = calculation.calculator.run(molecule, calculation.task)
        arrays = {name: np.asarray(result) for name, result in results.items()}
        _check(molecule, arrays)
    except Failure as failure:
        return Outcome(failure=str(failure))
    except MemoryError as error:
        return Outcome(failure=f"out of memory: {error}", gave_up=calculation.time_limit)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            return OSError(error.errno, error.strerror, error.filename or f"{calculation.method}'s scratch file")
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        return Outcome(failure=f"the program crashed ({cause})", gave_up=calculation.time_limit)
    return Outcome(arrays)


def _check(molecule: Molecule, arrays: dict[str, np.ndarray]) -> None:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise Failure("the result is not a finite number")
    if "charges" in arrays and abs(arrays["charges"].sum() - molecule.charge) > 0.1:  # neither program reports it
        raise Failure("the valence orbitals cannot hold this charge and multiplicity")
    if "positions" in arrays and rebonded(molecule, arrays["positions"]):
        raise Failure("a bond broke or formed")
