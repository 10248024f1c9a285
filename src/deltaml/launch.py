"""The two ways into a run: `deltaml run`, and the Snakefile under plain Snakemake."""

import logging
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from deltaml import temporary
from deltaml.errors import Refusal
from deltaml.hdf import DISK_FULL
from deltaml.home import replace_unwritable_home
from deltaml.housekeeping import enrol
from deltaml.plan import PLAN_VARIABLE, Plan, current
from deltaml.planner import prepare
from deltaml.report import closing_lines
from deltaml.shipped import ROOT
from deltaml.threads import granted


def run_study(study_file: Path, cores: str | None, flags: Sequence[str]) -> None:
    """Run a study through Snakemake, with further `flags` for it, and print the outcome."""
    from snakemake.cli import args_to_api, parse_args
    from snakemake.exceptions import CliException

    arguments = [*_with_shipped_profile(flags), "--snakefile", str(ROOT / "Snakefile")]
    arguments += ["--cores", cores] if cores else []
    try:
        parser, options = parse_args(arguments)
    except CliException as error:
        raise Refusal(str(error)) from None
    if options.configfile:
        raise Refusal("the study is the first argument: remove --configfile")
    if options.executor in (None, "local"):  # on a cluster, this machine's cores are no limit to a job's
        options.cores = options.cores or options.jobs or granted()
    study_file = study_file.absolute() if options.directory and study_file.exists() else study_file
    if options.directory:
        Path(options.directory).mkdir(parents=True, exist_ok=True)
        os.chdir(options.directory)
        options.directory = None
    plan = _begin(study_file, _overrides(options.config), options.dryrun)
    if not args_to_api(options, parser):
        raise Refusal(f"the run did not finish. Each job's log is in {plan.folder / 'logs'}")
    if not options.dryrun and plan.published():
        announce(plan)


def plan_for(workflow: Any) -> tuple[Plan, bool]:
    """The plan for the Snakefile, and whether it was made here. A study inherits nothing from the default one."""
    from snakemake.logging import logger as snakemake_log

    logging.raiseExceptions = False  # on a full disk, each lost line of a log would print a traceback
    snakemake_log.addFilter(_shorten_full_disk)
    replace_unwritable_home()  # here, since a compute node may see the home folder otherwise than the login node
    files = workflow.overwrite_configfiles or [ROOT / "config/config.yaml"]
    try:
        if PLAN_VARIABLE in os.environ:
            return current(), False
        if workflow.remote_exec:
            raise Refusal(f"this job was started without {PLAN_VARIABLE}. Let jobs inherit the environment")
        if len(files) > 1:
            raise Refusal("give one study file to --configfile")
        return _begin(Path(files[0]), workflow.config_settings.config, workflow.output_settings.dryrun), True
    except (Refusal, OSError) as error:
        print(f"deltaml: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # Snakemake shows stack frames for any exception, SystemExit included


def announce(plan: Plan) -> None:
    """Print the outcome of a finished study."""
    print(closing_lines(plan.folder, plan.study.unit), file=sys.stderr)


def _begin(study_file: Path, overrides: Mapping[str, Any], dry: bool) -> Plan:
    plan = prepare(study_file, overrides)
    if not dry:
        temporary.sweep(plan.folder)
        temporary.sweep(plan.study.cache)
        enrol(plan.study.cache, plan.folder, plan.receipts())
    return plan


def _shorten_full_disk(record: logging.LogRecord) -> bool:
    """Snakemake shows stack frames when one of its own writes fails. Keep the cause alone."""
    causes = "|".join(map(str, DISK_FULL))
    if found := re.search(rf"OSError: (\[Errno (?:{causes})\].*)", str(record.msg)):
        record.msg = f"deltaml: {found[1]}"
    return True


def _with_shipped_profile(flags: Sequence[str]) -> list[str]:
    """`--profile slurm` names the shipped profile, unless Snakemake finds one of the user's by that name."""
    from snakemake.cli import get_profile_dir

    words = [word for flag in flags for word in (flag.split("=", 1) if flag.startswith("--profile=") else [flag])]
    for place in range(1, len(words)):
        if words[place - 1 : place + 1] == ["--profile", "slurm"] and not get_profile_dir("slurm"):
            words[place] = str(ROOT / "workflow/profiles/slurm")
    return words


def _overrides(entries: Sequence[str] | None) -> dict[str, Any]:
    from snakemake.cli import parse_config

    try:
        return parse_config(entries)
    except ValueError as error:
        raise Refusal(f"--config: {error}") from None
