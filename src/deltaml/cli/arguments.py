"""The `deltaml` command. Each subcommand imports what it needs, so that `--help` is quick."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from deltaml import __version__, shipped
from deltaml.errors import Refusal
from deltaml.runtime.garbage import collect_seldom
from deltaml.runtime.home import replace_unwritable_home

if TYPE_CHECKING:
    from deltaml.cli.predicting import Request


def main() -> None:
    """Run the subcommand. A refusal exits with its message."""
    options = parse_arguments(sys.argv[1:])
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # idle BLAS threads spin for 2¹⁸ cycles, not 2²⁶
    if getattr(options, "threads", None):  # before NumPy loads
        os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(options.threads)))
    collect_seldom()
    try:
        if options.action is not _run:  # a run does so once Snakemake has found the user's profiles
            replace_unwritable_home()
        options.action(options)
    except (Refusal, OSError) as error:
        sys.exit(f"deltaml: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def parse_arguments(words: list[str]) -> argparse.Namespace:
    """The parsed command line, with Snakemake's flags as `others`."""

    def is_study(word: str) -> bool:
        return word.endswith((".yaml", ".yml")) or word in shipped.studies()

    parser = build_parser()
    options, others = parser.parse_known_args(words)
    if others and options.action is not _run:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    if others and words[1].startswith("-"):  # what was taken for the study may be the value of a flag
        if any(map(is_study, others)):
            parser.error("name the study before any flags for Snakemake")
        if not is_study(str(options.study)):
            return parse_arguments([words[0], str(shipped.DEFAULT), *words[1:]])
    options.others = others
    return options


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="deltaml", description="Δ-machine learning for quantum chemistry.")
    parser.add_argument("--version", action="version", version=f"deltaml {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(action: object, summary: str) -> argparse.ArgumentParser:
        name = action.__name__.lstrip("_")  # type: ignore[attr-defined]
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        subparser.set_defaults(action=action)
        return subparser

    _add_init(command(_init, "Write a first study for your molecules and labels."))
    _add_run(command(_run, "Run a study into ./results/<name>/. Other flags go to Snakemake."))
    _add_check(command(_check, "Read and join a study's inputs, and compute nothing."))
    _add_train(command(_train, "Train one model on all of a study's labelled molecules."))
    _add_request(command(_predict, "Predict new molecules, with intervals."))
    _add_reactions(command(_reactions, "Predict reaction energies, with intervals."))
    _add_rank(command(_rank, "Rank conformers or isomers, with intervals on their relative energies."))
    _add_select(command(_select, "Name the molecules of a study that are most worth labelling next."))
    _add_cache(command(_cache, "Show what a cache holds, and how much of it no study uses."))
    return parser


def _add_init(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("molecules", type=Path, help="a file, folder, glob or archive")
    parser.add_argument("table", type=Path, nargs="?", help="the labels, unless the molecules hold them")
    parser.add_argument("--output", "-o", type=Path, default="study.yaml", help="a new file (default: %(default)s)")
    for flag, holds in (("--column", "labels"), ("--id-column", "ids")):
        hint = f"the name or position of the {holds}"
        parser.add_argument(flag, type=lambda text: int(text) if text.isdecimal() else text, help=hint)
    _add_reading(parser)


def _add_run(parser: argparse.ArgumentParser) -> None:
    _add_study(parser)
    parser.add_argument("--cores", "-c", help="cores to use (default: all)")


def _add_check(parser: argparse.ArgumentParser) -> None:
    _add_study(parser)
    parser.add_argument("--csv", action="store_true", help="print molecules.csv on standard output")


def _add_train(parser: argparse.ArgumentParser) -> None:
    _add_study(parser)
    _add_output(parser, "MODEL.h5")
    parser.add_argument("--target", help="the level to predict (default: the study's last)")
    parser.add_argument("--baseline", help="such as none, pm7 or pm7+gfn2 (default: the study's last)")
    parser.add_argument("--model", help="such as paper or local (default: the study's last)")
    parser.add_argument("--smiles", action="store_true", help="also measure the error of structures built from SMILES")


def _add_reactions(parser: argparse.ArgumentParser) -> None:
    _add_request(parser)
    parser.add_argument("reactions", type=Path, help="a table with `id` and `reaction`, such as a + 2 b -> c")


def _add_rank(parser: argparse.ArgumentParser) -> None:
    _add_request(parser)
    parser.add_argument("--group", default="graph", help="graph (default), formula, or a stored value or table column")


def _add_select(parser: argparse.ArgumentParser) -> None:
    _add_study(parser)
    count = _between(int, 0, 2**63, "a positive whole number")
    parser.add_argument("-n", type=count, default=100, help="(default: 100)")
    parser.add_argument("--strategy", choices=("variance", "clusters", "farthest"), default="variance")
    _add_output(parser, "OUT.csv|OUT.xyz", required=False)


def _add_cache(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, nargs="?", default=Path("results/.cache"), help="default: %(default)s")
    parser.add_argument("--prune", action="store_true", help="remove what no study uses, except computed levels")
    parser.add_argument("--levels", action="store_true", help="with --prune, remove unused computed levels too")


def _add_study(parser: argparse.ArgumentParser) -> None:
    summary = f"a YAML file, or a shipped study: {', '.join(shipped.studies())} (default: %(default)s)"
    parser.add_argument("study", type=Path, nargs="?", default=shipped.DEFAULT, help=summary)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--unit", type=str.lower, choices=("angstrom", "bohr"), help="of the coordinates")
    parser.add_argument("--ids", choices=("auto", "file", "frame"), default="auto", help="what names a molecule")


def _add_output(parser: argparse.ArgumentParser, name: str, *, required: bool = True) -> None:
    parser.add_argument("--output", "-o", type=Path, required=required, metavar=name, help="the file to write")
    count = _between(int, 0, 2**16, "a positive whole number")
    parser.add_argument("--cores", "-c", type=count, dest="threads", metavar="N", help="cores to use (default: all)")


def _add_request(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a file from `deltaml train`")
    parser.add_argument("molecules", type=Path, help="a file, folder, glob or archive; or SMILES in .smi or a table")
    _add_output(parser, "OUT.csv")
    parser.add_argument("--table", type=Path, help="baselines and any labels, in the unit and kind of the training")
    share = _between(float, 0, 1, "between 0 and 1, such as 0.9")
    parser.add_argument("--confidence", type=share, default=0.9, help="of the intervals (default: 0.9)")
    _add_reading(parser)
    parser.add_argument("--charge", type=int, help="for molecules that declare none")
    parser.add_argument("--multiplicity", type=int, help="for molecules that declare none")


def _between(kind: type, low: float, high: float, wanted: str) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low < kind(text) < high:
            raise argparse.ArgumentTypeError(f"{text} is not {wanted}")
        return kind(text)

    return number


def _init(options: argparse.Namespace) -> None:
    from deltaml.cli.starter import write_study

    write_study(
        options.molecules,
        options.table,
        options.output,
        unit=options.unit,
        ids=options.ids,
        id_column=options.id_column,
        column=options.column,
    )


def _run(options: argparse.Namespace) -> None:
    from deltaml.jobs.launch import run_study

    run_study(options.study, options.cores, options.others)


def _check(options: argparse.Namespace) -> None:
    from deltaml.cli.checking import check

    check(options.study, print_csv=options.csv)


def _train(options: argparse.Namespace) -> None:
    from deltaml.cli.training import train

    train(
        options.study,
        options.output,
        target=options.target,
        baseline=options.baseline,
        model=options.model,
        smiles=options.smiles,
    )


def _request(options: argparse.Namespace) -> Request:
    from deltaml.cli.predicting import Request
    from deltaml.prediction.queries import Queries

    queries = Queries(options.molecules, options.unit, options.ids, options.charge, options.multiplicity)
    return Request(options.model, queries, options.output, options.table, options.confidence)


def _predict(options: argparse.Namespace) -> None:
    from deltaml.cli.predicting import predict

    predict(_request(options))


def _reactions(options: argparse.Namespace) -> None:
    from deltaml.cli.predicting import reactions

    reactions(_request(options), options.reactions)


def _rank(options: argparse.Namespace) -> None:
    from deltaml.cli.predicting import rank

    rank(_request(options), options.group)


def _select(options: argparse.Namespace) -> None:
    from deltaml.cli.selecting import select

    select(options.study, options.n, options.strategy, options.output)


def _cache(options: argparse.Namespace) -> None:
    from deltaml.storage.housekeeping import tidy

    print(tidy(options.folder, prune=options.prune, levels=options.levels))
