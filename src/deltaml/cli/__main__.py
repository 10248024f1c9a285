"""`python -m deltaml.cli`."""

from deltaml.cli import main

main()
