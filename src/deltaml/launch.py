"""The two ways into a run: `deltaml run`, and the Snakefile under plain Snakemake."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deltaml.errors import Refusal
from deltaml.plan import PLAN_VARIABLE, Plan, current
from deltaml.planner import prepare
from deltaml.report import closing_lines
from deltaml.shipped import ROOT
from deltaml.threads import granted


def run_study(study_file: Path, cores: str | None, flags: Sequence[str]) -> None:
    """Run a study through Snakemake, with further `flags` for it, and print the outcome."""
    from snakemake.cli import args_to_api, parse_args
    from snakemake.exceptions import CliException

    arguments = [*flags, "--snakefile", str(ROOT / "Snakefile"), "--cores", cores or str(granted())]
    try:
        parser, options = parse_args(arguments)
    except CliException as error:
        raise Refusal(str(error)) from None
    if options.configfile:
        raise Refusal("the study is the first argument: remove --configfile")
    study_file = study_file.absolute() if options.directory else study_file
    if options.directory:
        Path(options.directory).mkdir(parents=True, exist_ok=True)
        os.chdir(options.directory)
        options.directory = None
    plan = prepare(study_file, _overrides(options.config))
    if not args_to_api(options, parser):
        raise Refusal(f"the run did not finish. Each job's log is in {plan.folder / 'logs'}")
    if not options.dryrun and plan.published():
        announce(plan)


def plan_for(workflow: Any) -> tuple[Plan, bool]:
    """The plan for the Snakefile, and whether it was made here. A study inherits nothing from the default one."""
    if PLAN_VARIABLE in os.environ:
        return current(), False
    files = workflow.overwrite_configfiles or [ROOT / "config/config.yaml"]
    try:
        if len(files) > 1:
            raise Refusal("give one study file to --configfile")
        return prepare(Path(files[0]), workflow.config_settings.config), True
    except (Refusal, OSError) as error:
        print(f"deltaml: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # Snakemake shows stack frames for any exception, SystemExit included


def announce(plan: Plan) -> None:
    """Print the outcome of a finished study."""
    print(closing_lines(plan.folder, plan.study.unit), file=sys.stderr)


def _overrides(entries: Sequence[str] | None) -> dict[str, Any]:
    from snakemake.cli import parse_config

    try:
        return parse_config(entries)
    except ValueError as error:
        raise Refusal(f"--config: {error}") from None
