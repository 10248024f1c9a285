rule tables:
    """The CSV tables."""
    input:
        needs("tables"),
    output:
        plan.receipt("tables"),
    log:
        plan.log("tables"),
    threads: cores("tables")
    resources:
        mem_mb=memory("tables"),
        runtime=minutes("tables"),
    localrule: tiny("tables")
    conda:
        own_environment
    script:
        "../../scripts/tables.py"


rule screen:
    """The molecules outside one training set, ranked by their predictions."""
    input:
        needs("screen"),
    output:
        plan.receipt("screen"),
    log:
        plan.log("screen"),
    threads: cores("screen")
    resources:
        mem_mb=memory("screen"),
        runtime=minutes("screen"),
    localrule: tiny("screen")
    conda:
        own_environment
    script:
        "../../scripts/screen.py"
