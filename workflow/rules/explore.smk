DESCRIBED = {"splits": upstream("splits"), "descriptors": upstream("descriptors", where=is_explored)}
VECTORS = {"vectors": upstream("explore_vectors")}

# The inputs of the rule of each question of the `explore` section
QUESTIONS = {
    "explore_vectors": DESCRIBED,
    "explore_maps": VECTORS,
    "explore_clusters": VECTORS | {"tables": upstream("tables")},
    "explore_classes": VECTORS,
    "explore_suspects": DESCRIBED,
    "explore_levels": {"splits": upstream("splits")},
    "explore_search": VECTORS,
}
ASKED = [question for question in QUESTIONS if plan.jobs_of(question)]

for question in ASKED:

    rule:
        """One question of the `explore` section."""
        name:
            question
        input:
            **QUESTIONS[question],
        output:
            plan.receipt(question),
        params:
            question=planned("question"),
        log:
            plan.log(question),
        threads: cores
        resources:
            mem_mb=memory,
            runtime=minutes,
        localrule: is_tiny(question)
        conda:
            own_environment
        script:
            "../../scripts/explore.py"
