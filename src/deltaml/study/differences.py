"""What a study of reaction, interaction or relative energies cannot be combined with."""

from collections.abc import Iterator
from pathlib import Path

from deltaml.levels.calculation import AS_GIVEN
from deltaml.levels.kinds import DIFFERENCES, ENERGIES
from deltaml.study.fields import nearest
from deltaml.study.schema import Study


def unlearnable(study: Study) -> Iterator[str]:
    """Each problem, under the key that causes it."""
    kind = study.differences
    for name in study.targets:
        own = study.declared[name].own_kind()
        if (own if own in DIFFERENCES else None) != kind:
            yield f"targets: `{name}` and `{study.targets[0]}` label different things, so each needs its own study"
    for name, level in study.declared.items():
        if level.kind == "reaction" and not study.reactions:
            yield f"levels.{name}: reaction energies need `reactions: {{table: ...}}`, with the columns id and reaction"
        elif level.kind == "reaction" and not (level.compute or level.table):
            yield f"levels.{name}: give the `table` that has a row for each reaction"
        if level.absolute and level.absolute not in study.declared:
            yield f"levels.{name}.absolute: it is not under `levels`. {nearest(level.absolute, study.declared)}"
        elif level.absolute and study.declared[level.absolute].own_kind() not in ENERGIES:
            yield f"levels.{name}.absolute: `{level.absolute}` must hold total, atomization or formation energies"
    if kind and study.explore:
        yield f"explore: it works on the values of single molecules, not on {kind} energies"
    if kind == "reaction" and (study.molecules.sample or study.molecules.first):
        yield "molecules: `sample` and `first` would take species from the reactions. Shorten their table instead"
    if kind == "reaction" and isinstance(study.validation.test, Path):
        yield "validation.test: for reactions, give the `table` and `column` that mark those to test on"
    geometries = {study.geometry, *(level.geometry or AS_GIVEN for level in study.declared.values())}
    if kind == "interaction" and geometries != {AS_GIVEN}:
        yield f"geometry: an interaction energy belongs to its structure, so write {AS_GIVEN}"
    if kind == "relative" and study.validation.group in ("geometry", "cluster"):
        yield "validation.group: relative energies have one zero for each group, so give graph, formula or a column"
