"""Structures from Python, put through the checks that those from files get."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import chemical_symbols

from deltaml.errors import Refusal
from deltaml.molecules.checks import MAX_ATOMS, Fault, Frame, checked
from deltaml.molecules.declarations import read_atomic_states, read_smiles_charge
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.reactions import Reaction
from deltaml.molecules.reading import Unreadable
from deltaml.molecules.xyz import read_declarations, stored_values, stored_vectors
from deltaml.sheets.text import number

_UNMOVED = 1e-6  # Å


class Species(NamedTuple):
    """Some `reactions`, and the `molecules` that they name."""

    molecules: list[Molecule | Unreadable]
    reactions: list[Reaction]


def as_molecules(structures: Iterable[Atoms | Molecule]) -> list[Molecule | Unreadable]:
    """Copies, with the charge and spin that they state in `info`. One without an id is named by its place."""
    if isinstance(structures, Atoms | Molecule):
        raise Refusal("X is a sequence of structures: put a single one in a list")
    items: list[Molecule | Unreadable] = []
    frames = (_frame(index, structure) for index, structure in enumerate(structures))
    for frame in checked(frames, None):
        origin = f"X[{frame.line}]"
        if frame.fault:
            _, cause = frame.fault
            cause = cause.replace("that on line", "atom")
            items.append(Unreadable(frame.title, f"{origin}: {cause}"))
        else:
            items.append(
                Molecule(
                    frame.title, frame.numbers, frame.positions, info=frame.info, origin=origin, vectors=frame.vectors
                )
            )
    return items


def as_reactions(reactions: Iterable[Iterable[tuple[float, Atoms | Molecule]]]) -> Species:
    """From each reaction's pairs of a coefficient and a structure. One object is one species."""
    structures: dict[int, Atoms | Molecule] = {}
    name_of: dict[int, str] = {}
    found = []
    for index, reaction in enumerate(reactions):
        coefficients: dict[str, float] = defaultdict(float)
        try:
            for coefficient, structure in reaction:
                structures[id(structure)] = structure
                coefficients[name_of.setdefault(id(structure), f"species {len(name_of)}")] += float(coefficient)
        except TypeError, ValueError:
            raise Refusal(f"X[{index}] is no reaction: give pairs such as [(-1, reactant), (1, product)]") from None
        found.append(Reaction(str(index), "", dict(coefficients), place=f"X[{index}]"))
    items = as_molecules(structures.values())
    named = zip(name_of.values(), items, strict=True)
    return Species([replace(item, id=name) for name, item in named], found)


def _frame(index: int, structure: Atoms | Molecule) -> Frame:
    if not isinstance(structure, Atoms | Molecule):
        raise Refusal(f"X[{index}] is a {type(structure).__name__}, not an ase.Atoms or a deltaml.Molecule")
    numbers = np.array(structure.numbers, int)
    positions = np.array(structure.positions, float)
    frame = Frame(index, str(index), {}, None, numbers, positions, range(len(numbers)))
    try:
        frame.info = stored_values(((str(key), str(value)) for key, value in structure.info.items()), index)
        if isinstance(structure, Atoms):
            _read_atoms_state(frame, structure)
            _read_atoms_labels(frame, structure)
        else:
            _read_molecule_state(frame, structure)
            frame.vectors = stored_vectors(_vectors_among(structure.vectors, numbers.size))
    except Fault as fault:
        frame.fault = fault.args
    frame.title = structure.id if isinstance(structure, Molecule) else frame.info.get("id", frame.title)
    frame.unit = "angstrom"
    if isinstance(structure, Atoms) and structure.pbc.any():
        frame.fault = index, "a periodic structure. If it is a molecule in a box, set `atoms.pbc = False`"
    elif not 0 < len(numbers) <= MAX_ATOMS or positions.shape != (len(numbers), 3):
        frame.fault = index, f"a molecule needs 1 to {MAX_ATOMS:,} atoms, each with three coordinates"
    elif numbers.min() < 1 or numbers.max() >= len(chemical_symbols):
        frame.fault = index, "an atom is of no element"
    return frame


def _read_atoms_state(frame: Frame, atoms: Atoms) -> None:
    """Read what the same structure would state in an extended XYZ file."""
    results = atoms.calc.results if isinstance(atoms.calc, SinglePointCalculator) else {}
    read_declarations(frame, frame.line)
    read_atomic_states(frame, results | atoms.arrays, frame.line)
    read_smiles_charge(frame, "")


def _read_atoms_labels(frame: Frame, atoms: Atoms) -> None:
    """The atoms' own arrays and `energy` come before a calculator's."""
    results = _current_results(atoms)
    computed = stored_vectors(_vectors_among({"forces": results.get("forces")}, len(atoms)))
    frame.vectors = computed | stored_vectors(_vectors_among(atoms.arrays, len(atoms)))
    frame.vectors.pop("positions", None)
    if "energy" in results:
        frame.info.setdefault("energy", str(results["energy"]))


def _current_results(atoms: Atoms) -> Mapping[str, Any]:
    """The results of a `SinglePointCalculator`, unless the atoms have since changed by more than a translation."""
    calculator = atoms.calc
    if not isinstance(calculator, SinglePointCalculator) or not np.array_equal(calculator.atoms.numbers, atoms.numbers):
        return {}
    moves = atoms.positions - calculator.atoms.positions
    return calculator.results if np.allclose(moves, moves[:1], rtol=0, atol=_UNMOVED) else {}


def _vectors_among(arrays: Mapping[str, Any], count: int) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays that have three real numbers for each of `count` atoms, with their names."""
    for name, values in arrays.items():
        with suppress(ValueError):  # Rows of unequal length make no array.
            array = np.asarray(values)
            if array.shape == (count, 3) and array.dtype.kind in "fiu":
                yield str(name), array


def _read_molecule_state(frame: Frame, molecule: Molecule) -> None:
    """A molecule's fields state its charge and spin, unless they hold the reader's guess or the defaults."""
    if (molecule.charge, molecule.multiplicity) == molecule.guessed_state:
        return
    stated_charge = frame.info.get("charge")
    if not molecule.charge and stated_charge and number(stated_charge) != 0:
        raise Fault(frame.line, f"its `charge` is 0, but its `info` has the charge {stated_charge}. Make them agree")
    if molecule.charge:
        frame.info["charge"] = str(molecule.charge)
    if molecule.multiplicity != 1 or "multiplicity" in frame.info:
        frame.info["multiplicity"] = str(molecule.multiplicity)
