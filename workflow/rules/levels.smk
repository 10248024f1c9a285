rule relax:
    """Relaxed geometries for one chunk of molecules."""
    output:
        plan.receipt("relax"),
    params:
        method=planned("method"),
        timeout=planned("timeout"),
        start=planned("start"),
        stop=planned("stop"),
    log:
        plan.log("relax"),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    conda:
        own_environment
    script:
        "../../scripts/relax.py"


rule levels:
    """A computed level for one chunk of molecules, and for the free atoms of some elements."""
    input:
        geometries=upstream("relax", where=gives_its_geometry),
    output:
        plan.receipt("levels"),
    params:
        method=planned("method"),
        options=planned("options"),
        task=planned("task"),
        geometry=planned("geometry"),
        timeout=planned("timeout"),
        start=planned("start"),
        stop=planned("stop"),
        free_atoms=planned("free_atoms"),
    log:
        plan.log("levels"),
    threads: cores
    resources:
        mem_mb=memory,
        runtime=minutes,
    conda:
        own_environment
    script:
        "../../scripts/levels.py"
