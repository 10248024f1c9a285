rule figures:
    """Learning curves, parity plots and error distributions."""
    input:
        needs("figures"),
    output:
        plan.receipt("figures"),
    log:
        plan.log("figures"),
    threads: cores("figures")
    resources:
        mem_mb=memory("figures"),
        runtime=minutes("figures"),
    localrule: tiny("figures")
    conda:
        own_environment
    script:
        "../../scripts/figures.py"
