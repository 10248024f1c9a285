rule kernels:
    """One model's label-free matrices, shared by every fold, size, baseline and target."""
    input:
        needs("kernels"),
    output:
        plan.receipt("kernels"),
    log:
        plan.log("kernels"),
    threads: cores("kernels")
    resources:
        mem_mb=memory("kernels"),
        runtime=minutes("kernels"),
    localrule: tiny("kernels")
    conda:
        own_environment
    script:
        "../../scripts/kernels.py"
