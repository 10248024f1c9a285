"""A job's output is a receipt, named by a hash of all that the job depends on. See deltaml.receipts."""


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
