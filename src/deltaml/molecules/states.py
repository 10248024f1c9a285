"""Charge and spin: from what was declared, checked against the electron count."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from deltaml.errors import Refusal
from deltaml.molecules.declarations import alternatives, meaning
from deltaml.molecules.ground_states import atom_multiplicity
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.reading import Ids, Unit, read_frames
from deltaml.sheets.text import number

_STATE_WORDS = {"charge": {"charge", "chrg"}, "multiplicity": {"multiplicity", "mult", "spin"}}


class UnstatedState(Refusal):
    """A molecule's charge or spin is not stated, and the usual one is in doubt. This costs that molecule alone."""

    def __init__(self, molecule: Molecule, cause: str) -> None:
        super().__init__(f"{molecule.origin}: `{molecule.id}` ({molecule.formula}) has {cause}")
        self.cause = cause


def read_molecules(
    path: str | Path, *, unit: Unit | None = None, ids: Ids = "auto", charge: int | None = None
) -> list[Molecule]:
    """Read and check the molecules of a file, folder, glob or archive. Positions come back in ångström.

    `charge` is for molecules that state none. One whose state is in doubt is returned with its `guessed_state`.
    """
    molecules = read_frames(path, unit=unit, ids=ids)
    for molecule in molecules:
        if charge is not None and not molecule.info.get("charge"):
            molecule.info["charge"] = str(charge)
        with suppress(UnstatedState):
            settle(molecule)
    return molecules


def settle(molecule: Molecule) -> None:
    """Set charge and multiplicity from `info`. Undeclared, they are 0 and the lowest spin, or an atom's own.

    Raises `Refusal` for an impossible or ambiguous state. Where the undeclared one is in doubt, it is set, and noted
    as `guessed_state`, before `UnstatedState` is raised.
    """
    charges = _declared(molecule, "charge")
    if len(charges) > 1:
        raise Refusal(f"{molecule.origin}: `{molecule.id}` has more than one charge: {molecule.info['charge']}")
    charge = charges[0] if charges else 0
    electrons = int(molecule.numbers.sum()) - charge
    multiplicities = _declared(molecule, "multiplicity") or [_usual_multiplicity(molecule, charge)]
    possible = sorted({each for each in multiplicities if 1 <= each <= electrons + 1 and (electrons + each) % 2})
    if not possible or abs(charge) > 100:
        raise Refusal(
            f"{molecule.origin}: `{molecule.id}` ({molecule.formula}) has {electrons} electrons at charge {charge}, "
            f"which cannot give multiplicity {multiplicities[0]}. Correct its charge or multiplicity"
        )
    if len(possible) > 1:
        raise Refusal(
            f"{molecule.origin}: the spin of `{molecule.id}` may mean multiplicity {possible[0]} or {possible[-1]}, "
            "since other molecules seem to give S under that key. State it with the key `multiplicity`"
        )
    molecule.charge = charge
    molecule.multiplicity = possible[0]
    if len(multiplicities) > 1:
        molecule.info["multiplicity"] = str(molecule.multiplicity)
    molecule.guessed_state = None
    if doubt := _doubt(molecule):
        molecule.guessed_state = molecule.charge, molecule.multiplicity
        raise UnstatedState(molecule, doubt)


def _usual_multiplicity(molecule: Molecule, charge: int) -> int:
    if len(molecule.numbers) == 1:
        return atom_multiplicity(int(molecule.numbers[0]), charge)
    electrons = int(molecule.numbers.sum()) - charge
    return electrons % 2 + 1


def _declared(molecule: Molecule, name: str) -> list[int]:
    """The values that the declaration may mean. Empty if there is none."""
    text = molecule.info.get(name)
    if not text:
        return []
    values = alternatives(text)
    if not all(value.is_integer() for value in values):
        raise Refusal(f"{molecule.origin}: the {name} of `{molecule.id}` is `{text}`, not a whole number")
    return [int(value) for value in values]


def _doubt(molecule: Molecule) -> str:
    """Why the part of the state that was not declared may be wrong, with the cure. Empty if nothing suggests so."""
    info = molecule.info
    for key, text in info.items():
        name = _hinted(key)
        if not name or info.get(name):
            continue
        value = number(text)
        if value.is_integer() and value not in (0, getattr(molecule, name)):
            return (
                f"no stated {name}, but `{key}` is {text}. If that is its {name}, rename the key to `{name}`. "
                f"If not, state the {name}"
            )
    stated = info.get("charge") or info.get("multiplicity")
    if molecule.multiplicity % 2 == 0 and not stated and len(molecule.numbers) > 1:
        return (
            "an odd number of electrons and no stated charge, so it may be an ion. State its charge, 0 for a radical: "
            "`charge=0` in its file or `info`, `charge: 0` under the study's `molecules`, or --charge 0 to predict"
        )
    return ""


@lru_cache(maxsize=4096)
def _hinted(key: str) -> str:
    """The part of the state that an unknown key seems to be about, as `ion charge` is. Empty for other keys."""
    if meaning(key):
        return ""
    words = set(re.split(r"[\W_]+", key))
    return next((name for name, hints in _STATE_WORDS.items() if words & hints), "")
