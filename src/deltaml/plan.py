"""The jobs of a study, each named by a hash of all that it depends on."""

import json
import os
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from deltaml import hdf
from deltaml.cache import Cache, code_version, digest, file_digest
from deltaml.errors import Refusal
from deltaml.fits.splits import check_sizes
from deltaml.inputs import inputs_key, stored_inputs
from deltaml.levels.calculators import Calculation, relaxation
from deltaml.levels.values import Levels
from deltaml.models import MODELS
from deltaml.pipeline import split_used, tiles, usable
from deltaml.receipts import void_broken
from deltaml.shipped import ROOT
from deltaml.study.loading import load_study
from deltaml.study.schema import Study

PLAN_VARIABLE = "DELTAML_PLAN"
"""Names the stored plan, so that inputs are hashed once a run and all of its jobs see one version of the study."""

_CHUNK_SECONDS = 70
_MOST_THREADS = 16
_TILES_A_JOB = 10
_MOST_MOLECULES = 25_000


@dataclass
class Job:
    """The receipts that a job waits for, its share of cores, and the arguments of its script."""

    needs: list[str]
    threads: int = 1
    arguments: dict[str, Any] = field(default_factory=dict)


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

    def add(self, rule: str, label: str, needs: list[str], depends: object, threads: int = 1, **arguments: Any) -> str:
        """Add a job, and give its receipt. Its name changes with its `needs` and with whatever else it `depends` on."""
        name = f"{label}-{digest(needs, depends, arguments, self.study.cache)[:16]}"
        self.jobs.setdefault(rule, {})[name] = Job(needs, threads, arguments)
        return self.receipt(rule, name)


def check_supply(levels: Levels) -> None:
    """Refuse sizes that the molecules cannot supply, even if no calculation fails."""
    screen = levels.study.screen
    if screen and (screen.train or 10) > len(levels.used):
        raise Refusal(f"screen: {screen.train or 10} labels are needed, but only {len(levels.used)} molecules have one")
    if levels.study.sizes:
        check_sizes(split_used(levels), levels.study.sizes)
        if len(levels.molecules) > _MOST_MOLECULES:
            raise Refusal(
                f"molecules: kernels take at most {_MOST_MOLECULES:,} molecules, not {len(levels.molecules):,}. "
                "Set `molecules.sample`"
            )


def prepare(study_file: Path, overrides: Mapping[str, Any] | None = None) -> Plan:
    """Check a study and its inputs, plan its jobs, and store the plan for them."""
    study = load_study(study_file, overrides)
    plan = Plan(study, inputs_key(study))
    levels = Levels(study, stored_inputs(study, Cache(study.cache), plan.inputs_key))
    usable(levels)
    check_supply(levels)
    _add_jobs(plan, levels)
    void_broken(map(Path, plan.receipts()))
    if not plan.published() or not plan.pending.exists():
        hdf.replace(plan.pending, f"{plan.key} {time.time()}\n".encode())
    path = plan.folder / "work" / "plans" / f"{plan.key}.json"
    if not path.exists():
        jobs = {rule: {name: asdict(job) for name, job in named.items()} for rule, named in plan.jobs.items()}
        stored = {
            "study": study.model_dump(mode="json", exclude_unset=True),
            "inputs_key": plan.inputs_key,
            "jobs": jobs,
        }
        hdf.replace(path, json.dumps(stored, indent=1).encode())
    os.environ[PLAN_VARIABLE] = str(path)
    return plan


def current() -> Plan:
    """The plan of the run that this process belongs to."""
    stored = json.loads(Path(os.environ[PLAN_VARIABLE]).read_bytes())
    jobs = {rule: {name: Job(**job) for name, job in named.items()} for rule, named in stored["jobs"].items()}
    return Plan(Study.model_validate(stored["study"]), stored["inputs_key"], jobs)


def _add_jobs(plan: Plan, levels: Levels) -> None:
    study, count, content = plan.study, len(levels.molecules), levels.inputs["digest"]
    molecules = plan.add("molecules", "molecules", [], plan.inputs_key)

    def chunks(calculation: Calculation | None) -> list[str]:
        if calculation is None:
            return []
        needs = chunks(calculation.relaxation)
        parts = min(count, 1 + int(count * calculation.seconds / _CHUNK_SECONDS))
        rule = "relax" if calculation.task == "relax" else "levels"
        spans = [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
        label = calculation.name.rsplit("-", 1)[0]
        depends, settings = (content, calculation.name), asdict(calculation)
        return [
            plan.add(rule, f"{label}-{a}", needs, depends, min(b - a, _MOST_THREADS), calculation=settings, span=(a, b))
            for a, b in spans
        ]

    geometries = chunks(relaxation(study.geometry, study.timeout))
    computed = [receipt for calculation in study.calculations for receipt in chunks(calculation)]
    settings = study.model_dump(exclude={"unit"})
    splits = plan.add("splits", "splits", [molecules, *geometries, *computed], (settings, code_version("**/*.py")))
    fits, kernels = [], []
    if study.sizes:
        for model, methods in study.described:
            version, threads = MODELS[model].version, _MOST_THREADS if count > 2500 else 1
            needs = [*geometries, *(receipt for method in methods for receipt in chunks(study.features_from(method)))]
            which = {"model": model, "methods": methods}
            described = plan.add("descriptors", model, needs, (content, version("descriptors")), threads, **which)
            kernels.append(described)
            stored = tiles(model, count)
            for start in range(0, len(stored), _TILES_A_JOB):
                some = stored[start : start + _TILES_A_JOB]
                kernels.append(
                    plan.add("kernels", model, [described], version("kernels"), threads, **which, tiles=some)
                )
        threads = _MOST_THREADS if max(study.sizes) > 2000 else 1
        for fold in range(study.validation.folds):
            fits.append(plan.add("fits", f"fold{fold}", [splits, *kernels], None, threads, fold=fold))
    tables = plan.add("tables", "tables", [splits, *fits], study.unit)
    figures = plan.add("figures", "figures", [tables], None)
    shown = [tables, figures]
    if study.screen:
        shown.append(
            plan.add("screen", "screen", [splits, *kernels], study.unit, _MOST_THREADS, size=study.screen.train)
        )
    report = plan.add("report", "report", shown, file_digest(ROOT / "workflow/report.html.j2"))
    plan.add("publish", "publish", [*shown, report], None)
