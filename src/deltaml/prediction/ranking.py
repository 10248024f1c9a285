"""Groups of conformers or isomers, each ranked against its predicted lowest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deltaml.errors import Refusal
from deltaml.molecules.graphs import graph_labels
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.prediction.case import OK, Case
from deltaml.prediction.differences import Terms

BUILT_IN = ("graph", "formula")


class Ranked(NamedTuple):
    """A molecule's `rank` from 1, and its energy less its group's lowest as `terms`; or 0, and why it has none."""

    id: str
    group: str
    rank: int
    terms: Terms | str


def group_names(cases: Sequence[Case], grouping: str) -> list[str]:
    """By formula, by a stored value, or by bond graph, which is named after its first molecule. Charges stay apart."""
    molecules = [case.molecule for case in cases if len(case.molecule.numbers)]
    if grouping == "formula":
        names = [_charged_formula(molecule) for molecule in molecules]
    elif grouping == "graph":
        names = _graph_names(molecules)
    else:
        names = [each.info.get(grouping.lower(), "") for each in molecules]
    found = iter(names)
    return [next(found) if len(case.molecule.numbers) else "" for case in cases]


def _charged_formula(molecule: Molecule) -> str:
    return f"{molecule.formula}{molecule.charge:+}" if molecule.charge else molecule.formula


def _graph_names(molecules: list[Molecule]) -> list[str]:
    """For each molecule, the id of the first with its bond graph and charge. An id that is taken gets a number."""
    if not molecules:
        return []
    labels = graph_labels(flatten(molecules)).tolist()
    keys = [(label, molecule.charge) for label, molecule in zip(labels, molecules, strict=True)]
    names: dict[tuple[int, int], str] = {}
    taken: set[str] = set()
    for key, molecule in zip(keys, molecules, strict=True):
        if key not in names:
            names[key] = f"{molecule.id} ({len(names) + 1})" if molecule.id in taken else molecule.id
            taken.add(molecule.id)
    return [names[key] for key in keys]


def check_stored(items: Iterator, grouping: str) -> None:
    """Refuse, before anything is computed, a name that no molecule stores."""
    if not any(grouping.lower() in getattr(item, "info", ()) for item in items):
        raise Refusal(f"--group: `{grouping}` is not graph, formula, a column of --table or a molecule's stored value")


def ranked(cases: Sequence[Case], groups: Sequence[str]) -> Iterator[Ranked]:
    """Group by group, lowest first; then the molecules that have no rank."""
    members = defaultdict(list)
    for case, group in zip(cases, groups, strict=True):
        if case.status == OK and group:
            members[group].append(case)
    for group, found in members.items():
        lowest, *others = sorted(found, key=lambda case: case.value)
        yield Ranked(lowest.id, group, 1, {lowest: 0.0})
        for rank, case in enumerate(others, 2):
            yield Ranked(case.id, group, rank, {case: 1.0, lowest: -1.0})
    for case, group in zip(cases, groups, strict=True):
        if case.status != OK:
            yield Ranked(case.id, group, 0, case.status)
        elif not group:
            yield Ranked(case.id, group, 0, "no group is given")
