"""The ways into a run: `deltaml run`, and the Snakefile under plain Snakemake or as another workflow's module."""

import io
import logging
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, redirect_stderr
from pathlib import Path
from typing import Any

from snakemake.cli import args_to_api, get_profile_dir, parse_args, parse_config
from snakemake.exceptions import CliException
from snakemake.logging import logger as snakemake_log

from deltaml.errors import Refusal
from deltaml.jobs.plan import PLAN_VARIABLE, Plan, plans_in
from deltaml.jobs.planner import prepare
from deltaml.jobs.terminal import Terminal
from deltaml.runtime.home import replace_unwritable_home
from deltaml.runtime.threads import granted
from deltaml.shipped import DEFAULT, ROOT
from deltaml.storage import temporary
from deltaml.storage.hdf import DISK_FULL
from deltaml.storage.housekeeping import enrol
from deltaml.study.loading import INLINE


def run_study(study_file: Path, cores: str | None, flags: Sequence[str]) -> None:
    """Run a study through Snakemake, with further `flags` for it, and print the outcome."""
    if cores:
        flags = ["--cores", cores, *flags]
    parser, options = _parsed(flags)
    if options.configfile:
        raise Refusal("the study is the first argument: remove --configfile")
    if options.executor in (None, "local"):  # on a cluster, this machine's cores are no limit to a job's
        options.cores = options.cores or options.jobs or granted()
    if options.directory:
        study_file = study_file.absolute() if study_file.is_file() else study_file
        Path(options.directory).mkdir(parents=True, exist_ok=True)
        os.chdir(options.directory)
        options.directory = None
    plan = _begin(study_file, _overrides(options.config), options.dryrun)
    quiet = options.quiet is not None
    os.environ.setdefault("TQDM_DELAY", "1e9" if quiet else "3")  # a short job draws no bar
    log = plan.folder / "logs/snakemake.log"
    detail = options.verbose or options.printshellcmds or options.debug_dag or options.show_failed_logs
    terminal = Terminal(log, detail=bool(detail or options.logger), quiet=quiet)
    snakemake_log.addFilter(_shorten_full_disk)
    with nullcontext() if options.dryrun else terminal.watching():
        if not args_to_api(options, parser):
            where = f". Snakemake's log is {log}" if terminal.began else ""
            raise Refusal(f"the run did not finish{where}")
    if terminal.began and plan.published():
        announce(plan)


def plan_for(workflow: Any, config: Mapping[str, Any]) -> tuple[Plan, bool]:
    """The plan for the Snakefile, and whether it was made here. A study inherits nothing from the default one.

    Each module's plan has a variable of its own, so that a workflow can hold several studies.
    """
    logging.raiseExceptions = False  # on a full disk, each lost line of a log would print a traceback
    snakemake_log.addFilter(_shorten_full_disk)
    replace_unwritable_home()  # here, since a compute node may see the home folder otherwise than the login node
    modules = [modifier.namespace for modifier in workflow.modifier_stack if not modifier.is_main_snakefile()]
    variable = "_".join([PLAN_VARIABLE, *modules])
    try:
        if variable in os.environ:
            return Plan.load(os.environ[variable]), False
        if workflow.remote_exec:
            raise Refusal(f"this job was started without {variable}. Let jobs inherit the environment")
        if modules:
            return _begin_module(workflow, config, variable), True
        files = workflow.overwrite_configfiles or [DEFAULT]
        if len(files) > 1:
            raise Refusal("give one study file to --configfile")
        return _begin(Path(files[0]), workflow.config_settings.config, workflow.output_settings.dryrun), True
    except (Refusal, OSError) as error:
        print(f"deltaml: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # Snakemake shows stack frames for any exception, SystemExit included


def announce(plan: Plan) -> None:
    """Print the outcome of a finished study."""
    from deltaml.report.closing import closing_lines

    print(closing_lines(plan.folder, plan.study.unit), file=sys.stderr)


def _begin(study_file: Path, overrides: Mapping[str, Any], dry: bool) -> Plan:
    plan = prepare(study_file, overrides)
    if not dry:
        temporary.sweep(plan.folder)
        temporary.sweep(plan.study.cache)
        enrol(plan.study.cache, plan.folder, plan.receipts())
    return plan


def _begin_module(workflow: Any, config: Mapping[str, Any], variable: str) -> Plan:
    """A module's `config` is a study, or names one as `study` and overrides its keys."""
    if workflow.modifier.path_modifier.replace_prefix("results/") != "results/":
        raise Refusal("the module takes no `prefix`: its outputs are in results/<name>/. Set the study's `name`")
    overrides = dict(config)
    fallback = INLINE if config else DEFAULT
    study_file = Path(str(overrides.pop("study", fallback)))
    plan = _begin(study_file, overrides, workflow.output_settings.dryrun)
    stored = os.environ.pop(PLAN_VARIABLE)
    if plans_in(plan.folder):
        raise Refusal(f"two modules would write to {plan.folder}. Give each study its own `name`")
    os.environ[variable] = stored
    return plan


def _shorten_full_disk(record: logging.LogRecord) -> bool:
    """Snakemake shows stack frames when one of its own writes fails. Keep the cause alone."""
    causes = "|".join(map(str, DISK_FULL))
    if found := re.search(rf"OSError: (\[Errno (?:{causes})\].*)", str(record.msg)):
        record.msg = f"deltaml: {found[1]}"
    return True


def _parsed(flags: Sequence[str]) -> tuple[ArgumentParser, Namespace]:
    """Snakemake's options. Unless told, it would take a folder `default` or `profiles/default` for our profile."""
    ours = [f"--snakefile={ROOT / 'Snakefile'}", f"--workflow-profile={ROOT / 'profiles/default'}"]
    said = io.StringIO()
    try:
        with redirect_stderr(said):
            return parse_args([*ours, *_with_shipped_profile(flags)])
    except CliException as error:
        raise Refusal(str(error)) from None
    finally:  # without the note on profiles, and the hundred lines of usage before an error
        sys.stderr.write(re.sub(r"(?m)^(Using .*|usage: .*(\n .*)*)\n", "", said.getvalue()))


def _with_shipped_profile(flags: Sequence[str]) -> list[str]:
    """`--profile slurm` names the shipped profile, unless Snakemake finds one of the user's by that name."""
    words = []
    for flag in flags:
        words += flag.split("=", 1) if flag.startswith("--profile=") else [flag]
    for place in range(1, len(words)):
        if words[place - 1] == "--profile" and words[place] == "slurm" and not get_profile_dir("slurm"):
            words[place] = str(ROOT / "workflow/profiles/slurm")
    return words


def _overrides(entries: Sequence[str] | None) -> dict[str, Any]:
    try:
        return parse_config(entries)
    except ValueError as error:
        raise Refusal(f"--config: {error}") from None
