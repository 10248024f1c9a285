rule molecules:
    """Molecules and given levels, read and joined into HDF5."""
    output:
        plan.receipt("molecules"),
    log:
        plan.log("molecules"),
    threads: cores("molecules")
    resources:
        mem_mb=memory("molecules"),
        runtime=minutes("molecules"),
    localrule: tiny("molecules")
    conda:
        own_environment
    script:
        "../../scripts/molecules.py"
