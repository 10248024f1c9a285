"""A job's output is a receipt, named by a hash of all that the job depends on. See deltaml.receipts."""


def needs(rule_name):
    return lambda wildcards: plan.jobs[rule_name][wildcards.name].needs


def cores(rule_name):
    return lambda wildcards: plan.jobs[rule_name][wildcards.name].threads
