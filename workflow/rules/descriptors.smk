rule descriptors:
    """One model's descriptors of every molecule."""
    input:
        needs("descriptors"),
    output:
        plan.receipt("descriptors"),
    log:
        plan.log("descriptors"),
    threads: cores("descriptors")
    script:
        "../../scripts/descriptors.py"
