"""What `deltaml predict`, `reactions` and `rank` do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deltaml.cli.frames import as_xyz
from deltaml.cli.output import csv_writer, destination, say, text_writer
from deltaml.cli.tally import Cells, Tally, errors_in_words
from deltaml.errors import Refusal
from deltaml.molecules.reactions import read_reactions
from deltaml.molecules.sources import files
from deltaml.prediction.calibration import conformal_quantile, scores_needed
from deltaml.prediction.case import OK, Case
from deltaml.prediction.differences import Difference, collapsed, differences
from deltaml.prediction.file import load
from deltaml.prediction.interactions import as_interactions
from deltaml.prediction.predictor import Predictor
from deltaml.prediction.queries import Queries
from deltaml.prediction.ranking import BUILT_IN, check_stored, group_names, ranked
from deltaml.prediction.reactions import reaction_energies
from deltaml.prediction.route import check_route, measure_route
from deltaml.prediction.table import Table
from deltaml.runtime.progress import progress
from deltaml.sheets.output import as_csv
from deltaml.units import ENERGY

_AFTER_THE_VALUE = ("lower", "upper", "in_domain", "status")
_FRAME_SUFFIXES = (".xyz", ".extxyz")
_COMMAND_OF = {"reaction": "reactions", "interaction": "predict", "relative": "rank"}


@dataclass(frozen=True)
class Request:
    """What the commands that use a model have in common."""

    model: Path
    queries: Queries
    output: Path
    table: Path | None = None
    confidence: float = 0.9


def predict(request: Request) -> None:
    """Write a row or a frame for each molecule, as its batch is done."""
    command = _Command(request)
    as_frames = bool(command.trained.surface) and request.output.suffix.lower() in _FRAME_SUFFIXES
    if not as_frames:
        command.check_kind("predict")
    recipe = command.recipe
    with command.running("molecules") as (predictor, tally), text_writer(command.path) as write:
        if not as_frames:
            write(as_csv([("id", "predicted", *_AFTER_THE_VALUE, "nearest")]))
        batches = command.batches(predictor)
        for cases in as_interactions(predictor, batches) if recipe.kind == "interaction" else batches:
            counted = [(case, tally.cells(case.id, case)) for case in cases]
            if as_frames:
                write("".join(_frame(case, cells, recipe.unit) for case, cells in counted))
            else:
                write(as_csv((case.id, *cells, "; ".join(case.nearest)) for case, cells in counted))
            for case in cases:
                label = np.nan if recipe.kind == "relative" else case.label  # whose zero is unknown
                tally.compare(case, label, case.first_baseline, case.shifted)
                if len(case.gradient):
                    tally.compare_forces(case.gradient - recipe.target_level.gradient_of(case.molecule))


def _frame(case: Case, cells: Cells, unit: str) -> str:
    """Under the names that ASE reads, in the model's unit. One that could not be read has no atoms to write."""
    if not len(case.molecule.numbers):
        return ""
    if case.status != OK:
        return as_xyz(case.molecule, {"status": case.status})
    numbers = {"energy": cells.value, "lower": cells.lower, "upper": cells.upper}
    values = {key: number for key, number in numbers.items() if np.isfinite(number)}
    arrays = {"forces": -case.gradient / ENERGY[unit]}
    if np.isfinite(case.force_errors).all():
        arrays["force_uncertainty"] = case.force_errors / ENERGY[unit]
    return as_xyz(case.molecule, {**values, "energy_unit": unit, "in_domain": case.in_domain, "status": OK}, arrays)


def reactions(request: Request, table: Path) -> None:
    """Write a row for each reaction. Only their members are computed."""
    command = _Command(request, table)
    command.check_kind("reactions")
    recipe = command.recipe
    if recipe.intensive:
        raise Refusal(f"`{recipe.target}` is intensive, so it does not add up to a reaction energy")
    listed = read_reactions(table, request.queries.names)
    members = {name for reaction in listed for name in reaction.coefficients}
    with command.running("reactions") as (predictor, tally):
        cases = {case.id: case for batch in command.batches(predictor, members) for case in batch}
        energies = reaction_energies(predictor, listed, cases, table)
        for energy in energies:
            tally.compare(energy, energy.reference, energy.baseline)
        leading_cells = [(reaction.id, reaction.text) for reaction in listed]
        command.write_differences(tally, ("id", "reaction", "predicted"), leading_cells, energies)


def rank(request: Request, grouping: str) -> None:
    """Write a row for each molecule, group by group and lowest first."""
    command = _Command(request)
    command.check_kind("rank")
    built_in = grouping.lower() in BUILT_IN
    column = command.table.cells([grouping]) if command.table and not built_in else None
    if not built_in and not column:
        check_stored(request.queries.entries(), grouping)
    with command.running("molecules") as (predictor, tally):
        cases = [case for batch in command.batches(predictor) for case in batch]
        groups = [column[case.id].text for case in cases] if column else group_names(cases, grouping.lower())
        for case, cause in collapsed(cases, command.recipe.geometry).items():
            case.status = cause
        members = list(ranked(cases, groups))
        energies = list(differences(predictor, (member.terms for member in members)))
        for member, energy in zip(members, energies, strict=True):
            if member.rank > 1:
                tally.compare(energy, energy.reference, energy.baseline)
        leading_cells = [(member.id, member.group, member.rank or "") for member in members]
        command.write_differences(tally, ("id", "group", "rank", "relative"), leading_cells, energies)


class _Command:
    """A request, with its model loaded and its output found safe."""

    def __init__(self, request: Request, *more_inputs: Path) -> None:
        self.request = request
        self.queries = request.queries
        self.trained = load(request.model)
        self.recipe = self.trained.recipe
        self.path = destination(request.output, [request.model, request.table, *files(self.queries.path), *more_inputs])
        self.table = Table(request.table, lambda: self.queries.names) if request.table else None
        if self.queries.smiles:
            check_route(self.recipe)

    def check_kind(self, name: str) -> None:
        """Refuse a command that asks a model of differences for what it has not seen."""
        recipe = self.recipe
        if not self.trained.has_zero:
            raise Refusal("this model saw only forces, so its energies have no zero. Use `predict` with `-o FILE.xyz`")
        if not recipe.differences or (recipe.has_absolute_labels and recipe.kind != "interaction"):
            return
        own_command = _COMMAND_OF[recipe.kind]
        needs_whole_reactions = any(level.is_given_by_row for level in recipe.baseline_levels.values())
        if name == own_command or (name == "rank" and recipe.kind == "reaction" and not needs_whole_reactions):
            return
        raise Refusal(f"this model saw only {recipe.kind} energies, and gives only those. Use `deltaml {own_command}`")

    @contextmanager
    def running(self, noun: str) -> Iterator[tuple[Predictor, Tally]]:
        confidence = self.request.confidence
        with Predictor(self.trained, self.table, built=self.queries.smiles, flags=self.queries.flags) as predictor:
            scores = self._scores()
            if self.trained.surface and len(scores) < scores_needed(confidence):
                say(f"Note: the model has {len(scores)} left-out energies, which are too few for intervals")
                quantile = np.nan
            else:
                quantile = conformal_quantile(scores, confidence)
            tally = Tally(self.recipe.unit, quantile, confidence)
            yield predictor, tally
        if self.table and not self.table.used:
            say(f"Note: no baseline, label, charge or spin was taken from {self.table.path.name}")
        for warning in predictor.given.warnings:
            say(f"Note: {warning}")
        say(f"{tally.summary(noun)}\nWrote {self.request.output}, in {self.recipe.unit}")

    def batches(self, predictor: Predictor, only: set[str] | None = None) -> Iterator[list[Case]]:
        with progress(None, "predicting", len(only) if only else None) as bar:
            for cases in predictor.batches(self.queries.stream(self.trained.objection, only)):
                yield cases
                bar.update(len(cases))

    def write_differences(
        self, tally: Tally, header: Sequence[str], leading_cells: Sequence[Sequence], energies: list[Difference]
    ) -> None:
        """Each row starts with its `leading_cells`, the first of which is its id."""
        has_labels = np.isfinite([energy.reference for energy in energies]).any()
        unit = ENERGY[self.recipe.unit]
        rows = [[*header, *_AFTER_THE_VALUE, *(("reference", "baseline") if has_labels else ())]]
        for (name, *others), energy in zip(leading_cells, energies, strict=True):
            row = [name, *others, *tally.cells(name, energy)]
            if has_labels:
                row += [energy.reference / unit, energy.baseline / unit]
            rows.append(row)
        with csv_writer(self.path) as write:
            write(rows)

    def _scores(self) -> np.ndarray:
        if not self.queries.smiles:
            return self.trained.calibration.scores
        next(self.queries.entries(), None)  # an unreadable file is refused before the wait
        route = self.trained.notes.get("smiles")
        if not route:
            say("Measuring this model's error from SMILES. `deltaml train --smiles` would store it")
            route = measure_route(self.trained)
        say(f"Error from SMILES, which sets the intervals: {errors_in_words(route, self.recipe.unit)}")
        return np.array(route["scores"])
