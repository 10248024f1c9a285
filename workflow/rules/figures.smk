rule figures:
    """Learning curves, parity plots and error distributions."""
    input:
        needs("figures"),
    output:
        plan.receipt("figures"),
    log:
        plan.log("figures"),
    script:
        "../../scripts/figures.py"
