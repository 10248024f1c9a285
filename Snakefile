"""A Δ-learning study: `snakemake --cores 2 --configfile STUDY`. Without one, config/config.yaml is run."""

from deltaml.jobs.launch import announce, plan_for
from deltaml.jobs.publish import fixed_names

plan, planned_here = plan_for(workflow, config)


rule all:
    input:
        plan.receipts(),
    localrule: True


include: "workflow/rules/common.smk"
include: "workflow/rules/edges.smk"
include: "workflow/rules/molecules.smk"
include: "workflow/rules/levels.smk"
include: "workflow/rules/descriptors.smk"
include: "workflow/rules/kernels.smk"
include: "workflow/rules/fits.smk"
include: "workflow/rules/tables.smk"
include: "workflow/rules/figures.smk"
include: "workflow/rules/explore.smk"
include: "workflow/rules/report.smk"


onsuccess:
    if planned_here and plan.published():
        announce(plan)
