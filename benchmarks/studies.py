"""The set-up that several benchmarks share."""

from pathlib import Path
from typing import Any

from deltaml.study.schema import Study

COMPUTED = {"pm7": {"compute": "pm7"}, "gfn2": {"compute": "gfn2"}}
ISOMER_ARCHIVE = Path("c7h10o2-g4mp2/qm9-C7O2H10.tar.xz")  # within the folder of public sets


def study_of(molecules: dict[str, Any], target: str, *, seed: int, **keys: Any) -> Study:
    """A study of `local` from PM7 + GFN2, unless its other `keys` say otherwise."""
    usual = {
        "name": "benchmark",
        "molecules": molecules,
        "levels": COMPUTED,
        "targets": [target],
        "baselines": [["pm7", "gfn2"]],
        "models": ["local"],
    }
    validation = {"seed": seed} | keys.get("validation", {})
    return Study.model_validate(usual | keys | {"validation": validation})
