rule tables:
    """The CSV tables."""
    input:
        splits=upstream("splits"),
        fits=upstream("fits"),
    output:
        plan.receipt("tables"),
    log:
        plan.log("tables"),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    localrule: is_tiny("tables")
    conda:
        own_environment
    script:
        "../../scripts/tables.py"


rule screen:
    """The molecules outside one training set, ranked by their predictions."""
    input:
        splits=upstream("splits"),
        descriptors=upstream("descriptors", where=is_explored),
    output:
        plan.receipt("screen"),
    params:
        size=planned("size"),
    log:
        plan.log("screen"),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    localrule: is_tiny("screen")
    conda:
        own_environment
    script:
        "../../scripts/screen.py"
