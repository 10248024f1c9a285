"""Which functionals go with which dispersion correction. PySCF accepts several pairs that have no meaning."""

import re
from typing import Any

from pyscf.dft import libxc
from pyscf.scf.dispersion import parse_dft

_OTHER_WB97X = "Write `wb97x-d3bj`, `wb97x-v`, or `wb97x` with `dispersion: d4`"
_OTHER_NONLOCAL = "Use a functional with VV10, such as `b97m-v`"

# Functionals that were fitted together with a dispersion term, by their names in Libxc, which leaves that term out.
_INCOMPLETE = {
    "GGA_XC_B97_D": "Add `dispersion: d3bj` for B97-D3(BJ): PySCF has no D2",
    "GGA_XC_B97_3C": "Write `b97-3c`",
    "HYB_MGGA_X_CF22D": "Write `cf22d`",
    "HYB_MGGA_XC_COACH": "Write `coach`",
    "HYB_GGA_XC_WB97X_D": _OTHER_WB97X,
    "HYB_GGA_XC_WB97X_D3": _OTHER_WB97X,
    **dict.fromkeys(
        ("GGA_X_SSB_D", "GGA_X_REVSSB_D", "GGA_XC_OBLYP_D", "GGA_XC_OPBE_D", "GGA_XC_OPWLYP_D", "MGGA_XC_OTPSS_D"),
        "PySCF has no D2. Use a functional that has parameters for `dispersion: d3bj`",
    ),
    **dict.fromkeys(("GGA_X_OPTB88_VDW", "GGA_X_OPTB86B_VDW", "GGA_X_OPTPBE_VDW", "GGA_X_PBEK1_VDW"), _OTHER_NONLOCAL),
    **dict.fromkeys(("GGA_X_BEEFVDW", "GGA_XC_BEEFVDW", "MGGA_X_MBEEFVDW"), _OTHER_NONLOCAL),
}


def check_pairing(field: Any) -> None:
    """Raise ValueError if a Kohn-Sham field counts dispersion twice, lacks it, or takes another functional's."""
    name = field.xc
    plain_name, _, own = parse_dft(name)
    if own and field.disp not in (None, own):
        raise ValueError(f"`{name}` holds dispersion already: remove `dispersion`")
    correction = field.disp or own or ""
    version, _, parameters = correction.partition(":")
    if correction and field.do_nlc() and parameters != "coach":  # COACH adds only D4's three-body term
        raise ValueError(f"`{name}` holds dispersion already, as VV10: remove `dispersion`, or the name's -d3 or -d4")
    for functional, cure in _INCOMPLETE.items():
        composite = functional == "GGA_XC_B97_3C"  # only its name brings its short-range correction
        if _holds(name, functional) and not (own if composite else correction):
            raise ValueError(f"`{name}` is fitted with a dispersion term that PySCF would leave out. {cure}")
    if correction and _holds(name, "HYB_GGA_XC_WB97X") and re.sub("[-_]", "", parameters or plain_name) == "wb97x":
        raise ValueError(
            f"the {version} parameters named wb97x are for a refitted functional, not for ωB97X itself. {_OTHER_WB97X}"
        )


def _holds(name: str, functional: str) -> bool:
    """Whether a Libxc functional is part of what `name` stands for, however that is spelt."""
    _, terms = libxc.parse_xc(name)
    return any(code == libxc.XC_CODES.get(functional) for code, _ in terms)
