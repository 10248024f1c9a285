"""What the rules share. A job's output is a receipt, named by a hash of all that its result depends on.

The plan says which jobs a study has, and with which parameters. The rules say which of them wait for which.
"""

import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod


wildcard_constraints:
    name=r"[^/]+-[0-9a-f]{16}",


def upstream(*rule_names, where=None):
    """The receipts of these rules' jobs, or of those for which `where(this, other)` holds for the two jobs' parameters."""
    jobs = {name: job for rule_name in rule_names for name, job in plan.jobs_of(rule_name).items()}

    def receipts(wildcards):
        this = job_of(wildcards).params
        return [plan.receipt(job.rule, name) for name, job in jobs.items() if not where or where(this, job.params)]

    return receipts


def planned(parameter):
    """A parameter, as the plan sets it for each job."""
    return lambda wildcards: job_of(wildcards).params[parameter]


def job_of(wildcards):
    """`publish` also has outputs with fixed names, and so has no wildcard."""
    return plan.jobs[wildcards.get("name") or study_hash]


def cores(wildcards):
    return job_of(wildcards).threads


def memory(wildcards, threads, attempt):
    return job_of(wildcards).megabytes(threads, attempt)


def minutes(wildcards, threads, attempt):
    return job_of(wildcards).minutes(threads, attempt)


def is_tiny(rule_name):
    """Whether a rule's jobs take less time than a cluster's queue would."""
    return all(job.demand.seconds < 8 and job.demand.memory < 1e9 for job in plan.jobs_of(rule_name).values())


def own_environment(wildcards):
    """Jobs need the versions that the plan's hashes name, so --sdm conda gets deltaml's own environment, or none."""
    asked = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
    return sys.prefix if asked and Path(sys.prefix, "conda-meta").is_dir() else None


(study_hash,) = plan.jobs_of("publish")
