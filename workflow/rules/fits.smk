rule splits:
    """Each molecule's status, and the folds of those that are used."""
    input:
        needs("splits"),
    output:
        plan.receipt("splits"),
    log:
        plan.log("splits"),
    threads: cores("splits")
    resources:
        mem_mb=memory("splits"),
        runtime=minutes("splits"),
    localrule: tiny("splits")
    conda:
        own_environment
    script:
        "../../scripts/splits.py"


rule solves:
    """One step of a fit too large for memory: its sketch, some pieces of its kernel, or its solve."""
    input:
        needs("solves"),
    output:
        plan.receipt("solves"),
    log:
        plan.log("solves"),
    threads: cores("solves")
    resources:
        mem_mb=memory("solves"),
        runtime=minutes("solves"),
    conda:
        own_environment
    script:
        "../../scripts/solves.py"


rule fits:
    """Every fit of one outer fold."""
    input:
        needs("fits"),
    output:
        plan.receipt("fits"),
    log:
        plan.log("fits"),
    threads: cores("fits")
    resources:
        mem_mb=memory("fits"),
        runtime=minutes("fits"),
    conda:
        own_environment
    script:
        "../../scripts/fits.py"
