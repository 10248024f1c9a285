def gives_the_study_geometry(chunk, relaxation):
    return relaxation["method"] == plan.study.geometry


def gives_its_features(chunk, level):
    at_the_study_geometry = level["geometry"] == plan.study.geometry
    return level["method"] in chunk["features"] and level["task"] == "energy" and at_the_study_geometry


def same_description(this, other):
    return this["model"] == other["model"] and list(this["features"]) == list(other["features"])


def is_its_first_chunk(chunk, other):
    """The first chunk's job also fits the representation, which the others take from the cache."""
    return same_description(chunk, other) and other["start"] == 0 < chunk["start"]


rule descriptors:
    """One model's descriptors of a chunk of molecules."""
    input:
        geometries=upstream("relax", gives_the_study_geometry),
        features=upstream("levels", gives_its_features),
        representation=upstream("descriptors", is_its_first_chunk),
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
