"""`bench`: one endpoint over a list of concurrencies or rates, or in search of the highest that will do."""

import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from paircard.evidence import WITHHELD, BenchFacts, Declared, Outcome, RunHeader, require_unused
from paircard.figures import further_cells
from paircard.measure.arms import LiveArm
from paircard.measure.harness import Harness
from paircard.measure.lifecycle import new_result, work_and_seal
from paircard.measure.searching import search
from paircard.plan import ENDPOINT, Address, Arm, BenchStudy, BenchTraffic, Cell, Traffic, Workload
from paircard.preflight import AskedModels, TokenCounter, require_fit, unknown_models_note, with_adapters
from paircard.progress import Progress, events
from paircard.report import load_renderers
from paircard.result import Analysis
from paircard_loadgen import (
    NEUTRAL_SAMPLING,
    Endpoint,
    Fleet,
    Settings,
    negotiate,
    only_model,
    secrets_in,
    served_models,
    without_secrets,
)
from paircard_servers import Hardware, Pin, local_hardware
from paircard_servers.engines import Identity, identify, known_extra_fields
from paircard_workloads import Prompts, is_on_hub

_REMEMBERED = (
    "This server drafts from its earlier answers, so prompts that it has met before flatter it. Flush its "
    "cache or restart it between benches, or use another --seed."
)


class BenchOptions(NamedTuple):
    model: str | None = None
    declared: Declared = Declared()
    counter: TokenCounter | None = None
    server_metrics: bool = True


def run_bench(
    endpoint: Endpoint,
    traffic: BenchTraffic,
    out: Path,
    progress: Progress,
    fleet: Fleet,
    options: BenchOptions,
    on_failure: Callable[[Analysis], None] | None = None,
) -> Analysis:
    workloads = _prompts(traffic)
    prompts = next(iter(workloads.values()))  # Any others differ from it only in their length.
    require_unused(out)
    fleet.reserve(max(traffic.load.concurrency, default=None))
    asked = AskedModels.of([prompts])
    settings = _first_contact(endpoint, traffic, options.model, asked, progress)
    arm = LiveArm(ENDPOINT, endpoint, settings, watched=False)
    for part in prompts.parts:
        require_fit(endpoint, arm.settings, part, traffic.load.timeout, traffic.load.private)
    server = identify(endpoint)
    study = _saved_study(arm, traffic)
    facts = _facts(arm, study, server, prompts, options)
    arm.engine = server.engine
    if _remembers(server):
        progress(events.Notice(_REMEMBERED))
    if unknown := asked.unknown_in_rows(settings):
        progress(events.Notice(unknown_models_note(unknown, settings, named=not traffic.load.private)))
        facts.request_changes.append(unknown_models_note(unknown, settings, named=False))
    arm.gauged = options.server_metrics and bool(server.version)
    for part in prompts.parts:
        for origin in part.origins:
            for note in origin.notes:
                progress(events.Notice(f"{origin.name}: {note}"))
    needed = traffic.warm_up[1] + sum(filter(None, facts.requests))
    if prompts.file and needed > prompts.file.distinct:
        progress(events.PromptsRepeat(prompts.file.name, prompts.file.distinct, needed))
    with new_result(out, RunHeader.new(study=study, bench=facts, declared=options.declared)) as store:
        store.begin_launch(Hardware(gpus=(server.config or {}).get("system.gpus", [])))
        harness = Harness(store, traffic, workloads, fleet, progress, options.counter)
        return work_and_seal(
            store,
            lambda: _play(harness, arm, traffic, _kinds_cycle(prompts)),
            Analysis,
            progress,
            on_failure=on_failure,
        )


def _remembers(server: Identity) -> bool:
    """A bench may meet a server that is in service, so it clears none of its memory."""
    method = (server.config or {}).get("speculative.method")
    return isinstance(method, str) and server.engine.facts({"method": method}, Pin("")).remembers


def _prompts(traffic: BenchTraffic) -> dict[str, Prompts]:
    """In file order, unless that would give each load other kinds of rows."""
    workloads = traffic.read_prompts(Path(), shuffled=False)
    files = [part.file for prompts in workloads.values() for part in prompts.parts if part.file]
    several_loads = traffic.search_limits or traffic.load.sweep or len(traffic.cells) > 1
    if several_loads and any(1 < len(file.kinds) < file.distinct for file in files):
        return traffic.read_prompts(Path(), shuffled=True)
    return workloads


def _play(harness: Harness, arm: LiveArm, traffic: BenchTraffic, kinds_cycle: int) -> Outcome:
    cell, count = traffic.warm_up
    if count:
        harness.play_alone(arm, "warmup", cell, count)
    search_by = traffic.search_limits.search if traffic.search_limits else None
    for cell in itertools.chain(traffic.cells, _swept_cells(harness) if traffic.load.sweep else ()):
        if search_by == "concurrency" or (search_by and cell.rate):
            continue  # It only says where the search begins.
        requests = traffic.requests(cell, harness.prompts[cell.workload].source.mean_turns, kinds_cycle)
        harness.play_alone(arm, "timed", cell, requests)
    if search_by:
        search(harness, [arm], kinds_cycle=kinds_cycle)
    return "finished"


def _swept_cells(harness: Harness) -> Iterator[Cell]:
    """Each is chosen by the loads that have been played by then."""
    while cells := further_cells(harness.store.evidence()):
        for cell in cells:
            harness.fleet.reserve(cell.concurrency)
            yield cell


def _first_contact(
    endpoint: Endpoint, traffic: Traffic, model: str | None, asked: AskedModels, progress: Progress
) -> Settings:
    load = traffic.load
    endpoint.keep_secret(secrets_in(load.body))
    endpoint.announce_key(lambda text: progress(events.Notice(text)))
    served = served_models(endpoint, needed=not model)
    model = model or only_model(endpoint, asked.choices(served), "name one with --model").id
    wanted = Settings(model, load.api, traffic.sampling, extra=load.body or None)
    # The handshake is mostly waiting, and times nothing. Using that time shortens a short bench by a tenth.
    with ThreadPoolExecutor() as meanwhile:
        meanwhile.submit(load_renderers)
        settings = negotiate(endpoint, wanted, load.timeout, known_extra_fields(load.api, served))
    if served and model not in [entry.id for entry in served]:
        progress(events.ModelNotListed(model, served[0].id))
    return with_adapters(endpoint, settings, served, asked, load.timeout)


def _kinds_cycle(prompts: Prompts) -> int:
    """By default a load has a multiple of this many requests, so that a file's kinds have equal shares."""
    return prompts.file.kinds_cycle if prompts.file else 1


def _saved_study(arm: LiveArm, traffic: BenchTraffic) -> BenchStudy:
    """As it was asked for, but for secrets and the folders of its files."""
    load = traffic.load
    body = without_secrets(load.body)
    if load.private:  # The numbers that steer sampling are no text of the user's, and `compare` needs them.
        body = {
            name: value if name in NEUTRAL_SAMPLING and isinstance(value, int | float) else WITHHELD
            for name, value in body.items()
        }
    workloads = [_without_folders(workload) for workload in traffic.workload]
    proxy = arm.endpoint.proxy
    address = Address(arm.endpoint.saved_url, proxy=proxy.url if proxy else None)
    return BenchStudy(
        replace(traffic, load=replace(load, body=body), workload=workloads),
        {ENDPOINT: Arm(arm.settings.model, address=address)},
    )


def _facts(
    arm: LiveArm, study: BenchStudy, server: Identity, prompts: Prompts, options: BenchOptions
) -> BenchFacts:
    traffic = study.traffic
    config = server.config or {}
    source = prompts.source
    return BenchFacts(
        settings=replace(arm.settings, extra=traffic.load.body or None),
        engine=server.engine.facts(study.arms[ENDPOINT].speculation, Pin(arm.settings.model)),
        engine_version=server.version,
        simulated=server.simulated,
        revision=config.get("model.revision"),
        tokenizer=config.get("model.tokenizer"),
        server_metrics=options.server_metrics,
        client_hardware=local_hardware([]),
        header_names=arm.endpoint.header_names,
        counting_tokenizer=options.counter.name if options.counter else None,
        requests=[traffic.requests(cell, source.mean_turns, _kinds_cycle(prompts)) for cell in traffic.cells],
        distinct_prompts=None if source.distinct == math.inf else int(source.distinct),
        prompts_sha256=prompts.sha256,
        prompt_notes=[note for part in prompts.parts for origin in part.origins for note in origin.notes],
        request_changes=[changes for part in prompts.parts if (changes := part.changes_in_words())],
    )


def _without_folders(workload: Workload) -> Workload:
    """An address on the hub stays whole."""
    paths = {
        key: path for key in ("file", "trace") if (path := getattr(workload, key)) and not is_on_hub(path)
    }
    return replace(workload, **{key: Path(path).name for key, path in paths.items()})
