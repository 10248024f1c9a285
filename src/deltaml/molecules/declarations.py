"""What a frame states about its charge and spin, in any spelling, brought under `charge` and `multiplicity`.

A key such as `spin` has several meanings, and the charge that decides between them may yet come from a table. So
`multiplicity` can hold alternatives, as in "2 or 3", of which `states.settle` takes the one that fits the electrons.
"""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from deltaml.molecules.checks import Fault, Frame
from deltaml.molecules.smiles_charge import smiles_charge
from deltaml.sheets.text import number

ATOMIC_CHARGES = ("initial_charges", "charges", "charge")
ATOMIC_MOMENTS = ("initial_magmoms", "magmoms")

_ARRAYS = (*ATOMIC_CHARGES, *ATOMIC_MOMENTS)  # declarations before results
_OR = " or "
_WHOLE = "(?:pubchem|ref|dft)?(?:total|tot|net|real|formal|overall|molecular|molecule|mol|system)*"
# What a key states, by its letters and digits alone: `Real charge`, `real_charge` and `RealCharge` are one key.
_MEANINGS = {
    "charge": re.compile(f"{_WHOLE}(?:charge|chrg|chg)"),
    "multiplicity": re.compile(f"{_WHOLE}(?:spin)?(?:multiplicity|multip|multi|mult)|2s1"),
    "moment": re.compile(f"{_WHOLE}(?:magmom|magneticmoment|magneti[sz]ation)"),
    "unpaired": re.compile("uhf|nopen|2s|(?:n|num|numberof)?unpaired(?:electrons)?|(?:num|n)?radicalelectrons"),
    "spin": re.compile(f"{_WHOLE}spin(?:state)?"),
}
_MULTIPLETS = {"singlet": "1", "doublet": "2", "triplet": "3", "quartet": "4", "quintet": "5", "sextet": "6"}
_NAME_KEYS = ("id", "name")
_ROUNDING = 0.05  # how far a sum over atoms may be from a whole number


@lru_cache(maxsize=4096)
def meaning(key: str) -> str:
    """What a lower-case key states: charge, multiplicity, moment, unpaired or spin. Empty for any other key."""
    letters = re.sub(r"[\W_]", "", key)
    return next((name for name, pattern in _MEANINGS.items() if pattern.fullmatch(letters)), "")


def alternatives(text: str) -> list[float]:
    """The numbers that a declaration may mean, with NaN for text that is none."""
    return [number(word) for word in text.split(_OR)]


def read_state_keys(frame: Frame, line: int) -> None:
    """Gather the keys of `frame.info` that state a charge or a spin. They must agree."""
    info = frame.info
    if info.get("multiplicity", "").lower() in _MULTIPLETS:
        info["multiplicity"] = _MULTIPLETS[info["multiplicity"].lower()]
    if info.get("state", "").lower() in _MULTIPLETS:
        _declare(info, "multiplicity", _MULTIPLETS[info["state"].lower()], "state", line)
    keys = [key for key, text in info.items() if text and meaning(key) not in ("", "moment")]
    keys.sort(key=lambda key: meaning(key) == "spin")  # last, to be compared with the keys that have one meaning
    for key in keys:
        if meaning(key) == "charge":
            _declare(info, "charge", info[key], key, line)
        elif multiplicity := _multiplicity(info, key):
            _declare(info, "multiplicity", multiplicity, key, line)


def _multiplicity(info: Mapping[str, str], key: str) -> str:
    """The multiplicity that a key states, or its alternatives. An impossible value stays text, to be refused."""
    text = info[key]
    value = number(text)
    if text.lower() in _MULTIPLETS:
        return _MULTIPLETS[text.lower()]
    if meaning(key) == "multiplicity":
        return text
    if meaning(key) == "unpaired":
        return f"{value + 1:g}" if value >= 0 else f"{key}={text}"
    if math.isnan(value):  # A word, as in `spin=unrestricted`, is a program's setting.
        return ""
    if number(info.get("multiplicity", "")) == 2 * value + 1:  # It is S, as another key confirms.
        return ""
    return _multiplicities_of_spin(value) or f"{key}={text}"


def _multiplicities_of_spin(spin: float) -> str:
    """A whole number is a multiplicity or a count of unpaired electrons. Zero and half-integers give 2S + 1."""
    if spin < 0 or not (2 * spin).is_integer():
        return ""
    if spin == 0 or not spin.is_integer():
        return f"{2 * spin + 1:g}"
    return f"{spin:g}{_OR}{spin + 1:g}"


def _declare(info: dict[str, str], name: str, text: str, source: str, line: int) -> None:
    earlier = info.get(name)
    if not earlier or earlier == text:
        info[name] = text
        return
    shared = [value for value in alternatives(earlier) if value in alternatives(text)]
    if not shared:
        raise Fault(line, f"the {name} is declared as {earlier} and as {text} (by `{source}`)")
    if _OR in earlier:
        info[name] = _OR.join(f"{value:g}" for value in shared)


class SpinConventions:
    """Where the frames read so far show that a key such as `spin` may hold the quantum number S.

    A half-integer is S. A zero is no multiplicity, so beside it the 1 of an even electron count is likely S too.
    """

    def __init__(self, frames: Iterable[Frame]) -> None:
        self._with_zeros: set[str] = set()
        self._with_halves: set[str] = set()
        for frame in frames:
            self._observe(frame)

    def _observe(self, frame: Frame) -> None:
        for key, spin in _spins(frame.info).items():
            if spin == 0:
                self._with_zeros.add(key)
            elif spin % 1 == 0.5:
                self._with_halves.add(key)

    def widen(self, frame: Frame) -> None:
        """Add 2S + 1 to the frame's alternatives, if its key may hold S."""
        self._observe(frame)
        if _OR not in frame.info.get("multiplicity", ""):
            return
        for key, spin in _spins(frame.info).items():
            if key in self._with_halves or (key in self._with_zeros and spin % 2 == 1):
                frame.info["multiplicity"] += f"{_OR}{2 * spin + 1:g}"


def _spins(info: Mapping[str, str]) -> dict[str, float]:
    return {key: number(text) for key, text in info.items() if meaning(key) == "spin"}


def read_atomic_states(frame: Frame, arrays: Mapping[str, ArrayLike], line: int) -> None:
    """Take the charge and spin from ASE's arrays over atoms. An array of zeros is ASE's default, and states nothing.

    The `initial_` arrays are declarations. The others, and keys such as `magmom`, are a calculation's results: they
    serve only where nothing is declared, and their sum is whole and not zero.
    """
    total_moments = {key: number(text) for key, text in frame.info.items() if meaning(key) == "moment"}
    arrays = {**arrays, **total_moments}
    for key in (*_ARRAYS, *total_moments):
        if key not in arrays or not np.any(arrays[key]):
            continue
        values = np.atleast_1d(np.asarray(arrays[key], dtype=float))
        name = "charge" if key in ATOMIC_CHARGES else "multiplicity"
        with np.errstate(all="ignore"):
            total = float(values.sum() if name == "charge" else np.linalg.norm(values.sum(axis=0)))
        whole = math.isfinite(total) and abs(total - round(total)) <= _ROUNDING
        initial = key.startswith("initial_")
        known = bool(frame.info.get(name))
        if whole and (initial or (round(total) and not known)):
            value = round(total) if name == "charge" else round(total) + 1
            _declare(frame.info, name, str(value), key, line)
        elif initial and not known:
            raise Fault(line, f"`{key}` sum to {total:.3g}, which gives no {name}. State it with the key `{name}`")


def read_smiles_charge(frame: Frame, title: str) -> None:
    """If no charge is stated, take that of an ion's SMILES in the title or in a naming key."""
    if frame.info.get("charge"):
        return
    for text in (title, *(text for key, text in frame.info.items() if "smiles" in key or key in _NAME_KEYS)):
        if "[" not in text:
            continue
        for word in text.split():
            if charge := smiles_charge(word, frame.numbers):
                frame.info["charge"] = str(charge)
                return
