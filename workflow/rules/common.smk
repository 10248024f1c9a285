"""A job's output is a receipt, named by a hash of all that the job depends on. See deltaml.receipts."""

import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod


wildcard_constraints:
    name=r"[^/]+-[0-9a-f]{16}",


def own_environment(wildcards):
    """Jobs need the versions that the plan's hashes name, so --sdm conda gets deltaml's own environment, or none."""
    asked = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
    return sys.prefix if asked and Path(sys.prefix, "conda-meta").is_dir() else None


def job_of(rule_name, wildcards):
    jobs = plan.jobs[rule_name]
    return jobs[wildcards.get("name") or next(iter(jobs))]


def needs(rule_name):
    return lambda wildcards: job_of(rule_name, wildcards).needs


def cores(rule_name):
    return lambda wildcards: job_of(rule_name, wildcards).threads


def memory(rule_name):
    return lambda wildcards, threads, attempt: job_of(rule_name, wildcards).megabytes(threads, attempt)


def minutes(rule_name):
    return lambda wildcards, threads, attempt: job_of(rule_name, wildcards).minutes(threads, attempt)


def tiny(rule_name):
    """Whether a rule's jobs take less time than a cluster's queue would."""
    return all(job.demand.seconds < 8 and job.demand.memory < 1e9 for job in plan.jobs.get(rule_name, {}).values())
