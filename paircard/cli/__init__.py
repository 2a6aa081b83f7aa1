"""The command line. Each command imports what it needs when it runs, so that --help answers at once."""

from paircard.cli.commands import main

__all__ = ["main"]
