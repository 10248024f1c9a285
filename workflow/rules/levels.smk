rule relax:
    """Relaxed geometries for one chunk of molecules."""
    input:
        needs("relax"),
    output:
        plan.receipt("relax"),
    log:
        plan.log("relax"),
    threads: cores("relax")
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
    script:
        "../../scripts/levels.py"
