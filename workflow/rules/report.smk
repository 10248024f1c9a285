rule report:
    """The HTML report, and the study's provenance."""
    input:
        tables=upstream("tables"),
        figures=upstream("figures"),
        screening=upstream("screen"),
        answers=upstream(*ASKED),
    output:
        plan.receipt("report"),
    params:
        provenance=planned("provenance"),
    log:
        plan.log("report"),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    localrule: is_tiny("report")
    conda:
        own_environment
    script:
        "../../scripts/report.py"


rule publish:
    """The tables, figures and report, under their fixed names. Earlier ones stay until they are replaced."""
    input:
        tables=upstream("tables"),
        figures=upstream("figures"),
        screening=upstream("screen"),
        answers=upstream(*ASKED),
        report=upstream("report"),
        pending=plan.pending,
    output:
        plan.receipt("publish", study_hash),
        [update(f"{plan.folder}/{name}") for name in fixed_names(with_curves=bool(plan.study.sizes))],
    params:
        folder=lambda wildcards, output: str(Path(output[1]).parent),
    log:
        plan.log("publish", study_hash),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    localrule: True
    conda:
        own_environment
    script:
        "../../scripts/publish.py"
