"""The commands that load one endpoint: `bench` and `calibrate`."""

import contextlib
import functools
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from paircard.cli.ending import DONE, INCONCLUSIVE, REJECTED, SafeCommand
from paircard.cli.options import OUT, PATH, hardware_options, worker_options
from paircard.cli.other_tools import translation
from paircard.cli.outputs import Outputs, with_outputs

if TYPE_CHECKING:
    from paircard.plan import TrafficFlag
    from paircard.result import Analysis


class _BenchCommand(SafeCommand):
    """Its flags for the traffic are made from a plan's types when needed, so `paircard --help` loads none."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        url, out, *others = super().get_params(ctx)
        return [url, out, *self._traffic_options, *others]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))  # Click takes the words out of its list.
        except click.NoSuchOption:
            ours = [name for option in self.get_params(ctx) for name in option.opts + option.secondary_opts]
            if message := translation(args, ours):
                raise click.UsageError(message, ctx) from None
            raise

    @functools.cached_property
    def _traffic_options(self) -> list[click.Option]:
        from paircard.plan import traffic_flags

        return [_option(flag) for flag in traffic_flags().values()]


def _option(flag: "TrafficFlag") -> click.Option:
    """It hands on its text as it is, and None if it was not given. paircard/plan reads and checks that."""
    from msgspec import inspect

    name = flag.name.replace("_", "-")
    kind = flag.kind.types[0] if isinstance(flag.kind, inspect.UnionType) else flag.kind
    if isinstance(kind, inspect.BoolType):
        names = f"--{name}/--no-{name}" if flag.default else f"--{name}"
        return click.Option([names], is_flag=True, default=None, help=flag.help)
    metavar = {inspect.IntType: "INTEGER", inspect.FloatType: "FLOAT", inspect.ListType: "N,N,..."}.get(
        type(kind)
    )
    if isinstance(kind, inspect.LiteralType):
        metavar = f"[{'|'.join(map(str, kind.values))}]"
    shown_default = "" if flag.default in (None, ()) else f"  [default: {flag.default}]"
    return click.Option(
        [f"--{name}"],
        multiple=isinstance(kind, inspect.VarTupleType),
        metavar=flag.metavar or metavar,
        help=flag.help + shown_default,
    )


@click.command(cls=_BenchCommand)
@click.argument("url")
@OUT
@click.option("--fail-on-goodput", is_flag=True, help="Exit 1 if a load misses --goodput, 3 if unclear.")
@click.option("--model", help="The model to ask.  [default: the only one served]")
@click.option(
    "--header", multiple=True, metavar="'NAME: VALUE'", help="Send this header. Its value is never saved."
)
@click.option("--ca-file", type=PATH, help="Trust this authority's certificates (PEM).")
@click.option("--proxy", metavar="URL", help="An HTTP proxy. Those in the environment are ignored.")
@click.option("--tokenizer", metavar="ID|PATH", help="Count output tokens where the server does not.")
@click.option("--no-server-metrics", is_flag=True, help="Do not read the server's /metrics during a load.")
@worker_options
@hardware_options
@with_outputs
def bench(
    url: str, out: Path, outputs: Outputs, header: tuple[str, ...], fail_on_goodput: bool, **flags: Any
) -> None:
    """Load one OpenAI-compatible endpoint. If it asks for a key, it is sent OPENAI_API_KEY."""
    from paircard import measure
    from paircard.plan import header_values, resolve_flags, traffic_flags
    from paircard.progress import progress_on_stderr
    from paircard.verdict import goodput_met

    traffic = resolve_flags({name: flags.pop(name) for name in traffic_flags()}, fail_on_goodput)
    with contextlib.ExitStack() as view:

        def show_partial(partial: "Analysis") -> None:
            view.close()  # Its status would be drawn over the result.
            outputs.show(partial, out)

        progress = view.enter_context(progress_on_stderr())
        result = measure.bench(
            progress,
            url,
            out,
            traffic,
            api_key=os.environ.get("OPENAI_API_KEY"),
            headers=header_values(header),
            fail_on_goodput=fail_on_goodput,
            on_failure=show_partial,
            **flags,
        )
    outputs.show(result, out)
    if fail_on_goodput:
        sys.exit({True: DONE, False: REJECTED, None: INCONCLUSIVE}[goodput_met(result.summary)])


@click.command(cls=SafeCommand)
@click.option(
    "--concurrency", default="1,64,256,1024", metavar="N,N,...", help="The numbers of streams to try."
)
@click.option("--workers", type=click.IntRange(1, 1024), default=1, help="Client processes.")
def calibrate(concurrency: str, workers: int) -> None:
    """Measure this machine's timing error and ceiling, against a server of known timing."""
    from paircard.measure import calibrate
    from paircard.plan import Count, flag_value
    from paircard.progress import progress_on_stderr
    from paircard.report import to_terminal
    from paircard_loadgen import Fleet

    levels = flag_value("concurrency", concurrency, list[Count])
    with progress_on_stderr() as progress:
        document = calibrate(levels, Fleet(workers), progress)
    to_terminal(document)
