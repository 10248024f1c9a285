"""The names of GFN2's atomic features, apart from its driver, so that reading them does not load tblite."""

# fmt: off
ATOMIC = (
    "CN_A", "p_s", "p_p", "p_d", "dipm_s", "dipm_p", "qm_p", "dipm_A", "qm_A",
    "response", "gap", "chem_pot", "HOAO", "LUAO",
    "E_eht", "E_rep", "E_ies_ixc", "E_axc", "E_aes", "E_disp2", "E_disp3", "E_tot",
    "ext_CN", "ext_q_A", "ext_dipm_A", "ext_qm_A", "ext_dipm_e", "ext_qm_e",
    "ext_gap", "ext_chem_pot", "ext_HOAO", "ext_LUAO",
)
"""The columns of `atomic`, by tblite's names: populations, multipoles, orbital energies and energy components."""
# fmt: on
