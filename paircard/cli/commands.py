"""The group of all commands."""

import atexit
import gc

import click

from paircard import __version__
from paircard.cli.compare import compare
from paircard.cli.ending import SafeGroup
from paircard.cli.endpoint import bench, calibrate
from paircard.cli.pair import check, demo, init, run, tune
from paircard.cli.saved import pack, rejudge, report, schema, share, verify
from paircard.cli.simulate import simulate

_COMMANDS = [
    bench, calibrate, check, compare, demo, init, pack, rejudge, report, run, schema, share, simulate,
    tune, verify,
]  # fmt: skip


@click.group(
    cls=SafeGroup,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="paircard")
def main() -> None:
    """Find out whether a change to your LLM service beats what runs today, and what it saves.

    Exit codes: 0 accepted or done, 1 rejected or a fault found, 2 bad input, 3 inconclusive,
    4 could not measure, 130 interrupted.
    """
    # Collecting garbage among the libraries as they load, and again at the exit, would slow a short command.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
