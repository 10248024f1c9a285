rule figures:
    """Learning curves, parity plots and error distributions."""
    input:
        tables=upstream("tables"),
    output:
        plan.receipt("figures"),
    params:
        unit=planned("unit"),
        geometry=planned("geometry"),
    log:
        plan.log("figures"),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    localrule: is_tiny("figures")
    conda:
        own_environment
    script:
        "../../scripts/figures.py"
