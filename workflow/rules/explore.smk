for asked in [name for name in plan.jobs if name.startswith("explore_")]:

    rule:
        """One question of the `explore` section."""
        name:
            asked
        input:
            needs(asked),
        output:
            plan.receipt(asked),
        log:
            plan.log(asked),
        threads: cores(asked)
        resources:
            mem_mb=memory(asked),
            runtime=minutes(asked),
        localrule: tiny(asked)
        conda:
            own_environment
        script:
            "../../scripts/explore.py"
