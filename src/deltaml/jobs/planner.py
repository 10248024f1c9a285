"""From a study to its plan: the jobs of each rule, with their parameters, fingerprints and demands."""

import time
from collections.abc import Mapping
from itertools import count as counter
from itertools import pairwise
from pathlib import Path
from typing import Any

from deltaml.jobs.feasibility import check_feasible, check_room
from deltaml.jobs.plan import Job, Plan
from deltaml.jobs.questions import add_questions
from deltaml.jobs.resources import Demand, FitSize, Sizer
from deltaml.levels.calculation import Calculation
from deltaml.models import model_named
from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.described import CHUNK, TILE, description_version, stored_tiles
from deltaml.pipeline.labels import split_rows
from deltaml.pipeline.provenance import provenance
from deltaml.pipeline.reading import Reader
from deltaml.shipped import TEMPLATES
from deltaml.storage import hdf
from deltaml.storage.cache import Cache, code_version, digest, file_digest
from deltaml.storage.receipts import void_broken
from deltaml.study.loading import load_study
from deltaml.study.recipe import Description
from deltaml.study.schema import Study

_CHUNK_SECONDS = 70  # of one job of a calculation
_PIECES_SECONDS = 600  # of one job of a large fit's kernel
_TILES_A_JOB = 10
_MOST_THREADS = 16
_THREADED_FITS = 5000  # labels; smaller folds do better side by side


def prepare(study_file: Path, overrides: Mapping[str, Any] | None = None) -> Plan:
    """Check a study and its inputs, plan its jobs, and store the plan for them."""
    study = load_study(study_file, overrides)
    reader = Reader(study, study.requirements)
    inputs_key = reader.key()
    dataset = Dataset(reader.stored(Cache(study.cache), inputs_key), study.requirements)
    dataset.check_usable()
    plan = planned(study, dataset, inputs_key)
    void_broken(map(Path, plan.receipts()))
    if not plan.published() or not plan.pending.exists():
        hdf.replace(plan.pending, f"{plan.key} {time.time()}\n".encode())
    plan.store()
    return plan


def planned(study: Study, dataset: Dataset, inputs_key: str) -> Plan:
    """The jobs of a study on a data set of which nothing is computed yet. One that cannot be done is refused."""
    check_feasible(study, dataset)
    sizer = Sizer(study, dataset)
    tested = len(dataset.used)
    if study.sizes:
        dataset.check_usable()
        splits = split_rows(dataset, dataset.used, study.validation.splitting)
        splits.check_sizes(study.sizes)
        check_room(sizer)
        tested = int((splits.folds >= 0).sum())
    planner = _Planner(Plan(study, inputs_key), dataset, sizer, tested)
    planner.add_all()
    return planner.plan


def estimate(plan: Plan) -> str:
    """What a run from an empty cache takes, in a sentence."""
    jobs = plan.jobs.values()
    minutes = sum(job.demand.seconds for job in jobs) / 60
    kept = sum(job.demand.disk for job in jobs if job.rule not in ("solves", "fits"))
    scratch = max((job.demand.disk for job in jobs if job.rule in ("solves", "fits")), default=0)
    disk = kept + scratch * plan.study.validation.folds
    duration = f"{minutes / 60:,.1f} core-hours" if minutes > 120 else f"{minutes:.1f} core-minutes"
    memory = max(job.megabytes(1) for job in jobs) / 1000
    return f"From an empty cache: about {duration}, {memory:.1f} GB of memory and {disk / 1e9:.2f} GB of disk"


class _Planner:
    """Label-free jobs have narrow fingerprints, so that they outlast edits to a study. Later ones depend on it all."""

    def __init__(self, plan: Plan, dataset: Dataset, sizer: Sizer, tested: int) -> None:
        self.plan = plan
        self._study = plan.study
        self._dataset = dataset
        self._sizer = sizer
        self._tested = tested
        self._threads = _MOST_THREADS if len(dataset) > TILE else 1

    def add_all(self) -> None:
        study = self._study
        self.plan.add("molecules", Job("molecules", {}, self._sizer.plain()), self.plan.inputs_key)
        for calculation in study.requirements.steps:
            self._add_calculation(calculation)
        described = study.descriptions if study.sizes else [study.explored] if study.screen or study.explore else []
        for description in described:
            self._add_descriptors(description)
            if study.sizes:
                self._add_kernels(description)

        fingerprint = digest(
            self.plan.inputs_key,
            study.model_dump(exclude={"unit", "explore"}),
            [step.name for step in study.requirements.steps],
            [description_version(description, "fits") for description in study.descriptions],
            code_version(),
        )
        self.plan.add("splits", Job("splits", {}, self._sizer.with_levels()), fingerprint)
        if study.sizes:
            for fold in range(study.validation.folds):
                self._add_fold(fold, fingerprint)
        self._add_outputs((fingerprint, study.unit))

    def _add_calculation(self, calculation: Calculation) -> None:
        """Jobs of about a minute of one core. The first also computes any free atoms."""
        count = len(self._dataset)
        job_count = min(count, 1 + int(count * calculation.seconds / _CHUNK_SECONDS))
        needs_atoms = calculation in self._study.requirements.with_free_atoms
        for start, stop in pairwise(count * part // job_count for part in range(job_count + 1)):
            params = {
                "method": calculation.method,
                "options": calculation.calculator.options,
                "task": calculation.task,
                "geometry": calculation.geometry,
                "timeout": calculation.timeout,
                "start": start,
                "stop": stop,
                "free_atoms": self._dataset.elements.tolist() if needs_atoms and start == 0 else [],
            }
            rule = "relax" if calculation.task == "relax" else "levels"
            job = Job(
                rule, params, self._sizer.calculation(calculation, stop - start), min(stop - start, _MOST_THREADS)
            )
            self.plan.add(f"{calculation.label}-{start}", job, self._fingerprint([calculation.relaxation, calculation]))

    def _add_descriptors(self, description: Description) -> None:
        for start in range(0, len(self._dataset), CHUNK):
            demand = self._sizer.descriptors(description.model, min(CHUNK, len(self._dataset) - start))
            job = Job("descriptors", description._asdict() | {"start": start}, demand, self._threads)
            self.plan.add(description.model, job, self._description_fingerprint(description))

    def _add_kernels(self, description: Description) -> None:
        tiles = stored_tiles(self._dataset, model_named(description.model))
        for start in range(0, len(tiles), _TILES_A_JOB):
            some = tiles[start : start + _TILES_A_JOB]
            demand = self._sizer.kernels(description.model, some)
            job = Job("kernels", description._asdict() | {"tiles": some}, demand, self._threads)
            self.plan.add(description.model, job, self._description_fingerprint(description))

    def _add_fold(self, fold: int, fingerprint: str) -> None:
        """A job for the fold's fits, and for each one that is too large for memory, jobs of its own."""
        study = self._study
        tested = self._tested // study.validation.folds
        steps = counter()
        whole_fits = []
        for place, recipe in enumerate(study.recipes):
            for size in study.sizes:
                fit = self._sizer.fit_size(recipe.model, size)
                if len(self._sizer.budget(fit).pieces()) <= 1:
                    whole_fits.append(fit)
                    continue
                for demand, shares in self._large_fit_steps(fit, tested):
                    params = {"fold": fold, "step": next(steps), "recipe": place, "size": size}
                    for pieces in shares:
                        job = Job("solves", params | {"pieces": pieces}, demand, _MOST_THREADS)
                        self.plan.add(f"fold{fold}-{recipe.model}-{size}", job, fingerprint)
        threads = _MOST_THREADS if max((fit.labels for fit in whole_fits), default=0) > _THREADED_FITS else 1
        job = Job("fits", {"fold": fold}, self._sizer.fits(whole_fits, tested), threads)
        self.plan.add(f"fold{fold}", job, fingerprint)

    def _large_fit_steps(self, fit: FitSize, tested: int) -> list[tuple[Demand, list[list[int] | None]]]:
        """For each step, the demand of one job, and each job's pieces: none for the sketch, and None for the solve."""
        steps = self._sizer.fit_steps(fit, tested)
        pieces = range(len(self._sizer.budget(fit).pieces()))
        job_count = min(len(pieces), 2 + int(steps.kernel.seconds / _PIECES_SECONDS))
        start_seconds = self._sizer.with_levels().seconds + 2

        def shared(demand: Demand, jobs: int = 1) -> Demand:
            return demand._replace(seconds=start_seconds + demand.seconds / jobs)

        return [
            (shared(steps.sketch), [[]]),
            (shared(steps.kernel, job_count), [list(pieces[job::job_count]) for job in range(job_count)]),
            (shared(steps.solve), [None]),
        ]

    def _add_outputs(self, fingerprint: object) -> None:
        study = self._study
        sizer = self._sizer
        plan = self.plan
        plan.add("tables", Job("tables", {}, sizer.outputs(self._tested, 500)), fingerprint)
        params = {"unit": study.unit, "geometry": study.geometry}
        plan.add("figures", Job("figures", params, sizer.outputs(self._tested, 300, levels=False)), fingerprint)
        if study.screen:
            fit = sizer.fit_size(study.models[-1], study.screen.train or len(self._dataset.used))
            demand = sizer.fits([fit], len(self._dataset), tiled=False)
            plan.add("screen", Job("screen", {"size": study.screen.train}, demand, _MOST_THREADS), fingerprint)
        if study.explore:
            add_questions(plan, study.explore, sizer, fingerprint)
        made_from = provenance(study, self._dataset.inputs.files)
        templates = {path.name: file_digest(path) for path in TEMPLATES.iterdir()}
        everything = digest(fingerprint, made_from, templates)
        plan.add("report", Job("report", {"provenance": made_from}, sizer.outputs(self._tested, 300)), everything)
        plan.add("publish", Job("publish", {}, sizer.plain()), everything)

    def _fingerprint(self, calculations: list[Calculation | None]) -> object:
        """The molecules, and what is computed for them."""
        return self._dataset.inputs.packed.digest, [(step.name, step.timeout) for step in calculations if step]

    def _description_fingerprint(self, description: Description) -> object:
        protocol = self._study.protocol
        runs = [protocol.relaxation, *map(protocol.feature_run, description.features)]
        rows = (self._study.differences, self._dataset.inputs.test_rows)
        return self._fingerprint(runs), description_version(description, "kernels"), rows
