"""Calculations for new molecules: nothing is cached, and worker processes last from one batch to the next."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from deltaml.levels.calculators import Calculation, absence, relaxation
from deltaml.levels.workers import Outcome, Workers
from deltaml.molecules.molecule import Molecule
from deltaml.runtime.threads import granted
from deltaml.study.schema import Pair, Study


def feature_runs(study: Study, pair: Pair) -> list[Calculation]:
    """The runs whose electronic features the study's first model sees."""
    return [study.features_from(method) for method in study.description(study.models[0], pair)[1]]


def steps(study: Study, pair: Pair) -> list[Calculation]:
    """Every calculation that a prediction may need, relaxations first."""
    points = [study.calculation(level) for level in pair.members.values() if level.compute] + feature_runs(study, pair)
    relaxations = [relaxation(study.geometry, study.timeout), *(point.relaxation for point in points)]
    return list(dict.fromkeys(filter(None, [*relaxations, *points])))


def release(calculation: Calculation) -> str:
    """The version and revision of a calculation's program. A program that cannot run here is refused."""
    return f"{calculation.settings['program']}, revision {calculation.program.revision}"


def releases(study: Study, pair: Pair) -> dict[str, str]:
    """The version and revision of each method's program, where it is installed."""
    return {step.method: release(step) for step in steps(study, pair) if not absence(step.method)}


class Runs(ExitStack):
    """A `Calculate` for the length of a `with` block. `overrides` holds further options for some calculations."""

    def __init__(self) -> None:
        super().__init__()
        self.overrides: Mapping[Calculation, Mapping[str, object]] = {}
        self._workers: dict[Calculation, Workers] = {}
        self._atoms: dict[tuple[Calculation, int, int, int], Outcome] = {}

    def __call__(self, calculation: Calculation, molecules: Sequence[Molecule]) -> list[Outcome]:
        if override := self.overrides.get(calculation):
            calculation = replace(calculation, options={**calculation.options, **override})
        if calculation.task != "relax" and all(len(molecule.numbers) == 1 for molecule in molecules):
            return [self._atom(calculation, atom) for atom in molecules]
        return self._run(calculation, molecules)

    def _atom(self, calculation: Calculation, atom: Molecule) -> Outcome:
        """Every batch asks for the same free atoms."""
        key = calculation, int(atom.numbers[0]), atom.charge, atom.multiplicity
        if key not in self._atoms:
            self._atoms[key] = self._run(calculation, [atom])[0]
        return self._atoms[key]

    def _run(self, calculation: Calculation, molecules: Sequence[Molecule]) -> list[Outcome]:
        if calculation not in self._workers:
            if reason := absence(calculation.method):
                return [Outcome(failure=reason)] * len(molecules)
            self._workers[calculation] = self.enter_context(Workers(calculation, granted()))
        found = dict(self._workers[calculation].run(molecules))
        return [found[index] for index in range(len(molecules))]
