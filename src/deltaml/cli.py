"""The `deltaml` command. Each subcommand imports what it needs, so that `--help` is quick."""

import argparse
import sys
from pathlib import Path

from deltaml.errors import Refusal


def main() -> None:
    """Run the subcommand. A refusal exits with its message."""
    parser = _parser()
    options, others = parser.parse_known_args()
    if others and options.action is not _run:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    if others and sys.argv[2].startswith("-") and not options.study.is_file():
        parser.error("name the study before any flags for Snakemake")
    options.others = others
    try:
        options.action(options)
    except (Refusal, OSError) as error:
        sys.exit(f"deltaml: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="deltaml", description="Δ-machine learning for quantum chemistry.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(action: object, summary: str) -> argparse.ArgumentParser:
        name = action.__name__.lstrip("_")  # type: ignore[attr-defined]
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        subparser.set_defaults(action=action)
        return subparser

    run = command(_run, "Run a study into ./results/<name>/. Other flags go to Snakemake.")
    run.add_argument("study", type=Path, help="the study's YAML file")
    run.add_argument("--cores", "-c", help="cores to use (default: all)")
    check = command(_check, "Read and join a study's inputs, and compute nothing.")
    check.add_argument("study", type=Path, help="the study's YAML file")
    check.add_argument("--csv", action="store_true", help="print molecules.csv on standard output")
    return parser


def _run(options: argparse.Namespace) -> None:
    from deltaml.launch import run_study

    run_study(options.study, options.cores, options.others)


def _check(options: argparse.Namespace) -> None:
    from deltaml.inputs import read_inputs
    from deltaml.levels.values import Levels
    from deltaml.planner import estimate, planned
    from deltaml.study.loading import load_study
    from deltaml.tables import as_csv, molecules_table

    study = load_study(options.study, to_run=False)
    levels = Levels(study, read_inputs(study))
    print(levels.summary(), file=sys.stderr)
    print(estimate(planned(levels, "")), file=sys.stderr)
    if options.csv:
        sys.stdout.buffer.write(as_csv(molecules_table(levels)).encode())


if __name__ == "__main__":
    main()
