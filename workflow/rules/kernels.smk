rule kernels:
    """Tiles of one model's kernel, shared by every fold, size, baseline and target."""
    input:
        descriptors=upstream("descriptors", where=same_description),
    output:
        plan.receipt("kernels"),
    params:
        model=planned("model"),
        features=planned("features"),
        tiles=planned("tiles"),
    log:
        plan.log("kernels"),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    localrule: is_tiny("kernels")
    conda:
        own_environment
    script:
        "../../scripts/kernels.py"
