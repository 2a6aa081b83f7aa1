"""`bench`: one endpoint over a list of concurrencies or rates, or in search of the highest that will do."""

import contextlib
import math
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from paircard import __version__
from paircard.evidence import (
    FORMAT,
    HEADER,
    METHOD,
    WITHHELD,
    BenchSetup,
    Counted,
    Declared,
    Launched,
    Phase,
    Place,
    Played,
    RunHeader,
    Stopped,
    Store,
    locked,
    now,
    require_unused,
    write_json,
)
from paircard.figures import Probe, next_level, probe_cell, probe_requests
from paircard.plan import Cell, Limits, default_requests
from paircard.preflight import TokenCounter, require_fit
from paircard.report import Progress
from paircard.result import Analysis, sealing
from paircard_loadgen import (
    DEFAULT_BURSTINESS,
    Api,
    Arrival,
    Endpoint,
    Fleet,
    Load,
    Record,
    Sampling,
    Settings,
    Shape,
    Sink,
    Timing,
    negotiate,
    only_model,
    secrets_in,
    served_models,
    without_secrets,
)
from paircard_servers import Hardware, effective_config, engine_version, local_hardware
from paircard_workloads import Prompts

# A load that only --duration ends draws from this many requests.
_ENDLESS = 10**12
_WARM_UP_WITHOUT_CAP = 8


@dataclass(frozen=True)
class BenchOptions:
    prompts: Prompts
    cells: list[Cell]
    sampling: Sampling
    timeout: float
    model: str | None = None
    api: Api = "chat"
    requests: int | None = None
    duration: float | None = None
    warmup: int | None = None
    arrival: Arrival = "poisson"
    burstiness: float = DEFAULT_BURSTINESS
    max_rate: float | None = None
    limits: Limits | None = None
    declared: Declared | None = None
    body: dict[str, Any] | None = None
    counter: TokenCounter | None = None
    private: bool = False

    @property
    def searching(self) -> bool:
        return self.limits is not None and self.limits.search != "none"

    def count(self, cell: Cell) -> int | None:
        """None: as many as the duration takes."""
        if self.duration and cell.rate:
            return min(self.requests or _ENDLESS, math.ceil(self.duration * cell.rate))
        if self.duration or self.requests:
            return self.requests
        return probe_requests(self.limits, cell) if self.limits and self.searching else default_requests(cell)


def run_bench(
    endpoint: Endpoint, options: BenchOptions, out: Path, progress: Progress, fleet: Fleet
) -> Analysis:
    require_unused(out)
    fleet.reserve(max(cell.concurrency or 0 for cell in options.cells))
    setup, hardware = _set_up(endpoint, options, progress)
    for note in (*setup.prompt_notes, *_repetition(setup)):
        progress.say(f"{options.prompts.file}: {note}")
    header = RunHeader(
        format=FORMAT,
        method=METHOD,
        paircard=__version__,
        created=now(),
        bench=setup,
        declared=options.declared or Declared(),
    )
    with locked(out, create=True) as folder:
        write_json(out / HEADER, header)
        store = Store(folder)
        store.launch += 1
        with sealing(store) as sealed:
            store.note(Launched(store.launch, now(), hardware))
            _Bench(endpoint, options, setup, store, progress, fleet).run()
            store.note(Stopped("finished"))
        return sealed[0]


def _repetition(setup: BenchSetup) -> Iterator[str]:
    rows, needed = setup.distinct_prompts or 0, setup.warmup + sum(filter(None, setup.requests))
    if setup.prompts_sha256 and needed > rows:
        yield f"It has {rows} prompts and the loads take {needed}, warm-up included, so they repeat."


def _set_up(endpoint: Endpoint, options: BenchOptions, progress: Progress) -> tuple[BenchSetup, Hardware]:
    endpoint.keep_secret(secrets_in(options.body))
    served = served_models(endpoint, needed=not options.model)
    model = options.model or only_model(endpoint, served, "name one with --model").id
    settings = negotiate(
        endpoint, Settings(model, options.api, options.sampling, extra=options.body), options.timeout
    )
    if served and model not in [entry.id for entry in served]:
        progress.say(
            f"The server answers to '{model}' but does not list it. It may be running {served[0].id}."
        )
    require_fit(endpoint, settings, options.prompts, options.timeout, options.private)
    fields = options.body and (
        dict.fromkeys(options.body, WITHHELD) if options.private else without_secrets(options.body)
    )
    (version, simulated), config = engine_version(endpoint), effective_config(endpoint) or {}
    prompts, cells = options.prompts, options.cells
    widest = max(cell.concurrency or _WARM_UP_WITHOUT_CAP for cell in cells)
    setup = BenchSetup(
        url=endpoint.url,
        settings=replace(settings, extra=fields),
        workload=prompts.name,
        max_tokens=prompts.max_tokens,
        concurrency=[cell.concurrency for cell in cells],
        requests=list(map(options.count, cells)),
        warmup=max(2, widest) if options.warmup is None else options.warmup,
        timeout=options.timeout,
        engine_version=version,
        simulated=simulated,
        client_hardware=local_hardware([]),
        rates=[cell.rate for cell in cells if cell.rate],
        arrival=options.arrival,
        burstiness=options.burstiness,
        duration_s=options.duration,
        max_rate=options.max_rate,
        prompt_tokens=prompts.prompt_tokens,
        length_spread=prompts.length_spread,
        prefix_tokens=prompts.prefix_tokens,
        prefixes=prompts.prefixes,
        distinct_prompts=None if prompts.distinct == math.inf else int(prompts.distinct),
        goodput=options.limits,
        revision=config.get("model.revision"),
        tokenizer=config.get("model.tokenizer"),
        prompts_sha256=prompts.sha256,
        prompt_notes=list(prompts.notes),
        private=options.private,
        header_names=endpoint.header_names,
        proxy=endpoint.proxy.url if endpoint.proxy else None,
        counting_tokenizer=options.counter.name if options.counter else None,
    )
    return setup, Hardware(gpus=config.get("system.gpus", []))


@dataclass
class _Bench:
    endpoint: Endpoint
    options: BenchOptions
    setup: BenchSetup
    store: Store
    progress: Progress
    fleet: Fleet
    _number: int = 0

    def run(self) -> None:
        options, first = self.options, self.options.cells[0]
        if self.setup.warmup:
            widest = max(cell.concurrency or _WARM_UP_WITHOUT_CAP for cell in options.cells)
            self._play("warmup", Cell(first.workload, widest), self.setup.warmup)
        if not (options.limits and options.searching):
            for cell in options.cells:
                self._play("timed", cell, options.count(cell))
            return
        probes: list[Probe] = []
        while (level := next_level(options.limits, probes, first.size)) is not None:
            cell, records = (
                probe_cell(options.limits, first.workload, level, first.concurrency),
                list[Record](),
            )
            self.fleet.reserve(cell.concurrency)
            timing = self._play("search", cell, options.count(cell), records)
            probes.append(Probe.of(options.limits, cell, timing, records))

    def _play(self, phase: Phase, cell: Cell, count: int | None, keep: list[Record] | None = None) -> Timing:
        options, store = self.options, self.store
        self._number += 1
        duration = None if phase == "warmup" else options.duration
        label = "warm-up" if phase == "warmup" else cell.level if cell.rate else f"concurrency {cell.level}"
        self.progress.say(f"{label}: {f'{count} requests' if count else f'{duration:g} s'}")
        seed = options.sampling.seed + self._number
        shape = Shape(*cell[1:], options.arrival, options.burstiness, seed, duration, options.max_rate)
        # A new salt keeps an earlier bench of the same prompts from having warmed the prefix cache.
        settings = replace(self.setup.settings, cache_salt=secrets.token_hex(8), extra=options.body)
        place = Place("endpoint", store.launch, phase, self._number, *cell)
        done, drawn = 0, time.monotonic()
        with (
            store.drawing(options.prompts, count or _ENDLESS) as (requests, note),
            self._counting(place) as uncounted,
            store.recorder(place) as save,
        ):

            def on_record(record: Record) -> None:
                nonlocal done, drawn
                save(record)
                if options.counter and record.output_tokens is None and record.text and not record.error:
                    uncounted.append(record)
                if keep is not None:
                    keep.append(record)
                done += 1
                if time.monotonic() - drawn > 1:
                    drawn = time.monotonic()
                    share = min(1.0, max(done / len(requests), record.ended_s / (duration or math.inf)))
                    left = record.ended_s * (1 / share - 1)
                    self.progress.show(f"{label}: {done} done, about {left:.0f} s left", share)

            load = Load(self.endpoint, settings, requests, shape, options.timeout)
            timing = self.fleet.play(load, Sink(on_record, note))
        store.note(Played(place, timing))
        return timing

    @contextlib.contextmanager
    def _counting(self, place: Place) -> Iterator[list[Record]]:
        """The replies put in the list get their counts when the load is over, however it ends."""
        records: list[Record] = []
        try:
            yield records
        finally:
            if records and (counter := self.options.counter):
                counts = counter.count([record.text for record in records])
                for record, count in zip(records, counts, strict=True):
                    record.output_tokens = count
                self.store.note(Counted(place, dict(zip((r.request for r in records), counts, strict=True))))
