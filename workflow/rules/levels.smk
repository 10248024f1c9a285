rule relax:
    """Relaxed geometries for one chunk of molecules."""
    input:
        needs("relax"),
    output:
        plan.receipt("relax"),
    log:
        plan.log("relax"),
    threads: cores("relax")
    resources:
        mem_mb=memory("relax"),
        runtime=minutes("relax"),
    conda:
        own_environment
    script:
        "../../scripts/relax.py"


rule levels:
    """A computed level for one chunk of molecules."""
    input:
        needs("levels"),
    output:
        plan.receipt("levels"),
    log:
        plan.log("levels"),
    threads: cores("levels")
    resources:
        mem_mb=memory("levels"),
        runtime=minutes("levels"),
    conda:
        own_environment
    script:
        "../../scripts/levels.py"
