rule splits:
    """Each molecule's status, and the folds of those that are used."""
    input:
        molecules=upstream("molecules"),
        geometries=upstream("relax"),
        levels=upstream("levels"),
    output:
        plan.receipt("splits"),
    log:
        plan.log("splits"),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    localrule: is_tiny("splits")
    conda:
        own_environment
    script:
        "../../scripts/splits.py"


rule solves:
    """One step of a fit too large for memory: its sketch, some pieces of its kernel, or its solve."""
    input:
        splits=upstream("splits"),
        descriptors=upstream("descriptors"),
        kernels=upstream("kernels"),
        previous=upstream("solves", where=is_the_step_before),
    output:
        plan.receipt("solves"),
    params:
        fold=planned("fold"),
        recipe=planned("recipe"),
        size=planned("size"),
        pieces=planned("pieces"),
    log:
        plan.log("solves"),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    conda:
        own_environment
    script:
        "../../scripts/solves.py"


rule fits:
    """Every fit of one outer fold."""
    input:
        splits=upstream("splits"),
        descriptors=upstream("descriptors"),
        kernels=upstream("kernels"),
        large_fits=upstream("solves", where=same_fold),
    output:
        plan.receipt("fits"),
    params:
        fold=planned("fold"),
    log:
        plan.log("fits"),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    conda:
        own_environment
    script:
        "../../scripts/fits.py"
