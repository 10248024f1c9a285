"""A level as the study file declares it."""

import builtins
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, Self, get_args, get_type_hints

import numpy as np
from ase.data import chemical_symbols
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    create_model,
    model_validator,
)

from deltaml.levels.calculation import AS_GIVEN
from deltaml.levels.calculators import Calculator
from deltaml.levels.calculators.builtin import BUILT_IN, PySCF
from deltaml.levels.calculators.registry import calculator_type, is_method, method_names
from deltaml.levels.kinds import DIFFERENCES, Kind, by_number, convert, reachable
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Flat
from deltaml.study.fields import Geometry, Located, Section, Unit, nearest, one_of
from deltaml.units import ENERGY, FORCE

Lowered = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^[^\n]+$")]

_ALIASES = {"gfn2-xtb": "gfn2", "ccsd_t": "ccsd(t)"}
_ONLY_GIVEN = {"table", "column", "id_column", "sheet", "unit", "atoms", "negate", "forces"}


class Source(Section):
    """A column of a table, joined on ids, or else a value stored with each molecule."""

    table: Located | None = None
    column: int | str | None = None
    id_column: int | str | None = None
    sheet: str | None = None


def _number_or_source(value: Any) -> Any:
    names_a_value = isinstance(value, str) and not value.lstrip("+-").isdecimal()
    return {"column": value} if names_a_value else value


State = Annotated[int | Source, BeforeValidator(_number_or_source, json_schema_input_type=int | str | Source)]
"""A charge or a multiplicity: one number for the molecules that state none, or where each one's is."""


class Forces(Section):
    """A per-atom `array` that is stored with each molecule. Its `unit` is by default the level's for each ångström."""

    array: str
    unit: Annotated[str, one_of(FORCE)] | None = None
    negate: bool = False


def _array_or_forces(value: Any) -> Any:
    return {"array": value} if isinstance(value, str) else value


def _option_name(key: str) -> str:
    """Any key that is not a level's own must be some calculator's option."""
    if any(key in calculator.option_names() for calculator in BUILT_IN.values()):
        return key
    options = [name for method in method_names() for name in calculator_type(method).option_names()]
    if key not in options:
        raise ValueError(f"unknown key. {nearest(key, dict.fromkeys([*Level.model_fields, *options]))}")
    return key


class Level(Source):
    """One value a molecule, read from a `Source` or computed. Further keys are its calculator's options."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[Annotated[str, AfterValidator(_option_name)], Any] = Field(init=False)

    compute: Annotated[Lowered, AfterValidator(lambda name: _ALIASES.get(name, name))] | None = None
    geometry: Geometry | None = None
    unit: Unit = "kcal/mol"
    kind: Annotated[Kind, one_of(get_args(Kind))] | None = None
    energy: Annotated[Literal["electronic", "u0", "h"], one_of(("electronic", "u0", "h"))] | None = None
    property: Annotated[Literal["energy", "gap"], one_of(("energy", "gap"))] | None = None
    atomize: bool = False
    atoms: dict[Annotated[str, one_of(chemical_symbols[1:])], float] | None = None
    negate: bool = False
    forces: Annotated[Forces, BeforeValidator(_array_or_forces, json_schema_input_type=str | Forces)] | None = None
    absolute: str | None = None  # of differences: the level that has the same method's values for single molecules

    @builtins.property
    def is_given_by_row(self) -> bool:
        """Whether it is read for whole reactions or complexes, and so says nothing of their molecules."""
        return not self.compute and self.kind in ("reaction", "interaction")

    @builtins.property
    def has_values(self) -> bool:
        """Whether it is more than forces."""
        return bool(self.compute) or self.column is not None

    @builtins.property
    def has_gradients(self) -> bool:
        """Whether forces are read for it, or can be computed with its energies."""
        if not self.compute:
            return bool(self.forces)
        is_energy_in_place = self.property != "gap" and self.geometry in (None, AS_GIVEN)
        return is_energy_in_place and "gradient" in calculator_type(self.compute).tasks

    def gradient_of(self, molecule: Molecule) -> np.ndarray:
        """In kcal/mol/Å, from the molecule's stored forces. NaN if it has none."""
        stored = molecule.vectors.get(self.forces.array.lower()) if self.forces else None
        if not self.forces or stored is None:
            return np.full(molecule.positions.shape, np.nan)
        unit = FORCE[self.forces.unit] if self.forces.unit else ENERGY[self.unit]
        return stored * (unit if self.forces.negate else -unit)

    def calculator(self) -> Calculator:
        """The calculator of a computed level, with its options."""
        method = str(self.compute)
        return calculator_type(method)(method=method, **self.__pydantic_extra__)

    def native_kind(self) -> Kind:
        """The kind of the values as they are read or computed."""
        if self.property == "gap":
            return "intensive"
        if self.compute:
            return calculator_type(self.compute).kind
        if self.atomize and self.kind in (None, "atomization"):
            return "total"
        return self.kind or "atomization"

    def own_kind(self) -> Kind:
        """The kind that the level stands for."""
        if self.atomize:
            return "atomization"
        return self.kind or self.native_kind()

    def reaches(self, wanted: Kind) -> Kind:
        """The kind nearest to `wanted` that the level can be brought to."""
        return reachable(self.native_kind(), wanted, has_atoms=bool(self.compute or self.atoms))

    def needs_free_atoms(self, wanted: Kind) -> bool:
        """Whether bringing the level to that kind takes its free atoms' energies."""
        return self.native_kind() == "total" and self.reaches(wanted) != "total"

    def converted(
        self, values: np.ndarray, wanted: Kind, flat: Flat, free_atoms: Callable[[], np.ndarray] | None = None
    ) -> np.ndarray:
        """Native values in kcal/mol, brought as near as they can be to `wanted`.

        `free_atoms` gives their energies by atomic number. By default, they are the level's `atoms`.
        """
        free_atoms = free_atoms or (lambda: by_number(self.atoms or {}) * ENERGY[self.unit])
        return convert(values, self.native_kind(), self.reaches(wanted), flat, free_atoms)

    def following(self, target: Level) -> Level:
        """A computed level that leaves `property` and `kind` open takes them from its target."""
        if not self.compute or self.kind or self.atomize:
            return self
        level = self.model_copy(update={"property": self.property or target.property})
        return level.model_copy(update={"kind": level.reaches(target.own_kind())})

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        given_options = {name: value for name, value in self.__pydantic_extra__.items() if value is not None}
        self.__pydantic_extra__.clear()
        problems = []
        if self.compute:
            problems = self._take_options(self.compute, given_options)
            from_user = bool(info.context)
            if from_user and not problems:
                problems = _calculator_problems(self.calculator(), self.property)
        problems += self._misplaced_keys(given_options)
        problems += self._kind_problems()
        if problems:
            raise ValueError("; ".join(problems))
        return self

    def _take_options(self, method: str, options: dict[str, Any]) -> list[str]:
        """Keep the options as the calculator's fields take them, or say what is wrong with them."""
        if not options:
            return []
        calculator = calculator_type(method)
        if unknown := sorted(set(options) - set(calculator.option_names())):
            return [f"{method} does not take `{'`, `'.join(unknown)}`"]
        if method in BUILT_IN or calculator is PySCF:  # our own options are names, in any letter case
            options = {
                key: value.strip().lower() if isinstance(value, str) else value for key, value in options.items()
            }
        try:
            validated = options_section(calculator).model_validate(options)
        except ValidationError as error:
            return [f"`{problem['loc'][0]}`: {problem['msg']}" for problem in error.errors()]
        self.__pydantic_extra__.update({name: getattr(validated, name) for name in options})
        return []

    def _misplaced_keys(self, options: dict[str, Any]) -> list[str]:
        if self.compute:
            misplaced = self.model_fields_set & _ONLY_GIVEN
        else:
            misplaced = (self.model_fields_set & {"geometry"}) | set(options)
        problems = []
        if misplaced:
            keys = "`, `".join(sorted(misplaced))
            problems.append(f"`{keys}` cannot be used {'with' if self.compute else 'without'} `compute`")
        if not self.has_values and (self.table or not self.forces):
            problems.append("give `compute`, or `column`, or `table` and `column`")
        return problems

    def _kind_problems(self) -> list[str]:
        problems = []
        if self.property == "gap" and (self.atomize or self.kind not in (None, "intensive")):
            problems.append("a gap is intensive: remove `kind` and `atomize`")
        elif self.atomize and self.reaches("atomization") != "atomization":
            problems.append("`atomize` needs energies, and `atoms` with the free atoms' values in this level's unit")
        elif self.compute and self.kind and self.kind not in DIFFERENCES and self.reaches(self.kind) != self.kind:
            problems.append(f"{self.compute} gives {self.native_kind()} values, which cannot become {self.kind} ones")
        if self.absolute and self.kind not in DIFFERENCES:
            problems.append("`absolute` is for a level of reaction, interaction or relative energies")
        if self.forces and self.own_kind() in ("intensive", *DIFFERENCES):
            problems.append("`forces` go with the energies of single molecules")
        if self.atoms and self.native_kind() != "total":
            problems.append("`atoms` needs `atomize: true` or `kind: total`")
        if self.native_kind() == "formation" and self.energy not in (None, "h"):
            problems.append("a formation level is an enthalpy at 298 K (`energy: h`); else use `kind: extensive`")
        return problems


def _calculator_problems(calculator: Calculator, task: str | None) -> list[str]:
    method = calculator.method
    if isinstance(calculator, PySCF) and not calculator.basis:
        typo = "" if is_method(method) else f", if it is a functional. {nearest(method, method_names())}"
        return [f"`{method}` needs a `basis`{typo}"]
    if task and task not in calculator.tasks:
        return [f"{method} gives no {task}"]
    if not calculator.options or calculator.absence():  # a missing program is refused where it is needed
        return []
    try:
        calculator.check()
    except ValueError as error:
        return [str(error)]
    return []


@cache
def options_section(calculator: type[Calculator]) -> type[Section]:
    """A section whose keys are a calculator's options, with the types of its fields."""
    types = get_type_hints(calculator)
    keys: dict[str, Any] = {name: (types[name], None) for name in calculator.option_names()}
    return create_model("Options", __base__=Section, **keys)
