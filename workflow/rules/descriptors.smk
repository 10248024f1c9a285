rule descriptors:
    """One model's descriptors of a chunk of molecules."""
    input:
        geometries=upstream("relax", where=gives_the_study_geometry),
        features=upstream("levels", where=gives_its_features),
        representation=upstream("descriptors", where=is_its_first_chunk),
    output:
        plan.receipt("descriptors"),
    params:
        model=planned("model"),
        features=planned("features"),
        start=planned("start"),
    log:
        plan.log("descriptors"),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    localrule: is_tiny("descriptors")
    conda:
        own_environment
    script:
        "../../scripts/descriptors.py"
