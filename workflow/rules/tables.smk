rule tables:
    """The CSV tables."""
    input:
        needs("tables"),
    output:
        plan.receipt("tables"),
    log:
        plan.log("tables"),
    script:
        "../../scripts/tables.py"
