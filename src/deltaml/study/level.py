"""A level as the study file declares it."""

from importlib import import_module
from typing import Annotated, Any, Literal, Self, get_args

from ase.data import chemical_symbols
from pydantic import AfterValidator, StringConstraints, ValidationInfo, model_validator

from deltaml.levels.calculators import METHODS, absence, program_of
from deltaml.levels.kinds import Kind, reachable
from deltaml.study.fields import Geometry, Located, Section, Unit, nearest, one_of

Lowered = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^[^\n]+$")]

_ALIASES = {"gfn2-xtb": "gfn2", "ccsd_t": "ccsd(t)"}
_OPTIONS = {"basis", "frozen_core", "cartesian", "dispersion", "density_fit", "xc", "spacing", "margin"}
_ONLY_COMPUTED = {"geometry", *_OPTIONS}
_ONLY_GIVEN = {"table", "column", "id_column", "sheet", "unit", "atoms", "negate"}


class Source(Section):
    """A column of a table, joined on ids, or else a value stored with each molecule."""

    table: Located | None = None
    column: int | str | None = None
    id_column: int | str | None = None
    sheet: str | None = None


class Level(Source):
    """One value a molecule, read from a `Source` or computed."""

    compute: Annotated[Lowered, AfterValidator(lambda name: _ALIASES.get(name, name))] | None = None
    basis: Lowered | None = None
    frozen_core: bool | None = None
    cartesian: bool | None = None
    dispersion: Lowered | None = None
    density_fit: bool | None = None
    xc: Lowered | None = None
    spacing: float | None = None
    margin: float | None = None
    geometry: Geometry | None = None
    unit: Unit = "kcal/mol"
    kind: Annotated[Kind, one_of(get_args(Kind))] | None = None
    energy: Annotated[Literal["electronic", "u0", "h"], one_of(("electronic", "u0", "h"))] | None = None
    property: Annotated[Literal["energy", "gap"], one_of(("energy", "gap"))] | None = None
    atomize: bool = False
    atoms: dict[Annotated[str, one_of(chemical_symbols[1:])], float] | None = None
    negate: bool = False

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        problems = self._calculator_problems(self.compute) if self.compute and info.context else []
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

    def _calculator_problems(self, method: str) -> list[str]:
        program = program_of(method)
        if unknown := sorted(self.model_fields_set & _OPTIONS - set(program.options)):
            return [f"{method} does not take `{'`, `'.join(unknown)}`"]
        if "basis" in program.options and not self.basis:
            typo = "" if method in METHODS else f", if it is a functional. {nearest(method, METHODS)}"
            return [f"`{method}` needs a `basis`{typo}"]
        if not program.options or absence(method):  # a missing program is refused where it is needed
            return []
        try:
            import_module(program.module).check(method, self.options())
        except ValueError as error:
            return [str(error)]
        return []

    def options(self) -> dict[str, Any]:
        """The calculator's options, with their defaults filled in."""
        defaults = program_of(str(self.compute)).options
        return defaults | self.model_dump(include=set(defaults), exclude_none=True)

    def native_kind(self) -> Kind:
        """The kind of the values as they are read or computed."""
        if self.property == "gap":
            return "intensive"
        if self.compute:
            return program_of(self.compute).kind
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
