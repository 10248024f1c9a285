rule descriptors:
    """One model's descriptors of every molecule."""
    input:
        needs("descriptors"),
    output:
        plan.receipt("descriptors"),
    log:
        plan.log("descriptors"),
    threads: cores("descriptors")
    resources:
        mem_mb=memory("descriptors"),
        runtime=minutes("descriptors"),
    localrule: tiny("descriptors")
    conda:
        own_environment
    script:
        "../../scripts/descriptors.py"
