rule report:
    """The HTML report."""
    input:
        needs("report"),
    output:
        plan.receipt("report"),
    log:
        plan.log("report"),
    threads: cores("report")
    resources:
        mem_mb=memory("report"),
        runtime=minutes("report"),
    localrule: tiny("report")
    conda:
        own_environment
    script:
        "../../scripts/report.py"


((study_hash, publishing),) = plan.jobs["publish"].items()


rule publish:
    """The tables, figures and report, under their fixed names. Earlier ones stay until they are replaced."""
    input:
        publishing.needs,
        plan.pending,
    output:
        plan.receipt("publish", study_hash),
        [update(f"{plan.folder}/{name}") for name in fixed_names(bool(plan.study.sizes))],
    log:
        plan.log("publish", study_hash),
    threads: cores("publish")
    resources:
        mem_mb=memory("publish"),
        runtime=minutes("publish"),
    localrule: True
    conda:
        own_environment
    script:
        "../../scripts/publish.py"
