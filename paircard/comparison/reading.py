"""From a result folder, or another program's file, to what `compare` needs of it."""

import hashlib
import json
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from paircard.comparison.data import (
    SIMULATED_MARK,
    ComparedFigures,
    Contender,
    Measured,
    Measurements,
    OwnVerdict,
    Setup,
    encodable,
)
from paircard.comparison.foreign.reading import read_foreign
from paircard.comparison.sampling import listed, sampling_sent
from paircard.comparison.searches import searches
from paircard.comparison.statistics import noise
from paircard.evidence import HEADER, BenchFacts, Evidence, Folder, joined
from paircard.figures import JUDGED, CellSummary, Summary, blocks, judged_figures, kept_to, output_of
from paircard.plan import DEFAULT_LAUNCH_ALLOWANCE, PROMPT_SHAPE, BenchStudy, Cell, Limits, Traffic, Workload
from paircard.report import failed_gates, plain
from paircard.result import Analysis, require_intact
from paircard.verdict import REASONS, CellResult
from paircard_loadgen import InputError, Settings, without_secrets
from paircard_servers import model_identity
from paircard_workloads import WORKLOADS

# Reported elsewhere, by what they mean and not by their paths.
_LISTED_APART = ("system.gpus", "model.model", "model.tokenizer", "model.revision")


def read_source(path: Path, limits: Limits | None = None) -> Measurements:
    try:
        if path.is_file():
            return read_foreign(path)
        folder = Folder(path)
        if not path.is_dir() or not folder.has(HEADER):
            raise InputError(
                f"{path} is not a result: it is neither a file nor a folder with a {HEADER}. Name a folder "
                "that --out wrote, or the JSON file that vllm bench serve, GuideLLM or AIPerf saved."
            )
        return source_of(result=require_intact(folder, Analysis), evidence=folder.evidence(), limits=limits)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its rights.") from None


def source_of(evidence: Evidence, result: Analysis, limits: Limits | None = None) -> Measurements:
    """With no limits given, it takes the result's own."""
    summary, card, limits = result.summary, result.card, limits or result.summary.limits
    judged = {Cell.of(cell): cell for cell in card.cells} if card else {}
    cells = [_measured(evidence, summary, cell, judged.get(Cell.of(cell)), limits) for cell in summary.cells]
    launched = card is not None and not evidence.pair.attached
    notes = []
    if summary.gpu_count is None and (gpus := len(summary.hardware.gpus)):
        notes.append(f"Its machine has {gpus} GPUs; how many the server used was not given with --gpus.")
    setup = Setup(
        kind="pair" if card else "bench",
        client=f"paircard {evidence.header.paircard}",
        created=evidence.header.created,
        label=summary.label,
        simulated=summary.simulated,
        complete=summary.complete,
        evidence_sha256=summary.evidence_sha256,
        hardware=summary.hardware,
        gpu_count=summary.gpu_count,
        engine_version=summary.bench.engine_version if summary.bench else None,
        notes=notes,
    )
    if card:
        # A comparison is passed on, and an earlier release may have saved a password with the plan.
        engine = without_secrets(
            {"env": evidence.pair.candidate.env, "args": list(evidence.pair.candidate.args)}
        )
        words = [*(f"{key}={value}" for key, value in engine["env"].items()), *engine["args"]]
        marks = {cell: [mark for m in cells if m.cell == cell for mark in m.marks] for cell in judged}
        for cell, own in judged.items():
            marks[cell] += map(_in_words, failed_gates(card, own))
        setup = msgspec.structs.replace(
            setup,
            gpu_utilisation=baseline.gpu_utilisation
            if (baseline := card.resources.get("baseline"))
            else None,
            engine_version=card.engine_version,
            engine_settings=(shlex.join(words) or "defaults") if launched else None,
            speculation=listed(card.speculation),
            placement=card.placement,
            verdict=card.verdict,
            verdicts=[
                OwnVerdict(
                    str(cell), own.latency_speedup, own.verdict, list(dict.fromkeys(marks[cell])), *cell
                )
                for cell, own in judged.items()
            ],
        )
    config = {
        f"{arm.ready.arm} {key}": json.dumps(value)
        for arm in reversed(evidence.arms)
        for key, value in without_secrets(arm.config or {}).items()
        if key not in _LISTED_APART
    }
    return Measurements(setup, cells, config, limits, list(searches(evidence, summary, limits)))


def _measured(
    evidence: Evidence, summary: Summary, own: CellSummary, judged: CellResult | None, limits: Limits | None
) -> Measured:
    cell, allowance, traffic = Cell.of(own), DEFAULT_LAUNCH_ALLOWANCE, evidence.header.traffic
    counted = [
        load for load in evidence.counted_loads() if (load.place.arm, load.place.cell) == (own.arm, cell)
    ]
    loads, shape = [load.records for load in counted], traffic.workload_named(cell.workload)
    if summary.bench and summary.study:
        units = [block for load in counted for block in blocks(load.records, load.padding)]
        launches = [1] * len(units)
        # An overloaded load ends before its judged requests.
        planned = dict(zip(traffic.cells, summary.bench.requests, strict=False)).get(cell) or 0
        conditions = _bench_conditions(
            summary.study, summary.bench, cell, max(map(len, loads), default=0) or planned
        )
    else:
        units = [judged_figures(load.records, output_of(load)) for load in counted]
        launches = [load.place.launch for load in counted]
        allowance = max(allowance, evidence.pair.criteria.launch_allowance)
        conditions = _pair_conditions(evidence, cell)
    conditions["tokens counted by"] = "a tokenizer" if own.counted_by_tokenizer else "the server"
    sent = [evidence.requests[record.request] for load in loads for record in load]
    settings = summary.bench.settings if summary.bench else Settings("", sampling=traffic.sampling)
    # Where no request was kept, how a file's rows would have sampled is not known.
    conditions["sampling"] = (
        sampling_sent(settings, sent) if sent or not (shape.file or shape.weight) else None
    )
    # A user's file may bear a built-in workload's name, so the kinds of its requests are asked too.
    tasks = WORKLOADS[cell.workload].tasks if cell.workload in WORKLOADS else ()
    built_in = {"prose"} if shape.prompt_tokens else {task.kind for task in tasks}
    files = evidence.header.prompts_sha256 or (summary.bench and summary.bench.prompts_sha256)
    texts = (msgspec.json.encode([r.prompt, r.messages, r.extra, r.stop, r.max_tokens]) for r in sent)
    tokens, records = own.output_tokens, joined(loads)
    kept = kept_to(limits, records) if limits and records else None
    return Measured(
        cell=cell,
        arm=own.arm,
        requests=own.requests,
        errors=own.errors,
        figures=ComparedFigures(
            **{measure.main_key: own.main(measure) for measure in JUDGED},
            tpot_mean_ms=own.tpot_ms.mean,
            mean_prompt_tokens=own.mean_prompt_tokens,
            mean_output_tokens=tokens / own.succeeded if tokens and own.succeeded else None,
            joules_per_token=judged.joules_per_token.get(own.arm) if judged and own.valid else None,
        ),
        conditions={"client": "paircard", **conditions},
        marks=tuple(_marks(summary, own, judged, len(counted))),
        noise=noise(units, launches, allowance),
        prompts=frozenset(hashlib.sha256(text).digest() for text in texts) or None,
        seeded={request.kind for request in sent} <= built_in or not (shape.is_plain or files),
        within_limits=None if kept is None else len(kept) / len(records),
    )


def _marks(summary: Summary, own: CellSummary, judged: CellResult | None, loads: int) -> Iterator[str]:
    marks = {
        SIMULATED_MARK: summary.simulated,
        "partial": not summary.complete,
        "invalid": not own.valid,
        "overloaded": 0 < own.overloaded == loads,
        "overloaded in some rounds": 0 < own.overloaded < loads,
        "client-bound": own.client is not None and own.client.bound,
    }
    yield from (mark for mark, applies in marks.items() if applies)
    disturbed = (f.code for f in (judged.findings if judged else []) if REASONS.get(f.code) == "disturbance")
    yield from map(_in_words, disturbed)


def _in_words(code: str) -> str:
    return code.replace("gpu", "GPU").replace("client_", "client-").replace("_", " ")


def _traffic_conditions(traffic: Traffic, cell: Cell, ceiling: float | None = None) -> dict[str, str | None]:
    load = traffic.load
    paced = f"bursty {load.burstiness:g}" if load.arrival == "bursty" else load.arrival
    return {
        "seed": str(traffic.sampling.seed),
        "max_tokens": traffic.workload_named(cell.workload).output_limit,
        "api": load.api,
        "lead-in and tail": "yes" if load.steady and (cell.rate or cell.size > 1) else "no",
        "extra body fields": listed(load.body) or "none",
        "arrivals": (paced if cell.rate else "closed loop") + (f", at most {ceiling:g}/s" if ceiling else ""),
        **{key: str(getattr(traffic.workload_named(cell.workload), key) or "none") for key in PROMPT_SHAPE},
        "traffic": listed(_traffic_shape(traffic, traffic.workload_named(cell.workload))) or "single prompts",
    }


def _traffic_shape(traffic: Traffic, workload: Workload) -> dict[str, Any]:
    if workload.weight:
        shares = Counter(traffic.mixed[at].name for at in traffic.cycle)
        return {one.name: [shares[one.name], one.output_limit, one.think_time] for one in traffic.mixed}
    keys = ("model", "think_time", "instruction", "speed", "trace_start", "trace_seconds")
    changed = {key: value for key in keys if (value := getattr(workload, key)) != getattr(Workload(), key)}
    return changed | {key: True for key in ("has_sessions", "trace") if getattr(workload, key)}


def _bench_conditions(
    study: BenchStudy, bench: BenchFacts, cell: Cell, requests: int
) -> dict[str, str | None]:
    model, commit = model_identity(bench.settings.model)
    traffic = study.traffic
    return _traffic_conditions(traffic, cell, traffic.max_rate) | {
        "proxy": "yes" if study.address.proxy else "no",
        "length of a load": f"{traffic.duration:g} s" if traffic.duration else f"{requests} requests",
        "warm-up": "yes" if traffic.warm_up[1] else "no",
        "model": model,
        "model revision": _revision(commit or bench.revision),
        "tokenizer": model_identity(bench.tokenizer)[0] if bench.tokenizer else None,
    }


def _pair_conditions(evidence: Evidence, cell: Cell) -> dict[str, str | None]:
    study, pin = evidence.pair, evidence.header.pins.get("target")
    config = next((arm.config for arm in evidence.launches_of("baseline") if arm.config), {})
    revision = model_identity(str(config.get("model.model")))[1] or config.get("model.revision")
    tokenizer = config.get("model.tokenizer")
    proxied = any(arm.address and (arm.address.proxy or arm.address.proxy_env) for arm in study.arms.values())
    conditions = _traffic_conditions(study.traffic, cell) | {
        "proxy": "yes" if proxied else "no",
        "length of a load": f"{study.traffic.requests_per_round(cell)} requests",
        "warm-up": "yes",
        "model": model_identity(study.candidate.model)[0],
        "model revision": _revision(revision),
        "tokenizer": model_identity(str(tokenizer))[0] if tokenizer else None,
    }
    # The pin says what an attached server should have loaded, not what it did.
    if pin and not study.attached:
        conditions["model revision"] = _revision(pin.revision or revision)
        if pin.files:
            digest = hashlib.sha256(json.dumps(pin.files, sort_keys=True).encode()).hexdigest()
            conditions["hash of the tokenizer and config files"] = digest[:16]
    return conditions


def _revision(revision: object) -> str | None:
    """`main` names another commit from one day to the next."""
    return None if revision in (None, "", "main") else str(revision)


def contenders(paths: Sequence[Path], prices: Sequence[float], limits: Limits | None) -> list[Contender]:
    """With no limits given, all are held against the reference's, if it has any."""
    first = read_source(paths[0], limits)
    sources = [first, *(read_source(path, first.limits) for path in paths[1:])]
    # No more of a path than tells the results apart, since a comparison is made to be passed on.
    whole = [Path(encodable(os.path.abspath(path))) for path in paths]
    shared = [path.name for path in set(whole)]
    files = [f"{p.parent.name}/{p.name}" if shared.count(p.name) > 1 else p.name for p in whole]
    names = [
        " ".join(plain(source.setup.label or file).split())
        for source, file in zip(sources, files, strict=True)
    ]
    if len(set(names)) < len(names):
        names = [f"{name} ({at})" for at, name in enumerate(names, 1)]
    return [
        Contender(names[at], files[at], source, prices[at % len(prices)] if prices else None)
        for at, source in enumerate(sources)
    ]
