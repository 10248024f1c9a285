"""The summary of a composite method in Gaussian, such as G4, G4MP2 or CBS-QB3.

It ends with four totals: at 0 K, and the energy, enthalpy and free energy at the temperature. Gaussian 16 A.03 prints
too many labels for G4 and G4MP2, so that each total stands one or two labels before its own.
"""

import re
from decimal import Decimal

from deltaml.molecules.outputs.patterns import NUMBER, decimal, from_last, last, last_group, value
from deltaml.molecules.outputs.program import ROUNDING, NoEnergy, Values

_AT_ZERO = r"\n (\S+) *\(0 K\)="
_KEYWORD = r"(?m)^((?:RO)?CBS-\w+|G[1-4]\w*|W1\w*)"
_BOLTZMANN = Decimal("3.166811563e-6")  # hartree/K


def find_label(step: str, route: str) -> str:
    """How the summary of a job step labels its totals, if it has one. G2 also prints those of G1 and G2MP2."""
    labels = re.findall(_AT_ZERO, step)
    requested = [label for label in labels if label.upper() == last_group(_KEYWORD, route)]
    return (requested or labels or [""])[-1]


def method(label: str, route: str) -> str:
    """The name of the method. Variants such as G3B3 print the label of their parent."""
    return last_group(_KEYWORD, route) or label


def totals(name: str, step: str, archive: dict[str, list[Decimal]]) -> Values:
    """The totals labelled `name`, under the one assignment of labels that the rest of the output confirms."""
    summary = from_last(r"\n Temperature=", step)
    text = re.split(r"\n 1[\\|]1[\\|]", summary)[0]
    zpve = value(r"E\(ZPE\)", text)
    thermal = last(rf"E\(Thermal\)= *{NUMBER}", text)
    label = last(rf"\n {re.escape(name)} *\(0 K\)=", text)
    if zpve is None or not thermal or not label:
        raise NoEnergy(f"the summary of {name} is incomplete")
    before = _numbers(text[thermal.end() : label.start()])
    numbers = before + _numbers(text[label.start() :])
    archived = archive.get(name.upper().replace("-", ""), [])
    for shift in (0, 1, 2):
        start = len(before) - shift
        if start < 0 or start + 4 > len(numbers):
            continue
        u0, internal, h, g = numbers[start : start + 4]
        if _is_confirmed(u0, zpve, numbers[:start], archived) and _is_thermal(u0, internal, h, text):
            conditions = {"temperature": value("Temperature", text), "pressure": value("Pressure", text)}
            return {"energy": u0 - zpve, "zpve": zpve, "u0": u0, "h": h, "g": g} | conditions
    raise NoEnergy(f"the summary of {name} contradicts its archive entry or the sum of its terms")


def _numbers(text: str) -> list[Decimal]:
    return [decimal(number) for number in re.findall(rf"= *({NUMBER})", text)]


def _is_confirmed(u0: Decimal, zpve: Decimal, terms: list[Decimal], archived: list[Decimal]) -> bool:
    """Whether the archive entry, or without one the sum of the terms, gives this energy at 0 K."""
    if archived:
        return min(abs(archived[0] - u0), abs(archived[0] + zpve - u0)) <= ROUNDING
    if not terms:
        return True
    # A summary that is out of step may print one term twice.
    return any(abs(sum(each) + zpve - u0) <= ROUNDING for each in (terms, set(terms)))


def _is_thermal(u0: Decimal, internal: Decimal, h: Decimal, summary: str) -> bool:
    """Whether U(T) - U(0) = E(Thermal) - E(ZPE) and H = U(T) + kT."""
    temperature = value("Temperature", summary)
    thermal = value(r"E\(Thermal\)", summary)
    zpve = value(r"E\(ZPE\)", summary)
    if temperature is None or thermal is None or zpve is None:
        return True
    heating_error = (internal - u0) - (thermal - zpve)
    work_error = (h - internal) - _BOLTZMANN * temperature
    return max(abs(heating_error), abs(work_error)) <= ROUNDING
