"""Groups of conformers or isomers, each ranked against its predicted lowest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deltaml.errors import Refusal
from deltaml.molecules.graphs import graph_labels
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
        names = [each.formula + (f"{each.charge:+}" if each.charge else "") for each in molecules]
    elif grouping == "graph":
        labels = graph_labels(flatten(molecules)).tolist() if molecules else []
        firsts: dict[tuple[int, int], str] = {}
        taken: set[str] = set()
        for label, each in zip(labels, molecules, strict=True):
            if (label, each.charge) not in firsts:
                firsts[label, each.charge] = f"{each.id} ({len(firsts) + 1})" if each.id in taken else each.id
                taken.add(each.id)
        names = [firsts[label, each.charge] for label, each in zip(labels, molecules, strict=True)]
    else:
        names = [each.info.get(grouping.lower(), "") for each in molecules]
    found = iter(names)
    return [next(found) if len(case.molecule.numbers) else "" for case in cases]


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
        if case.status != OK or not group:
            yield Ranked(case.id, group, 0, "no group is given" if case.status == OK else case.status)
