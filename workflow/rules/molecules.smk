rule molecules:
    """Molecules and given levels, read and joined into HDF5."""
    output:
        plan.receipt("molecules"),
    log:
        plan.log("molecules"),
    localrule: True
    script:
        "../../scripts/molecules.py"
