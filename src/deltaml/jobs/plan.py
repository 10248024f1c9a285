"""The jobs of a study, each named by a hash of all that its result depends on.

Which jobs wait for which is stated by the rules in `workflow/rules/`, and nowhere else.
"""

import json
import math
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from deltaml.jobs.resources import Demand
from deltaml.storage import hdf
from deltaml.storage.cache import digest
from deltaml.study.schema import Study

PLAN_VARIABLE = "DELTAML_PLAN"
"""Names the stored plan, so that inputs are hashed once a run and all of its jobs see one version of the study."""

_SNAKEMAKE = 170e6  # bytes of the process that runs a job on a cluster node
_MEMORY_MARGIN = 1.25
_TIME_MARGIN = 1.7
_START_SECONDS = 20


@dataclass
class Job:
    """One job of a `rule`. Its `params` are what that rule hands to its script."""

    rule: str
    params: dict[str, Any]
    demand: Demand
    threads: int = 1

    def megabytes(self, threads: int, attempt: int = 1) -> int:
        """The memory to ask for. Each retry doubles it."""
        peak = self.demand.memory + threads * self.demand.memory_per_thread
        return math.ceil((_SNAKEMAKE + _MEMORY_MARGIN * peak) / 1e6) * 2 ** (attempt - 1)

    def minutes(self, threads: int, attempt: int = 1) -> int:
        """The time to ask for. Each retry triples it."""
        seconds = _START_SECONDS + _TIME_MARGIN * self.demand.seconds / threads**0.8
        return math.ceil(seconds / 60) * 3 ** (attempt - 1)


@dataclass
class Plan:
    """A study's jobs by name."""

    study: Study
    inputs_key: str
    jobs: dict[str, Job] = field(default_factory=dict)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A plan that `store` wrote."""
        stored = json.loads(Path(path).read_bytes())
        jobs = {name: Job(**job | {"demand": Demand(*job["demand"])}) for name, job in stored["jobs"].items()}
        return cls(Study.model_validate(stored["study"]), stored["inputs_key"], jobs)

    @property
    def folder(self) -> Path:
        """The study's results."""
        return Path("results") / self.study.name

    @property
    def pending(self) -> Path:
        """An input of `publish` that is renewed while the published files are not this study's."""
        return self.folder / "work" / "pending.txt"

    @property
    def key(self) -> str:
        """The hash of the whole study."""
        return digest(self.inputs_key, self.study.model_dump(), list(self.jobs))

    def add(self, label: str, job: Job, fingerprint: object) -> None:
        """Add a job. The `fingerprint` holds whatever its result depends on, besides its parameters."""
        name = f"{label}-{digest(job.rule, job.params, fingerprint, self.study.cache)[:16]}"
        self.jobs[name] = job

    def jobs_of(self, rule: str) -> dict[str, Job]:
        """One rule's jobs, by name."""
        return {name: job for name, job in self.jobs.items() if job.rule == rule}

    def receipt(self, rule: str, name: str = "{name}") -> str:
        """A job's output."""
        return f"{self.folder}/work/{rule}/{name}.json"

    def log(self, rule: str, name: str = "{name}") -> str:
        """A job's log."""
        return f"{self.folder}/logs/{rule}/{name}.log"

    def receipts(self) -> list[str]:
        """The output of every job."""
        return [self.receipt(job.rule, name) for name, job in self.jobs.items()]

    def published(self) -> bool:
        """Whether the files under the fixed names are this study's."""
        return all(Path(self.receipt("publish", name)).exists() for name in self.jobs_of("publish"))

    def store(self) -> None:
        """Write the plan, and name its file to this process and to those that it starts."""
        content = {
            "study": self.study.model_dump(mode="json", exclude_unset=True),
            "inputs_key": self.inputs_key,
            "jobs": {name: asdict(job) for name, job in self.jobs.items()},
        }
        path = self.folder / "work" / "plans" / f"{self.key}.json"
        hdf.replace(path, json.dumps(content, indent=1).encode())
        os.environ[PLAN_VARIABLE] = str(path)


def plans_in(folder: Path) -> list[str]:
    """The stored plans of this run that are for a study's `folder`: the Snakefile's own, or those of its modules."""
    paths = (path for name, path in sorted(os.environ.items()) if name.startswith(PLAN_VARIABLE))
    return [path for path in paths if Path(path).is_relative_to(folder)]
