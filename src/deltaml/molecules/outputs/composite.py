"""The summary of a composite method in Gaussian, such as G4, G4MP2 or CBS-QB3.

It ends with four totals: at 0 K, and the energy, enthalpy and free energy at the temperature. Gaussian 16 A.03 prints
one label too many for G4 and G4MP2, so that each total stands behind the label before its own.
"""

import re
from decimal import Decimal

from deltaml.molecules.outputs.patterns import NUMBER, decimal, last, value
from deltaml.molecules.outputs.program import ROUNDING, NoEnergy, Values

_AT_ZERO = r"\n (\S+) *\(0 K\)="
_BOLTZMANN = Decimal("3.166811563e-6")  # hartree/K


def find_name(step: str, route: str) -> str:
    """The composite method of a job step, if any. G2 also prints the totals of G1 and G2MP2."""
    names = re.findall(_AT_ZERO, step)
    keywords = re.split(r"[\s#=(]+", route)
    requested = [name for name in names if name.upper() in keywords]
    return (requested or names or [""])[-1]


def totals(name: str, step: str, archive: dict[str, list[Decimal]]) -> Values:
    """The values of the summary, under the one assignment of labels that the rest of the output confirms."""
    summary = last(r"(?:\n Temperature=.*)?\n E\(ZPE\)=.*(?:\n+ [^\\|\n]*=[^\\|\n]*(?=\n))*", step)
    text = summary[0] if summary else ""
    zpve = value(r"E\(ZPE\)", text)
    thermal = last(rf"E\(Thermal\)= *{NUMBER}", text)
    label = last(rf"\n {re.escape(name)} *\(0 K\)=", text)
    if zpve is None or not thermal or not label:
        raise NoEnergy(f"the summary of {name} is incomplete")
    before = _numbers(text[thermal.end() : label.start()])
    numbers = before + _numbers(text[label.end() :])
    archived = archive.get(name.upper().replace("-", ""), [])
    for start in (len(before), len(before) - 1):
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
