"""The `deltaml` command: its arguments, messages and output files."""

from deltaml.cli.arguments import main

__all__ = ["main"]
