"""The fragments of a complex, each with its charge and spin."""

import re
from string import ascii_lowercase

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules.graphs import bonded_parts
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.sheets.text import number

_RANGE = re.compile(r"(\d{1,6})(?:-(\d{1,6}))?")


def fragments_of(whole: Molecule) -> list[Molecule]:
    """At the complex's geometry: as `selection_a`, `selection_b`, ... state them, or else the parts of its bond graph.

    They are called a, b, ... in the order of their first atoms, unless they are stated. Doubt is refused.
    """
    members = _stated(whole) or _bonded(whole)
    if len(members) < 2:
        raise Refusal("not a complex: it is one fragment. State its parts, as in selection_a=1-8 selection_b=9-15")
    charges = _charges(whole, members)
    electrons = {name: int(whole.numbers[atoms].sum()) - charges[name] for name, atoms in members.items()}
    multiplicities = _multiplicities(whole, electrons)
    return [
        Molecule(
            f"{whole.id}/{name}", whole.numbers[atoms], whole.positions[atoms], charges[name], multiplicities[name]
        )
        for name, atoms in members.items()
    ]


def _stated(whole: Molecule) -> dict[str, np.ndarray]:
    count = len(whole.numbers)
    members = {}
    for name in ascii_lowercase:
        if text := whole.info.get(f"selection_{name}"):
            members[name] = _atoms(text, count, f"selection_{name}")
    if members and sorted(np.concatenate(list(members.values())).tolist()) != list(range(count)):
        raise Refusal(f"the selections must hold each of its {count} atoms once")
    return members


def _atoms(text: str, count: int, key: str) -> np.ndarray:
    """From numbers and ranges that count from 1, such as `1-8,12`."""
    atoms: list[int] = []
    for part in re.split(r"[\s,;]+", text.strip()):
        match = _RANGE.fullmatch(part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= count:
            raise Refusal(f"{key}={text[:40]} is no list of its atoms, such as 1-8 or 1-3,7")
        atoms += range(int(match[1]) - 1, int(match[2] or match[1]))
    return np.array(atoms)


def _bonded(whole: Molecule) -> dict[str, np.ndarray]:
    parts = bonded_parts(flatten([whole]))
    in_order = list(dict.fromkeys(parts.tolist()))
    names = [*ascii_lowercase, *map(str, range(len(ascii_lowercase) + 1, len(in_order) + 1))]
    return {name: np.flatnonzero(parts == part) for name, part in zip(names, in_order, strict=False)}


def _stated_integers(whole: Molecule, key: str, names: list[str]) -> dict[str, int]:
    found = {}
    for name in names:
        if text := whole.info.get(f"{key}_{name}"):
            if not number(text).is_integer() or abs(number(text)) > 100:
                raise Refusal(f"{key}_{name}={text[:40]} is no {key}")
            found[name] = int(number(text))
    return found


def _charges(whole: Molecule, members: dict[str, np.ndarray]) -> dict[str, int]:
    """One that is not stated follows from the others. Several are neutral only if no charge is left for them."""
    charges = _stated_integers(whole, "charge", list(members))
    unstated = [name for name in members if name not in charges]
    left = whole.charge - sum(charges.values())
    if not unstated and left:
        raise Refusal(f"its fragments' charges add up to {whole.charge - left}, not to {whole.charge}")
    if len(unstated) == 1:
        return charges | {unstated[0]: left}
    odd = [name for name in unstated if whole.numbers[members[name]].sum() % 2]
    may_be_ions = len(odd) > 1 and not _stated_integers(whole, "multiplicity", odd)
    if left or may_be_ions:
        raise Refusal("its fragments' charges are open: state charge_a and charge_b")
    return charges | dict.fromkeys(unstated, 0)


def _multiplicities(whole: Molecule, electrons: dict[str, int]) -> dict[str, int]:
    """Those that are not stated are the lowest, if the unpaired electrons then add up to the complex's."""
    stated = _stated_integers(whole, "multiplicity", list(electrons))
    found = {name: stated.get(name, 1 + count % 2) for name, count in electrons.items()}
    for name, count in electrons.items():
        if not 0 < found[name] <= count + 1 or (count + found[name]) % 2 == 0:
            raise Refusal(f"fragment {name} has {count} electrons, so its multiplicity cannot be {found[name]}")
    unpaired = sum(found.values()) - len(found)
    if len(stated) < len(found) and unpaired != whole.multiplicity - 1:
        raise Refusal("its fragments' spins are open: state multiplicity_a and multiplicity_b")
    return found
