"""The commands that load one endpoint: `bench` and `calibrate`.

Flags only read their words here. plan/flags.py resolves them to a load specification, which checks them.
"""

import os
import re
import sys
from pathlib import Path
from typing import Any

import click

from paircard.cli.ending import DONE, INCONCLUSIVE, NOT_MEASURED, REJECTED, Failure, SafeCommand, show
from paircard.cli.options import COUNT, OUT, PATH, Levels, hardware_options, limits_in_ms, worker_options


def _mix(_ctx: click.Context, _param: click.Parameter, texts: tuple[str, ...]) -> dict[str, float] | None:
    found = {}
    for part in (part.strip() for text in texts for part in text.split(",")):
        pair = re.fullmatch(r"(.+?) *[:=] *([0-9]*\.?[0-9]+)%?", part)
        if not pair or pair[1] in found:
            raise click.BadParameter(f"'{part}' has no weight, or comes twice. Write chat=7,support.jsonl=3.")
        found[pair[1]] = float(pair[2])
    return found or None


def _headers(_ctx: click.Context, _param: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """A wrong one is not echoed: it may be all secret."""
    parts = [text.partition(":") for text in texts]
    if not all(colon for _, colon, _ in parts):
        raise click.BadParameter("One has no colon. Write 'Name: value', in quotes.")
    if len({name.strip().lower() for name, _, _ in parts}) < len(parts):
        raise click.BadParameter("One name is there twice. Join its values with a comma.")
    return {name.strip(): value.strip() for name, _, value in parts}


def _body(_ctx: click.Context, _param: click.Parameter, text: str | None) -> dict[str, Any] | None:
    import msgspec

    try:
        return None if text is None else msgspec.json.decode(text, type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"""{error}. Write a JSON object, as in '{{"top_k": 20}}'.""") from None


@click.command(cls=SafeCommand)
@click.argument("url")
@OUT
@click.option("--model", help="[default: the only one served]")
@click.option("--api", type=click.Choice(["chat", "completions"]), default="chat")
@click.option(
    "--workload",
    metavar="NAME|FILE",
    help="short (the default), long, document, chat, agent or a prompt file.",
)
@click.option(
    "--mix", multiple=True, callback=_mix, metavar="NAME=WEIGHT,...", help="Workloads, played together."
)
@click.option("--sessions", is_flag=True, help="Play conversations turn by turn. Concurrency counts them.")
@click.option(
    "--think-time", type=float, metavar="SECONDS", help="Before each later turn.  [default: recorded]"
)
@click.option("--trace", metavar="FILE", help="Play its arrival times, lengths and shared prefixes.")
@click.option("--speed", default=1.0, help="Of the trace: 2 is twice as fast.")
@click.option("--trace-start", default=0.0, metavar="SECONDS", help="Where its stretch begins.")
@click.option("--trace-seconds", type=float, metavar="SECONDS", help="How long that is, in its own time.")
@click.option("--trace-unit", type=click.Choice(["s", "ms"]), help="Of its times, if the file cannot tell.")
@click.option("--trace-block", type=int, metavar="TOKENS", help="In one of its blocks, likewise.")
@click.option("--prompt-tokens", type=Levels(click.INT), help="Prompts of this length; a cell for each.")
@click.option("--instruction", metavar="TEXT", help="Follows a text that is cut from a file.")
@click.option("--max-tokens", type=int, help="[default: around 48 for short, else 256]")
@click.option("--length-spread", default=0.0, help="Vary both by this share.")
@click.option("--prefix-tokens", default=0, help="Begin prompts with shared text.")
@click.option("--prefixes", default=1, help="How many such texts take turns.")
@click.option(
    "--concurrency", type=Levels(click.INT), help="A cell for each; with --rate, a cap.  [default: 1,8,64]"
)
@click.option(
    "--rate", type=Levels(click.FLOAT), help="Requests a second, whatever replies do. A cell for each."
)
@click.option("--arrival", type=click.Choice(["constant", "poisson", "bursty"]), help="[default: poisson]")
@click.option("--burstiness", type=float, help="1 is Poisson.  [default: 0.25]")
@click.option("--max-rate", type=float, help="A ceiling on requests a second, for a shared endpoint.")
@click.option("--requests", type=int, help="In each cell.  [default: 4 for each slot, or 10 s of a rate]")
@click.option("--duration", type=float, metavar="SECONDS", help="Send for this long.")
@click.option("--steady", is_flag=True, default=None, help="Keep the load on before and after the requests.")
@click.option("--warmup", type=int, help="Untimed requests first.  [default: one for each slot]")
@click.option("--timeout", default=600.0, metavar="SECONDS", help="For one whole request.")
@click.option(
    "--goodput", multiple=True, callback=limits_in_ms, metavar="LIMITS", help="In ms: ttft:200,tpot:20."
)
@click.option("--search", type=click.Choice(["concurrency", "rate"]), help="Find the highest within limits.")
@click.option("--attainment", default=0.95, help="The share that must keep to them.")
@click.option("--fail-on-goodput", is_flag=True, help="Exit 1 if a load misses that, 3 if it cannot tell.")
@click.option("--search-max", default=1024.0, help="The highest load to try.")
@click.option("--seed", type=int, help="For prompts, arrivals and sampling.  [default: 0]")
@click.option("--unseeded", is_flag=True, default=None, help="Send no seed to the server.")
@click.option("--temperature", default=0.0)
@click.option(
    "--row-temperature/--no-row-temperature", default=True, help="A file's row sets its own sampling."
)
@click.option("--top-p", default=1.0)
@click.option("--stop", multiple=True, help="A stop string; may be repeated.")
@click.option("--ignore-eos", is_flag=True, help="Always generate --max-tokens.")
@click.option("--header", multiple=True, callback=_headers, metavar="'NAME: VALUE'", help="Never saved.")
@click.option("--body", callback=_body, metavar="JSON", help="Further fields for every request.")
@click.option("--ca-file", type=PATH, help="Trust this authority's certificates (PEM).")
@click.option("--proxy", metavar="URL", help="An HTTP proxy. Those in the environment are ignored.")
@click.option("--tokenizer", metavar="ID|PATH", help="Counts output tokens where the server does not.")
@click.option("--private", is_flag=True, help="Keep prompts and replies out of the result.")
@click.option("--public-kinds", is_flag=True, help="With --private, keep the names of a file's kinds.")
@click.option("--no-server-metrics", is_flag=True, help="Do not read the server's /metrics during a load.")
@worker_options
@hardware_options
def bench(url: str, out: Path, **flags: Any) -> None:
    """Load one OpenAI-compatible endpoint. If it asks for a key, it is sent OPENAI_API_KEY."""
    from paircard.evidence import Declared
    from paircard.measure import BenchOptions, run_bench
    from paircard.plan import resolve_flags
    from paircard.preflight import TokenCounter
    from paircard.report import Progress
    from paircard.verdict import goodput_met
    from paircard_loadgen import Endpoint, fleet

    traffic, key = resolve_flags(flags), os.environ.get("OPENAI_API_KEY")
    endpoint = Endpoint(url, key, flags["header"], flags["ca_file"], flags["proxy"])
    counter = TokenCounter(flags["tokenizer"]) if flags["tokenizer"] else None
    declared = Declared(flags["label"], flags["gpus"])
    options = BenchOptions(flags["model"], declared, counter, not flags["no_server_metrics"])
    with Progress() as progress, fleet(flags["workers"], flags["ray"]) as workers:
        result = run_bench(
            endpoint, traffic, out, progress, workers, options, lambda partial: show(partial, out)
        )
    show(result, out)
    gated, cells = flags["fail_on_goodput"], result.summary.cells
    if not any(cell.succeeded or (gated and cell.overloaded) for cell in cells):
        if any(cell.overloaded for cell in cells):
            raise Failure("The server was overloaded before any judged request. Lower --rate.", NOT_MEASURED)
        raise Failure(f"No request succeeded. The errors are in {out}.", NOT_MEASURED)
    if gated:
        sys.exit({True: DONE, False: REJECTED, None: INCONCLUSIVE}[goodput_met(result.summary)])


@click.command(cls=SafeCommand)
@click.option("--concurrency", type=Levels(COUNT), default="1,64,256,1024", help="Streams to measure it at.")
@click.option("--workers", type=click.IntRange(1, 1024), default=1, help="Client processes.")
def calibrate(concurrency: list[int], workers: int) -> None:
    """Measure this machine's timing error and ceiling, against a server of known timing."""
    from paircard.measure import calibrate
    from paircard.report import Progress, to_terminal
    from paircard_loadgen import Fleet

    with Progress() as progress:
        document = calibrate(concurrency, Fleet(workers), progress)
    to_terminal(document)
