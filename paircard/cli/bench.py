"""The commands that load one endpoint: `bench` and `calibrate`."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from paircard.cli.support import (
    COUNT,
    DONE,
    NOT_MEASURED,
    OUT,
    PATH,
    POSITIVE,
    Finite,
    Levels,
    hardware_options,
    show,
    worker_options,
)
from paircard.plan import Cell, Limits
from paircard_loadgen import DEFAULT_BURSTINESS, InputError, check_fields
from paircard_workloads import SHORTEST

if TYPE_CHECKING:
    from paircard_workloads import Prompts

_RATE = Finite(1e-3, 1e7)
_LIMIT_NAMES = {"ttft": "ttft_ms", "tpot": "tpot_ms", "latency": "latency_ms", "e2el": "latency_ms"}


def _limits(_ctx: click.Context, _param: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    found = {}
    for part in re.findall(r"[^,\s]+", " ".join(texts).lower()):
        pair = re.fullmatch(r"([a-z2]+)(?:_ms)?[:=](\d*\.?\d+)(?:ms)?", part)
        if not pair or pair[1] not in _LIMIT_NAMES or not float(pair[2]):
            raise click.BadParameter(f"'{part}' is no limit. Write ms, as in ttft:200,tpot:20,latency:2000.")
        found[_LIMIT_NAMES[pair[1]]] = float(pair[2])
    if texts and not found:
        raise click.BadParameter("It is empty. Write ms, as in ttft:200,tpot:20,latency:2000.")
    return found


def _headers(_ctx: click.Context, _param: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """A wrong one is not echoed: it may be all secret."""
    parts = [text.partition(":") for text in texts]
    if not all(colon for _, colon, _ in parts):
        raise click.BadParameter("One has no colon. Write 'Name: value', in quotes.")
    if len({name.strip().lower() for name, _, _ in parts}) < len(parts):
        raise click.BadParameter("One name is there twice. Join its values with a comma.")
    return {name.strip(): value.strip() for name, _, value in parts}


def _body(_ctx: click.Context, _param: click.Parameter, text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        fields = msgspec.json.decode(text, type=dict[str, Any])
        check_fields(fields)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"""{error}. Write a JSON object, as in '{{"top_k": 20}}'.""") from None
    except InputError as error:
        raise click.BadParameter(str(error)) from None
    return fields


@click.command()
@click.argument("url")
@OUT
@click.option("--model", help="[default: the only one served]")
@click.option("--api", type=click.Choice(["chat", "completions"]), default="chat")
@click.option(
    "--workload", metavar="NAME|FILE", help="short, long, document or a file of prompts.  [default: short]"
)
@click.option(
    "--prompt-tokens", type=click.IntRange(SHORTEST, 10**7), help="Send prose of this length instead."
)
@click.option("--max-tokens", type=COUNT, help="[default: 48 for short, else 256]")
@click.option(
    "--length-spread", type=Finite(0, 1, max_open=True), default=0.0, help="Vary both by this share."
)
@click.option(
    "--prefix-tokens", type=click.IntRange(0, 10**7), default=0, help="Begin prompts with shared text."
)
@click.option("--prefixes", type=COUNT, default=1, help="How many such texts take turns.")
@click.option(
    "--concurrency", type=Levels(COUNT), help="A cell for each; with --rate, a cap.  [default: 1,8,64]"
)
@click.option(
    "--rate", type=Levels(_RATE), help="Requests a second, whatever the replies do. A cell for each."
)
@click.option("--arrival", type=click.Choice(["constant", "poisson", "bursty"]), help="[default: poisson]")
@click.option("--burstiness", type=Finite(0.01, 100), help=f"1 is Poisson.  [default: {DEFAULT_BURSTINESS}]")
@click.option("--max-rate", type=_RATE, help="A ceiling on requests a second, for a shared endpoint.")
@click.option("--requests", type=COUNT, help="In each cell.  [default: 4 for each slot, or 10 s of a rate]")
@click.option("--duration", type=Finite(0, 1e7, min_open=True), metavar="SECONDS", help="Send for this long.")
@click.option(
    "--warmup", type=click.IntRange(0), help="Untimed requests first.  [default: one for each slot]"
)
@click.option("--timeout", type=POSITIVE, default=600.0, metavar="SECONDS", help="For one whole request.")
@click.option("--goodput", multiple=True, callback=_limits, metavar="LIMITS", help="In ms: ttft:200,tpot:20.")
@click.option(
    "--search", type=click.Choice(["concurrency", "rate"]), help="Find the highest within --goodput."
)
@click.option(
    "--attainment", type=Finite(0, 1, min_open=True), default=0.95, help="The share that must keep to it."
)
@click.option("--search-max", type=Finite(1, 1e6), default=1024.0, help="The highest load to try.")
@click.option("--seed", type=click.IntRange(0, 2**53), default=0, help="For prompts, arrivals and sampling.")
@click.option("--temperature", type=Finite(0, 2), default=0.0)
@click.option("--top-p", type=Finite(0, 1, min_open=True), default=1.0)
@click.option("--stop", multiple=True, help="A stop string; may be repeated.")
@click.option("--ignore-eos", is_flag=True, help="Always generate --max-tokens.")
@click.option(
    "--header", multiple=True, callback=_headers, metavar="'NAME: VALUE'", help="Its value is never saved."
)
@click.option("--body", callback=_body, metavar="JSON", help="Further fields for every request.")
@click.option("--ca-file", type=PATH, help="Trust this authority's certificates (PEM).")
@click.option("--proxy", metavar="URL", help="An HTTP proxy. Those in the environment are ignored.")
@click.option("--tokenizer", metavar="ID|PATH", help="Counts output tokens where the server does not.")
@click.option("--private", is_flag=True, help="Keep prompts and replies out of the result.")
@worker_options
@hardware_options
def bench(url: str, out: Path, **flags: Any) -> None:
    """Load one OpenAI-compatible endpoint. Its key comes from OPENAI_API_KEY."""
    from paircard.evidence import Declared
    from paircard.measure import BenchOptions, run_bench
    from paircard.preflight import TokenCounter
    from paircard.report import Progress
    from paircard_loadgen import Endpoint, Sampling, fleet

    for problem in _problems(flags):
        raise InputError(problem)
    key = os.environ.get("OPENAI_API_KEY")
    endpoint = Endpoint(url, key, flags["header"], flags["ca_file"], flags["proxy"])
    prompts = _prompts(flags)
    limits = Limits(
        **flags["goodput"],
        attainment=flags["attainment"],
        search=flags["search"] or "none",
        search_max=flags["search_max"],
    )
    options = BenchOptions(
        prompts=prompts,
        cells=_cells(prompts.name, flags),
        sampling=Sampling(**{name: flags[name] for name in Sampling.__struct_fields__}),
        arrival=flags["arrival"] or ("bursty" if flags["burstiness"] else "poisson"),
        burstiness=flags["burstiness"] or DEFAULT_BURSTINESS,
        limits=limits if flags["goodput"] else None,
        declared=Declared(flags["label"], flags["gpus"]),
        body=flags["body"],
        counter=TokenCounter(flags["tokenizer"]) if flags["tokenizer"] else None,
        **{
            name: flags[name]
            for name in ("timeout", "model", "api", "requests", "duration", "warmup", "max_rate", "private")
        },
    )
    with Progress() as progress, fleet(flags["workers"], flags["ray"]) as workers:
        result = run_bench(endpoint, options, out, progress, workers)
    show(result, out)
    sys.exit(DONE if any(cell.succeeded for cell in result.summary.cells) else NOT_MEASURED)


def _problems(flags: dict[str, Any]) -> list[str]:
    paced = flags["rate"] or flags["search"] == "rate"
    checks = {
        "--stop is empty. Give the text to stop at.": "" in flags["stop"],
        "--prompt-tokens sends prose of its own. Leave it or --workload out.": (
            flags["prompt_tokens"] and flags["workload"]
        ),
        "--prefixes needs a length. Add --prefix-tokens.": flags["prefixes"] > 1
        and not flags["prefix_tokens"],
        "--arrival and --burstiness shape a rate. Add --rate.": (
            (flags["arrival"] or flags["burstiness"]) and not paced
        ),
        "--burstiness is for --arrival bursty. Leave one out.": (
            flags["burstiness"] and flags["arrival"] not in (None, "bursty")
        ),
        "--search needs limits. Add --goodput, as in ttft:200,tpot:20.": flags["search"]
        and not flags["goodput"],
        "--search concurrency sends at no fixed rate. Leave --rate out.": (
            flags["search"] == "concurrency" and flags["rate"]
        ),
        "--search begins at one load. Give one value to --concurrency and --rate.": (
            flags["search"] and max(len(flags["rate"] or []), len(flags["concurrency"] or [])) > 1
        ),
        "--max-rate would be what --search finds. Use --search-max instead.": flags["search"]
        and flags["max_rate"],
    }
    return [message for message, found in checks.items() if found]


def _prompts(flags: dict[str, Any]) -> "Prompts":
    from paircard_workloads import DEFAULT_MAX_TOKENS, WORKLOADS, Prompts, default_max_tokens, name_of_file

    name = "prose" if flags["prompt_tokens"] else flags["workload"] or "short"
    lengths = {key: flags[key] for key in ("prompt_tokens", "length_spread", "prefix_tokens", "prefixes")}
    if flags["prompt_tokens"] or name in WORKLOADS:
        return Prompts(name, flags["seed"], flags["max_tokens"] or default_max_tokens(name), **lengths)
    if not os.path.exists(path := os.path.expanduser(name)):
        raise InputError(f"--workload '{name}' is not one of {', '.join(WORKLOADS)}, nor a file. Name one.")
    prompts = Prompts(name_of_file(name), flags["seed"], flags["max_tokens"] or DEFAULT_MAX_TOKENS, **lengths)
    return prompts.from_file(Path(path), flags["api"])


def _cells(workload: str, flags: dict[str, Any]) -> list[Cell]:
    if rates := flags["rate"] or ([1.0] if flags["search"] == "rate" else []):
        return [Cell(workload, cap, rate) for cap in flags["concurrency"] or [None] for rate in rates]
    return [
        Cell(workload, level) for level in flags["concurrency"] or ([1] if flags["search"] else [1, 8, 64])
    ]


@click.command()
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
