"""`bench`: one endpoint over a list of concurrencies."""

import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from loadgen._endpoint import Endpoint
from loadgen._handshake import negotiate, only_model, served_models
from loadgen._load import Load, reserve_files
from loadgen._record import Record
from loadgen._request import Api, Sampling, Settings
from paircard import __version__
from paircard._evidence import FORMAT, METHOD, BenchSetup, Header, Launched, Phase, Place, Played, Stopped
from paircard._folder import HEADER
from paircard._plan import default_requests
from paircard._progress import Progress
from paircard._result import Result, sealing
from paircard._store import Store, locked, now, require_unused, write_json
from servers._config import engine_version
from servers._gpu import Hardware, local_hardware
from workloads._synthetic import WORKLOADS


@dataclass(frozen=True)
class BenchOptions:
    model: str | None
    api: Api
    workload: str
    concurrency: list[int]
    requests: int | None
    max_tokens: int | None
    warmup: int | None
    timeout: float


def bench(
    endpoint: Endpoint, options: BenchOptions, sampling: Sampling, out: Path, progress: Progress
) -> Result:
    require_unused(out)
    reserve_files(max(options.concurrency))
    setup = _set_up(endpoint, options, sampling)
    with locked(out, create=True) as folder:
        write_json(
            out / HEADER,
            Header(format=FORMAT, method=METHOD, paircard=__version__, created=now(), bench=setup),
        )
        store = Store(folder, sampling.seed)
        store.launch += 1
        with sealing(store) as sealed:
            store.note(Launched(store.launch, now(), Hardware()))
            loads: list[tuple[Phase, int, int]] = [("warmup", max(setup.concurrency), setup.warmup)]
            loads += [("timed", *cell) for cell in zip(setup.concurrency, setup.requests, strict=True)]
            for number, (phase, concurrency, count) in enumerate(loads):
                if count:
                    place = Place("endpoint", store.launch, phase, number, setup.workload, concurrency)
                    _play(endpoint, setup, store, place, count, progress)
            store.note(Stopped("finished"))
        return sealed[0]


def _set_up(endpoint: Endpoint, options: BenchOptions, sampling: Sampling) -> BenchSetup:
    model = options.model or only_model(endpoint, served_models(endpoint), "name one with --model").id
    version, simulated = engine_version(endpoint)
    return BenchSetup(
        url=endpoint.url,
        settings=negotiate(endpoint, Settings(model, options.api, sampling), options.timeout),
        workload=options.workload,
        max_tokens=options.max_tokens or WORKLOADS[options.workload].max_tokens,
        concurrency=options.concurrency,
        requests=[options.requests or default_requests(concurrency) for concurrency in options.concurrency],
        warmup=max(2, *options.concurrency) if options.warmup is None else options.warmup,
        timeout=options.timeout,
        engine_version=version,
        simulated=simulated,
        client_hardware=local_hardware([]),
    )


def _play(
    endpoint: Endpoint, setup: BenchSetup, store: Store, place: Place, count: int, progress: Progress
) -> None:
    label = "warm-up" if place.phase == "warmup" else f"concurrency {place.concurrency}"
    progress.say(f"{label}: {count} requests")
    requests = store.fresh_requests(setup.workload, count, setup.max_tokens)
    # A new salt keeps an earlier bench of the same prompts from having warmed the prefix cache.
    settings = replace(setup.settings, cache_salt=secrets.token_hex(8))
    done, drawn = 0, time.monotonic()
    with store.recorder(place) as save:

        def on_record(record: Record) -> None:
            nonlocal done, drawn
            save(record)
            done += 1
            if time.monotonic() - drawn > 1:
                drawn = time.monotonic()
                left = record.ended_s * (count / done - 1)
                progress.show(f"{label}: {done} of {count}, about {left:.0f} s left", done / count)

        timing = Load(endpoint, settings, requests, place.concurrency, setup.timeout).play(on_record)
    store.note(Played(place, timing))
