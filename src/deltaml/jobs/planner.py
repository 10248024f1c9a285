"""From a study to its plan: which jobs it needs, and whether it can be done at all."""

import shutil
import time
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from deltaml.descriptors.padding import check_padding
from deltaml.errors import Refusal
from deltaml.fits.budget import budget
from deltaml.fits.splits import check_sizes
from deltaml.jobs.plan import Job, Plan
from deltaml.jobs.questions import add_questions, check_classes
from deltaml.jobs.resources import Sizer
from deltaml.levels.calculators import Calculation, relaxation
from deltaml.models import MODELS
from deltaml.pipeline.dataset import Levels
from deltaml.pipeline.inputs import inputs_key, stored_inputs
from deltaml.pipeline.pipeline import CHUNK, TILE, split_used, tiles, usable
from deltaml.pipeline.provenance import provenance
from deltaml.shipped import ROOT
from deltaml.storage import hdf
from deltaml.storage.cache import Cache, code_version, file_digest
from deltaml.storage.receipts import void_broken
from deltaml.study.loading import load_study

_CHUNK_SECONDS = 70
_PIECES_SECONDS = 600
_MOST_THREADS = 16
_TILES_A_JOB = 10


def prepare(study_file: Path, overrides: Mapping[str, Any] | None = None) -> Plan:
    """Check a study and its inputs, plan its jobs, and store the plan for them."""
    study = load_study(study_file, overrides)
    key = inputs_key(study)
    levels = Levels(study, stored_inputs(study, Cache(study.cache), key))
    usable(levels)
    plan = planned(levels, key)
    void_broken(map(Path, plan.receipts()))
    if not plan.published() or not plan.pending.exists():
        hdf.replace(plan.pending, f"{plan.key} {time.time()}\n".encode())
    plan.store()
    return plan


def planned(levels: Levels, key: str) -> Plan:
    """The jobs of a study on these inputs. One that could not be done, even if no calculation failed, is refused."""
    study = levels.study
    if study.screen and (needed := study.screen.train or 10) > len(levels.used):
        raise Refusal(f"screen: {needed} labels are needed, but only {len(levels.used)} molecules have one")
    if study.explore and study.explore.classes:
        check_classes(levels.inputs["classes"])
    if any(MODELS[model].padded for model in study.models):
        check_padding(levels.molecules)
    tested = len(levels.used)
    if study.sizes:
        splits = split_used(levels)
        check_sizes(splits, study.sizes)
        _check_room(levels)
        tested = int((splits["folds"] >= 0).sum())
    plan = Plan(study, key)
    _Planner(plan, levels).add_all(tested)
    return plan


def estimate(plan: Plan) -> str:
    """What a run from an empty cache takes, in a sentence."""
    jobs = [job for named in plan.jobs.values() for job in named.values()]
    minutes = sum(job.demand.seconds for job in jobs) / 60
    scratch = [job.demand.disk for rule in ("solves", "fits") for job in plan.jobs.get(rule, {}).values()]
    disk = sum(job.demand.disk for job in jobs) - sum(scratch) + max(scratch, default=0) * plan.study.validation.folds
    time = f"{minutes / 60:,.1f} core-hours" if minutes > 120 else f"{minutes:.1f} core-minutes"
    memory = max(job.megabytes(1) for job in jobs) / 1000
    return f"From an empty cache: about {time}, {memory:.1f} GB of memory and {disk / 1e9:.2f} GB of disk"


def _check_room(levels: Levels) -> None:
    study, largest = levels.study, max(levels.study.sizes)
    free = shutil.disk_usage(next(filter(Path.exists, (study.cache, *study.cache.absolute().parents)))).free
    limits = {
        "memory": (study.memory, f"the `memory` of {study.memory / 1e9:.3g} GB"),
        "disk": (free, f"the {free / 1e9:.3g} GB of disk that are free for the cache"),
    }
    for name, (room, words) in limits.items():

        def too_large(size: int, name: str = name, room: float = room) -> bool:
            share = room / study.validation.folds if name == "disk" else room  # folds run side by side
            return any(getattr(budget(MODELS[model], size, study.memory), name) > share for model in study.models)

        if too_large(largest):
            most = bisect_left(range(2, largest), True, key=too_large) + 1
            raise Refusal(f"sizes: a fit of {largest:,} molecules exceeds {words}. The largest that fits is {most:,}")


class _Planner:
    def __init__(self, plan: Plan, levels: Levels) -> None:
        self.plan, self.study, self.sizer = plan, levels.study, Sizer.of(levels)
        self.count, self.labelled, self.content = len(levels.molecules), len(levels.used), levels.inputs["digest"]
        self.tiles = tiles(levels)
        sides = [min(TILE, self.count - start) for start in range(0, self.count, TILE)]
        self.entries = [sides[row] * sides[column] for row, column in self.tiles]
        self.provenance = provenance(self.study, levels.inputs.get("files", {}))

    def add_all(self, tested: int) -> None:
        study, sizer, add = self.study, self.sizer, self.plan.add
        needs = [add("molecules", "molecules", Job([], sizer.plain()), self.plan.inputs_key)]
        for calculation in (relaxation(study.geometry, study.timeout), *study.calculations):
            needs += self.calculated(calculation)
        settings = study.model_dump(exclude={"unit", "explore"}), code_version()
        splits = add("splits", "splits", Job(needs, sizer.with_levels()), settings)
        kernels = [receipt for which in study.described * bool(study.sizes) for receipt in self.compared(*which)]
        each = tested // study.validation.folds
        whole = [fit for fit in product(study.models, study.sizes) if not self.in_steps(*fit)]
        demand = sizer.fits(whole * len(study.pairs), each, sum(self.entries))
        threads = _MOST_THREADS if max(study.sizes, default=0) > 5000 else 1  # small folds do better side by side
        fits = []
        for fold in range(study.validation.folds * bool(study.sizes)):
            solved = self.solved(fold, [splits, *kernels], each)
            fits.append(add("fits", f"fold{fold}", Job(solved, demand, threads, {"fold": fold}), None))
        tables = add("tables", "tables", Job([splits, *fits], sizer.outputs(tested, 500)), study.unit)
        shown = [tables, add("figures", "figures", Job([tables], sizer.outputs(tested, 1000, levels=False)), None)]
        if study.screen:
            demand = sizer.fits([(study.models[-1], study.screen.train or self.labelled)], self.count, 0)
            described = self.described(*study.explored)
            job = Job([splits, *described], demand, _MOST_THREADS, {"size": study.screen.train})
            shown.append(add("screen", "screen", job, study.unit))
        if study.explore:
            shown += add_questions(self.plan, study.explore, sizer, self.described(*study.explored), splits, tables)
        templates = [file_digest(path) for path in sorted(ROOT.glob("workflow/*.j[2s]"))]
        job = Job(shown, sizer.outputs(tested, 0), 1, {"provenance": self.provenance})
        report = add("report", "report", job, templates)
        add("publish", "publish", Job([*shown, report], sizer.plain()), None)

    def in_steps(self, model: str, size: int) -> bool:
        """Whether a fit has jobs of its own."""
        return len(budget(MODELS[model], size, self.study.memory).pieces(size)) > 1

    def solved(self, fold: int, needs: list[str], tested: int) -> list[str]:
        """`needs`, and the steps of a fold's large fits. One fit waits for another, so the disk holds one kernel."""
        study = self.study
        last: list[str] = []
        for pair, model, size in product(range(len(study.pairs)), study.models, study.sizes):
            if not self.in_steps(model, size):
                continue
            which = {"fold": fold, "pair": pair, "model": model, "size": size}
            sketch, kernel, solve = self.sizer.steps(model, size, tested, sum(self.entries))
            pieces = range(len(budget(MODELS[model], size, study.memory).pieces(size)))
            jobs = min(len(pieces), 2 + int(kernel.seconds / _PIECES_SECONDS))
            start = self.sizer.with_levels().seconds + 2
            for demand, shares in (
                (sketch, [[]]),
                (kernel, [list(pieces[job::jobs]) for job in range(jobs)]),
                (solve, [None]),
            ):
                part = demand._replace(seconds=start + demand.seconds / len(shares))
                steps = [Job(needs + last, part, _MOST_THREADS, which | {"pieces": share}) for share in shares]
                last = [self.plan.add("solves", f"fold{fold}-{model}-{size}", step, None) for step in steps]
        return needs + last

    def calculated(self, calculation: Calculation | None) -> list[str]:
        """A calculation's jobs, each about a minute of one core."""
        if calculation is None:
            return []
        needs, count = self.calculated(calculation.relaxation), self.count
        parts = min(count, 1 + int(count * calculation.seconds / _CHUNK_SECONDS))
        rule, label = "relax" if calculation.task == "relax" else "levels", calculation.name.rsplit("-", 1)[0]
        receipts = []
        for start, stop in ((count * part // parts, count * (part + 1) // parts) for part in range(parts)):
            demand = self.sizer.calculation(calculation, stop - start)
            arguments = {"calculation": asdict(calculation), "span": (start, stop)}
            job = Job(needs, demand, min(stop - start, _MOST_THREADS), arguments)
            receipts.append(self.plan.add(rule, f"{label}-{start}", job, (self.content, calculation.name)))
        return receipts

    def described(self, model: str, methods: tuple[str, ...]) -> list[str]:
        """The jobs of one set of descriptors. The first chunk also finds the basis."""
        version, which = MODELS[model].version, {"model": model, "methods": methods}
        runs = [relaxation(self.study.geometry, self.study.timeout), *map(self.study.features_from, methods)]
        needs = [receipt for run in runs for receipt in self.calculated(run)]
        described: list[str] = []
        for start in range(0, self.count, CHUNK):
            demand = self.sizer.descriptors(model, min(CHUNK, self.count - start))
            job = Job(
                described[:1] or needs, demand, _MOST_THREADS if self.count > TILE else 1, which | {"start": start}
            )
            described.append(self.plan.add("descriptors", model, job, (self.content, version("descriptors"))))
        return described

    def compared(self, model: str, methods: tuple[str, ...]) -> list[str]:
        """The jobs of one set of descriptors, and of its tiles."""
        version, which = MODELS[model].version, {"model": model, "methods": methods}
        described = self.described(model, methods)
        stored, entries, compared = self.tiles, self.entries, []
        for start in range(0, len(stored), _TILES_A_JOB):
            some = slice(start, start + _TILES_A_JOB)
            demand = self.sizer.kernels(model, sum(entries[some]), max(entries[some]))
            job = Job(described, demand, _MOST_THREADS if self.count > TILE else 1, which | {"tiles": stored[some]})
            compared.append(self.plan.add("kernels", model, job, version("kernels")))
        return described + compared
