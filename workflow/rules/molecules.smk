rule molecules:
    """Molecules and given levels, read and joined into HDF5."""
    output:
        plan.receipt("molecules"),
    log:
        plan.log("molecules"),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    localrule: is_tiny("molecules")
    conda:
        own_environment
    script:
        "../../scripts/molecules.py"
