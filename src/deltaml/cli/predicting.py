"""What `deltaml train`, `predict`, `reactions` and `rank` do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from deltaml.cli.output import Tally, csv_writer, destination, progress, say
from deltaml.errors import Refusal
from deltaml.molecules.sources import files
from deltaml.pipeline.inputs import input_files
from deltaml.pipeline.pipeline import usable
from deltaml.prediction.differences import Difference, collapsed, differences
from deltaml.prediction.file import load, save
from deltaml.prediction.predictor import Case, Predictor
from deltaml.prediction.queries import Queries
from deltaml.prediction.ranking import BUILT_IN, check_stored, group_names, ranked
from deltaml.prediction.reactions import read_reactions, terms_of
from deltaml.prediction.route import check_route, measure_route
from deltaml.prediction.table import Table
from deltaml.prediction.trained import stretch
from deltaml.prediction.training import enrolled, train_all
from deltaml.study.schema import Study
from deltaml.units import ENERGY

_INTERVAL = ("lower", "upper", "in_domain", "status")


@dataclass(frozen=True)
class Request:
    """What the commands that use a model have in common."""

    model: Path
    queries: Queries
    output: Path
    table: Path | None = None
    confidence: float = 0.9


def train(study: Study, study_file: Path, output: Path, *, smiles: bool = False) -> None:
    """Train a study that has one target, baseline and model, and write the model's file."""
    path = destination(output, [study_file, *input_files(study)])
    if smiles:
        check_route(study)
    pair = study.pairs[0]
    with enrolled(study, study_file, f"train {study.models[0]} for {pair.target} from {pair.label}") as pipeline:
        usable(pipeline.levels)
        say(pipeline.levels.summary(10).removesuffix(", in tables/dropped.csv"))
        trained = train_all(pipeline)
    say(f"Trained {study.models[0]} for {pair.target} from {pair.label}, with geometry {study.geometry}")
    validated = trained.notes["validated"]
    say(f"Validated error, leaving out one {validated['grouping']} group at a time: {_errors(validated, study)}")
    if smiles:
        trained.notes["smiles"] = measure_route(trained)
        say(f"Error from SMILES: {_errors(trained.notes['smiles'], study)}")
    save(trained, path)
    say(f"Wrote {output}")


def predict(request: Request) -> None:
    """Write a row for each molecule, as its batch is done."""
    job = _Job(request)
    with job.running("molecules") as (predictor, tally), csv_writer(job.path) as write:
        write([("id", "predicted", *_INTERVAL, "nearest")])
        for cases in job.batches(predictor):
            write(
                (c.id, *tally.cells(c.id, c.status, c.value, c.deviation, c.in_domain), "; ".join(c.nearest))
                for c in cases
            )
            for case in cases:
                tally.compare(case.label, case.value, case.deviation, case.start, case.shifted)


def reactions(request: Request, table: Path) -> None:
    """Write a row for each reaction. Only their members are computed."""
    job = _Job(request, table)
    if job.study.pairs[0].kind == "intensive":
        raise Refusal(f"`{job.study.targets[0]}` is intensive, so it does not add up to a reaction energy")
    listed = read_reactions(table, request.queries.names)
    members = {name for reaction in listed for name in reaction.coefficients}
    with job.running("reactions") as (predictor, tally):
        cases = {case.id: case for batch in job.batches(predictor, members) for case in batch}
        found = list(differences(predictor, (terms_of(reaction, cases, job.study.geometry) for reaction in listed)))
        for each in found:
            tally.compare(each.reference, each.value, each.deviation, each.baseline)
        job.write(tally, ("id", "reaction", "predicted"), [(each.id, each.text) for each in listed], found)


def rank(request: Request, grouping: str) -> None:
    """Write a row for each molecule, group by group and lowest first."""
    job = _Job(request)
    built_in = grouping.lower() in BUILT_IN
    column = job.table.cells([grouping]) if job.table and not built_in else None
    if not built_in and not column:
        check_stored(request.queries.entries(), grouping)
    with job.running("molecules") as (predictor, tally):
        cases = [case for batch in job.batches(predictor) for case in batch]
        groups = [column[case.id].text for case in cases] if column else group_names(cases, grouping.lower())
        for case, cause in collapsed(cases, job.study.geometry).items():
            case.status = cause
        order = list(ranked(cases, groups))
        found = list(differences(predictor, (each.terms for each in order)))
        for place, each in zip(order, found, strict=True):
            if place.rank > 1:
                tally.compare(each.reference, each.value, each.deviation, each.baseline)
        heads = [(each.id, each.group, each.rank or "") for each in order]
        job.write(tally, ("id", "group", "rank", "relative"), heads, found)


def _errors(found: dict[str, Any], study: Study) -> str:
    mae, rmse = (found[key] / ENERGY[study.unit] for key in ("mae", "rmse"))
    return f"MAE {mae:.4g}, RMSE {rmse:.4g} {study.unit} on {found['count']} molecules"


class _Job:
    """A request, with its model loaded and its output found safe."""

    def __init__(self, request: Request, *more_inputs: Path) -> None:
        self.request, queries = request, request.queries
        self.trained = load(request.model)
        self.study = self.trained.study
        self.path = destination(request.output, [request.model, request.table, *files(queries.path), *more_inputs])
        self.table = Table(request.table, lambda: queries.names) if request.table else None
        if queries.smiles:
            check_route(self.study)

    @contextmanager
    def running(self, noun: str) -> Iterator[tuple[Predictor, Tally]]:
        confidence = self.request.confidence
        queries = self.request.queries
        with Predictor(self.trained, self.table, built=queries.smiles, flags=queries.flags) as predictor:
            tally = Tally(self.study.unit, stretch(self._scores(), confidence), confidence)
            yield predictor, tally
        if self.table and not self.table.used:
            say(f"Note: no baseline, label, charge or spin was taken from {self.table.path.name}")
        for warning in predictor.given.warnings:
            say(f"Note: {warning}")
        say(f"{tally.summary(noun)}\nWrote {self.request.output}, in {self.study.unit}")

    def batches(self, predictor: Predictor, only: set[str] | None = None) -> Iterator[list[Case]]:
        with progress(None, "predicting", len(only) if only else None) as bar:
            for cases in predictor.batches(self.request.queries.stream(self.trained.objection, only)):
                yield cases
                bar.update(len(cases))

    def write(self, tally: Tally, header: Sequence[str], heads: Sequence[Sequence], found: list[Difference]) -> None:
        compared = ("reference", "baseline") if np.isfinite([each.reference for each in found]).any() else ()
        scale = ENERGY[self.study.unit]
        with csv_writer(self.path) as write:
            write([(*header, *_INTERVAL, *compared)])
            write(
                (*head, *tally.cells(head[0], *each[:4]), *(getattr(each, name) / scale for name in compared))
                for head, each in zip(heads, found, strict=True)
            )

    def _scores(self) -> np.ndarray:
        if not self.request.queries.smiles:
            return self.trained.scores
        next(self.request.queries.entries(), None)  # an unreadable file is refused before the wait
        if not (route := self.trained.notes.get("smiles")):
            say("Measuring this model's error from SMILES. `deltaml train --smiles` would store it")
            route = measure_route(self.trained)
        say(f"Error from SMILES, which sets the intervals: {_errors(route, self.study)}")
        return np.array(route["scores"])
