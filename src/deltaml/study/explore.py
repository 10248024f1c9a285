"""The `explore` section of a study file."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field

from deltaml.study.fields import Distinct, Listed, Section, nearest, one_of
from deltaml.study.level import Source

if TYPE_CHECKING:
    from deltaml.study.schema import Study

MAPS = ("pca", "eigenmaps", "lle", "lpp", "onpp", "kernel_lpp", "kernel_onpp")
CLUSTERINGS = ("kmeans", "pddp", "blocks")


def _column(value: Any) -> Any:
    return {"column": value} if isinstance(value, str) else value


class Search(Section):
    """How many true `evaluations` a genetic search may spend, and which end of the target is `best`."""

    evaluations: int = Field(default=100, ge=10, le=2000)
    best: Annotated[str, one_of(("lowest", "highest"))] = "lowest"


class Explore(Section):
    """The questions to ask of the molecules. Maps, clusters and suspect labels need no key."""

    maps: Annotated[tuple[Annotated[str, one_of(MAPS)], ...], Field(min_length=1), Listed, Distinct] = MAPS[:2]
    clustering: Annotated[str, one_of(CLUSTERINGS, **{"k-means": "kmeans"})] = "kmeans"
    clusters: int | None = Field(default=None, ge=1, le=1000)
    neighbours: int = Field(default=12, ge=2, le=100)
    classes: Annotated[Source, BeforeValidator(_column, json_schema_input_type=str | Source)] | None = None
    levels: Annotated[tuple[str, ...], Listed, Distinct] = ()
    search: Search | None = None

    def compared(self, study: Study) -> tuple[str, ...]:
        """The names under `levels`, where `all` stands for every level of the study."""
        return tuple(study.declared) if self.levels == ("all",) else self.levels


def unanswerable(study: Study) -> Iterator[str]:
    """What `explore` asks that the rest of the study cannot give."""
    if not (section := study.explore):
        return
    for key, value in {"sizes": study.sizes, "screen": study.screen, "explore.search": section.search}.items():
        if value and not study.targets:
            yield f"{key}: this needs a level under `targets`"
    for name in section.compared(study):
        if name not in study.declared:
            yield f"explore.levels: `{name}` is not under `levels`. {nearest(name, ['all', *study.declared])}"
    if section.levels and len(section.compared(study)) < 2:
        yield "explore.levels: at least two levels are needed"
    if section.clusters and section.clustering == "blocks":
        yield "explore.clusters: `blocks` finds the number of clusters itself. Remove this key"
