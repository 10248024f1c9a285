"""The jobs of a study, each named by a hash of all that it depends on."""

import json
import math
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from deltaml.jobs.resources import Demand
from deltaml.storage import hdf
from deltaml.storage.cache import digest
from deltaml.study.schema import Study

PLAN_VARIABLE = "DELTAML_PLAN"
"""Names the stored plan, so that inputs are hashed once a run and all of its jobs see one version of the study."""

_SNAKEMAKE = 170e6  # bytes of the process that runs a job on a cluster node
_MEMORY_MARGIN, _TIME_MARGIN = 1.25, 1.7


@dataclass
class Job:
    """The receipts that a job waits for, what it demands, its share of cores, and the arguments of its script."""

    needs: list[str]
    demand: Demand
    threads: int = 1
    arguments: dict[str, Any] = field(default_factory=dict)

    def megabytes(self, threads: int, attempt: int = 1) -> int:
        """The memory to ask for. Each retry doubles it."""
        peak = self.demand.memory + threads * self.demand.each
        return math.ceil((_SNAKEMAKE + _MEMORY_MARGIN * peak) / 1e6) * 2 ** (attempt - 1)

    def minutes(self, threads: int, attempt: int = 1) -> int:
        """The time to ask for. Each retry triples it."""
        return math.ceil((20 + _TIME_MARGIN * self.demand.seconds / threads**0.8) / 60) * 3 ** (attempt - 1)


@dataclass
class Plan:
    """A study's jobs by rule and name."""

    study: Study
    inputs_key: str
    jobs: dict[str, dict[str, Job]] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        """The study's results."""
        return Path("results") / self.study.name

    @property
    def pending(self) -> Path:
        """An input of `publish` that is renewed while the published files are not this study's."""
        return self.folder / "work" / "pending.txt"

    def receipt(self, rule: str, name: str = "{name}") -> str:
        """A job's output."""
        return f"{self.folder}/work/{rule}/{name}.json"

    def log(self, rule: str, name: str = "{name}") -> str:
        """A job's log."""
        return f"{self.folder}/logs/{rule}/{name}.log"

    def receipts(self, *rules: str) -> list[str]:
        """The outputs of these rules, or of all."""
        return [self.receipt(rule, name) for rule in rules or self.jobs for name in self.jobs.get(rule, ())]

    def published(self) -> bool:
        """Whether the files under the fixed names are this study's."""
        return all(Path(receipt).exists() for receipt in self.receipts("publish"))

    @property
    def key(self) -> str:
        """The hash of the whole study."""
        return digest(self.inputs_key, self.study.model_dump(), self.receipts())

    def add(self, rule: str, label: str, job: Job, depends: object) -> str:
        """Add a job, and give its receipt. Its name changes with its `needs` and with whatever else it `depends` on."""
        name = f"{label}-{digest(job.needs, depends, job.arguments, self.study.cache)[:16]}"
        self.jobs.setdefault(rule, {})[name] = job
        return self.receipt(rule, name)

    def store(self) -> None:
        """Write the plan, and name its file to this process and to those that it starts."""
        jobs = {rule: {name: asdict(job) for name, job in named.items()} for rule, named in self.jobs.items()}
        study = self.study.model_dump(mode="json", exclude_unset=True)
        path = self.folder / "work" / "plans" / f"{self.key}.json"
        hdf.replace(path, json.dumps({"study": study, "inputs_key": self.inputs_key, "jobs": jobs}, indent=1).encode())
        os.environ[PLAN_VARIABLE] = str(path)


def plan_at(path: str | Path) -> Plan:
    """A stored plan."""
    stored = json.loads(Path(path).read_bytes())
    jobs = {
        rule: {name: Job(**job | {"demand": Demand(*job["demand"])}) for name, job in named.items()}
        for rule, named in stored["jobs"].items()
    }
    return Plan(Study.model_validate(stored["study"]), stored["inputs_key"], jobs)
