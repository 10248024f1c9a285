"""Calculations for new molecules: nothing is cached, and worker processes last from one batch to the next."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from deltaml.levels.calculation import Calculation, Outcome
from deltaml.levels.workers import Workers
from deltaml.molecules.molecule import Molecule
from deltaml.runtime.threads import granted


class Runs(ExitStack):
    """A `Calculate` for the length of a `with` block. Its calculators leave out the `reverted` corrections."""

    def __init__(self) -> None:
        super().__init__()
        self.reverted: frozenset[str] = frozenset()
        self._workers: dict[Calculation, Workers] = {}
        self._atoms: dict[tuple[Calculation, int, int, int], Outcome] = {}

    def __call__(self, calculation: Calculation, molecules: Sequence[Molecule]) -> list[Outcome]:
        calculation = replace(calculation, calculator=replace(calculation.calculator, reverted=self.reverted))
        if calculation.task != "relax" and all(len(molecule.numbers) == 1 for molecule in molecules):
            return [self._atom(calculation, atom) for atom in molecules]
        return self._run(calculation, molecules)

    def _atom(self, calculation: Calculation, atom: Molecule) -> Outcome:
        """Every batch asks for its free atoms."""
        key = (calculation, int(atom.numbers[0]), atom.charge, atom.multiplicity)
        if key not in self._atoms:
            (self._atoms[key],) = self._run(calculation, [atom])
        return self._atoms[key]

    def _run(self, calculation: Calculation, molecules: Sequence[Molecule]) -> list[Outcome]:
        if not calculation.calculator.installed:  # a table may spare the program for most molecules
            return [Outcome(failure=calculation.calculator.absence())] * len(molecules)
        if calculation not in self._workers:
            self._workers[calculation] = self.enter_context(Workers(calculation, granted()))
        outcomes = dict(self._workers[calculation].run(molecules))
        return [outcomes[place] for place in range(len(molecules))]
