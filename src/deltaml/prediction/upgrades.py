"""From the record of an older model file to one of the current version.

Each step writes out what its version left implicit. Its constants are those of that version, and never change.
"""

from collections.abc import Callable

import numpy as np

from deltaml.storage.hdf import Record

VERSION = 2

_SHAPE_FEATURES_1 = """bonds neighbours stretches stretch stretch2 pyramid torsion1 angle1 torsion2 angle2 torsion3
angle3 ring3 ring4 ring5 ring6"""
_CHARGE_FEATURES_1 = "charge potential attraction"
_MATRIX_FEATURES_1 = "own bonds squares families contacts far"
_XTB_FEATURES_1 = """pull force CN_A p_s p_p p_d dipm_s dipm_p qm_p dipm_A qm_A response gap chem_pot HOAO LUAO E_eht
E_rep E_ies_ixc E_axc E_aes E_disp2 E_disp3 E_tot ext_CN ext_q_A ext_dipm_A ext_qm_A ext_dipm_e ext_qm_e ext_gap
ext_chem_pot ext_HOAO ext_LUAO"""
_FAMILIES_1 = ["H", "B C Al Si Ga Ge In Sn Tl Pb", "N P As Sb Bi", "O S Se Te Po", "F Cl Br I At He Ne Ar Kr Xe Rn"]
_FCHL_1 = {
    "pair_points": 16,
    "triple_points": 16,
    "cutoff": 5.0,
    "pair_variance": 0.27,
    "triple_sharpness": 5.6,
    "pair_decay": 2.78,
    "triple_decay": 2.1,
    "triple_weight": 60.1,
}


def upgraded(record: Record) -> Record:
    """The record as the current version would hold it."""
    for version in range(record["version"], VERSION):
        record = _STEPS[version](record)
    return record


def _from_version_1(record: Record) -> Record:
    study = record["study"]
    added: Record = {
        "task.noise_classes": np.zeros(len(record["task.labels"]), int),
        "task.train.exactly_zero": np.zeros(len(record["task.labels"]), bool),
        "calibration.misses": record["misses"],
        "calibration.deviations": record["deviations"],
        "calibration.rarities": np.zeros(len(record["elements"])),
        "calibration.usable": np.inf,
        "calibration.isomers": 1.0,
        "calibration.familiar": float(np.quantile(record["deviations"], 0.99)),
        "notes.outliers": [],
        "prior.noise_ratios": np.ones(1),
        "notes.conditions": {},
        "notes.probes": record["notes.probes"] | {"corrections": []},
    }
    if study["models"] == ["local"]:
        added |= {
            "prior.exact_zeros": False,
            "basis.fchl": _FCHL_1,
            "basis.families": _FAMILIES_1,
            "basis.features": _features_1(study["features"]),
        }
    else:
        added["basis.tie_distance"] = 0.0
    return record | added


def _features_1(methods: list[str]) -> list[str]:
    def electronic(*matrices: str) -> list[str]:
        by_matrix = [f"{matrix}.{part}" for matrix in matrices for part in _MATRIX_FEATURES_1.split()]
        return [*_CHARGE_FEATURES_1.split(), *by_matrix]

    names = [f"shape.{name}" for name in _SHAPE_FEATURES_1.split()]
    if set(methods) - {"gfn2"}:
        names += [f"mopac.{name}" for name in electronic("bond_orders")]
    if "gfn2" in methods:
        matrices = electronic("bond_orders", "band_energies", "overlaps", "polarisabilities")
        names += [f"xtb.{name}" for name in (*matrices, *_XTB_FEATURES_1.split())]
    return names


_STEPS: dict[int, Callable[[Record], Record]] = {1: _from_version_1}
