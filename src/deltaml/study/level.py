"""A level as the study file declares it."""

from typing import Annotated, Literal, Self, get_args

from ase.data import chemical_symbols
from pydantic import model_validator

from deltaml.levels.calculators import METHODS
from deltaml.levels.kinds import Kind, reachable
from deltaml.study.fields import Geometry, Located, Section, Unit, one_of

_ONLY_COMPUTED = {"geometry"}
_ONLY_GIVEN = {"table", "column", "id_column", "sheet", "unit", "atoms", "negate"}


class Source(Section):
    """A column of a table, joined on ids, or else a value stored with each molecule."""

    table: Located | None = None
    column: int | str | None = None
    id_column: int | str | None = None
    sheet: str | None = None


class Level(Source):
    """One value a molecule, read from a `Source` or computed."""

    compute: Annotated[str, one_of(METHODS)] | None = None
    geometry: Geometry | None = None
    unit: Unit = "kcal/mol"
    kind: Annotated[Kind, one_of(get_args(Kind))] | None = None
    energy: Annotated[Literal["electronic", "u0", "h"], one_of(("electronic", "u0", "h"))] | None = None
    property: Annotated[Literal["energy", "gap"], one_of(("energy", "gap"))] | None = None
    atomize: bool = False
    atoms: dict[Annotated[str, one_of(chemical_symbols[1:])], float] | None = None
    negate: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        problems = []
        if misplaced := sorted(self.model_fields_set & (_ONLY_GIVEN if self.compute else _ONLY_COMPUTED)):
            problems.append(
                f"`{'`, `'.join(misplaced)}` cannot be used {'with' if self.compute else 'without'} `compute`"
            )
        if not self.compute and self.column is None:
            problems.append("give `compute`, or `column`, or `table` and `column`")
        if self.property == "gap" and (self.atomize or self.kind not in (None, "intensive")):
            problems.append("a gap is intensive: remove `kind` and `atomize`")
        elif self.atomize and self.reaches("atomization") != "atomization":
            problems.append("`atomize` needs energies, and `atoms` with the free atoms' values in this level's unit")
        elif self.compute and self.kind and self.reaches(self.kind) != self.kind:
            problems.append(f"{self.compute} gives {self.native_kind()} values, which cannot become {self.kind} ones")
        if self.atoms and self.native_kind() != "total":
            problems.append("`atoms` needs `atomize: true` or `kind: total`")
        if self.native_kind() == "formation" and self.energy not in (None, "h"):
            problems.append("a formation level is an enthalpy at 298 K (`energy: h`); else use `kind: extensive`")
        if problems:
            raise ValueError("; ".join(problems))
        return self

    def native_kind(self) -> Kind:
        """The kind of the values as they are read or computed."""
        if self.property == "gap":
            return "intensive"
        if self.compute:
            return METHODS[self.compute].kind
        if self.atomize and self.kind in (None, "atomization"):
            return "total"
        return self.kind or "atomization"

    def own_kind(self) -> Kind:
        """The kind that the level stands for."""
        return "atomization" if self.atomize else self.kind or self.native_kind()

    def reaches(self, wanted: Kind) -> Kind:
        """The kind nearest to `wanted` that the level can be brought to."""
        return reachable(self.native_kind(), wanted, has_atoms=bool(self.compute or self.atoms))

    def following(self, target: "Level") -> "Level":
        """A computed level that leaves `property` and `kind` open takes them from its target."""
        if not self.compute or self.kind or self.atomize:
            return self
        level = self.model_copy(update={"property": self.property or target.property})
        return level.model_copy(update={"kind": level.reaches(target.own_kind())})
