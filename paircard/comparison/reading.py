"""From a result folder, or another program's file, to what `compare` needs of it."""

import hashlib
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from paircard.comparison.data import ComparedFigures, Measured, Measurements, OwnVerdict, Setup
from paircard.comparison.foreign.reading import parse_foreign
from paircard.comparison.statistics import blocks, noise, unit
from paircard.evidence import HEADER, BenchSetup, Evidence, Folder
from paircard.figures import CellData, CellSummary, Summary
from paircard.plan import DEFAULT_LAUNCH_ALLOWANCE, Cell, Workload
from paircard.result import Analysis, verify
from paircard.verdict import CellResult
from paircard_loadgen import InputError, Sampling
from paircard_servers import model_identity
from paircard_workloads import WORKLOADS

_DISTURBED = {"gpu_shared": "GPU shared", "other_traffic": "other traffic"}
# Reported elsewhere, by what they mean and not by their paths.
_LISTED_APART = ("system.gpus", "model.model", "model.tokenizer", "model.revision")


def read_source(path: Path) -> Measurements:
    try:
        if path.is_file():
            return parse_foreign(path.read_bytes(), str(path))
        folder = Folder(path)
        if not path.is_dir() or not folder.has(HEADER):
            raise InputError(
                f"{path} is not a result: it is neither a file nor a folder with a {HEADER}. Name a folder "
                "that --out wrote, or the JSON file that vllm bench serve, GuideLLM or AIPerf saved."
            )
        result, faults = verify(folder)
        if faults or result is None:
            raise InputError(
                f"{path} does not verify, so it is not compared. {faults[0]} "
                "`paircard verify` lists its faults; restore it from a copy."
            )
        return source_of(folder.evidence(), result)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its rights.") from None


def source_of(evidence: Evidence, result: Analysis) -> Measurements:
    summary, card = result.summary, result.card
    judged = {Cell.of(cell): cell for cell in card.cells} if card else {}
    cells = [_measured(evidence, summary, cell, judged.get(Cell.of(cell))) for cell in summary.cells]
    launched = card is not None and not evidence.plan.attached
    notes = []
    if summary.gpu_count is None and (listed := len(summary.hardware.gpus)):
        notes.append(f"Its machine has {listed} GPUs; how many the server used was not given with --gpus.")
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
        engine = evidence.plan.engine
        words = [*(f"{key}={value}" for key, value in engine.env.items()), *engine.args]
        marks = {cell: [mark for m in cells if m.cell == cell for mark in m.marks] for cell in judged}
        setup = msgspec.structs.replace(
            setup,
            gpu_utilisation=baseline.gpu_utilisation
            if (baseline := card.resources.get("baseline"))
            else None,
            engine_version=card.engine_version,
            engine_settings=(shlex.join(words) or "defaults") if launched else None,
            speculation=_listed(card.speculation),
            placement=card.placement,
            verdict=card.verdict,
            verdicts=[
                OwnVerdict(str(cell), own.latency_speedup, own.verdict, list(dict.fromkeys(marks[cell])))
                for cell, own in judged.items()
            ],
        )
    config = {
        f"{arm.ready.arm} {key}": json.dumps(value)
        for arm in reversed(evidence.arms)
        for key, value in (arm.config or {}).items()
        if key not in _LISTED_APART
    }
    return Measurements(setup, cells, config)


def _measured(evidence: Evidence, summary: Summary, own: CellSummary, judged: CellResult | None) -> Measured:
    cell, allowance = Cell.of(own), DEFAULT_LAUNCH_ALLOWANCE
    if summary.bench:
        loads = [
            records
            for place, records in evidence.records.items()
            if place.cell == cell and place.phase in ("timed", "search")
        ]
        units = [block for records in loads for block in blocks(records)]
        launches = [1] * len(units)
        shape: BenchSetup | Workload = summary.bench
        conditions = _bench_conditions(summary.bench, cell, max(map(len, loads), default=0))
    else:
        plays = CellData(evidence, cell).plays(own.arm)
        loads = list(map(evidence.records_of, plays))
        units = [unit(load, load, played.timing.wall_s) for played, load in zip(plays, loads, strict=True)]
        launches = [played.place.launch for played in plays]
        allowance = max(allowance, evidence.plan.criteria.launch_allowance)
        shape = evidence.plan.workload_named(cell.workload)
        conditions = _pair_conditions(evidence, cell)
    lengths = ("prompt_tokens", "length_spread", "prefix_tokens", "prefixes")
    conditions |= {key: str(getattr(shape, key) or "none") for key in lengths}
    conditions["tokens counted by"] = "a tokenizer" if own.counted_by_tokenizer else "the server"
    sent = [evidence.requests[record.request] for load in loads for record in load]
    # A user's file may bear a built-in workload's name, so the kinds of its requests are asked too.
    tasks = WORKLOADS[cell.workload].tasks if cell.workload in WORKLOADS else ()
    built_in = {"prose"} if shape.prompt_tokens else {task.kind for task in tasks}
    texts = (msgspec.json.encode([r.prompt, r.messages, r.extra, r.stop, r.max_tokens]) for r in sent)
    tokens = own.output_tokens
    return Measured(
        cell=cell,
        arm=own.arm,
        requests=own.requests,
        errors=own.errors,
        figures=ComparedFigures(
            latency_mean_ms=own.latency_ms.mean,
            ttft_p50_ms=own.ttft_ms.p50,
            tokens_per_s=own.output_tokens_per_s,
            tpot_mean_ms=own.tpot_ms.mean,
            mean_prompt_tokens=own.mean_prompt_tokens,
            mean_output_tokens=tokens / own.succeeded if tokens and own.succeeded else None,
            joules_per_token=judged.joules_per_token.get(own.arm) if judged and own.valid else None,
        ),
        conditions={"client": "paircard", **conditions},
        marks=tuple(_marks(summary, own, judged)),
        noise=noise(units, launches, allowance),
        prompts=frozenset(hashlib.sha256(text).digest() for text in texts),
        seeded={request.kind for request in sent} <= built_in,
    )


def _marks(summary: Summary, own: CellSummary, judged: CellResult | None) -> Iterator[str]:
    marks = {
        "SIMULATED": summary.simulated,
        "partial": not summary.complete,
        "invalid": not own.valid,
        "client-bound": own.client is not None and own.client.bound,
    }
    yield from (mark for mark, applies in marks.items() if applies)
    yield from (_DISTURBED[f.code] for f in (judged.findings if judged else []) if f.code in _DISTURBED)


def _bench_conditions(bench: BenchSetup, cell: Cell, requests: int) -> dict[str, str | None]:
    model, commit = model_identity(bench.settings.model)
    return {
        **_sampling(bench.settings.sampling),
        "max_tokens": str(bench.max_tokens),
        "api": bench.settings.api,
        "extra body fields": _listed(bench.settings.extra or {}) or "none",
        "proxy": "yes" if bench.proxy else "no",
        "arrivals": _arrivals(cell, bench.arrival, bench.burstiness, bench.max_rate),
        "length of a load": f"{bench.duration_s:g} s" if bench.duration_s else f"{requests} requests",
        "warm-up": "yes" if bench.warmup else "no",
        "model": model,
        "model revision": _revision(commit or bench.revision),
        "tokenizer": model_identity(bench.tokenizer)[0] if bench.tokenizer else None,
    }


def _pair_conditions(evidence: Evidence, cell: Cell) -> dict[str, str | None]:
    plan, pin = evidence.plan, evidence.header.pins.get("target")
    config = next((arm.config for arm in evidence.launches_of("baseline") if arm.config), {})
    revision = model_identity(str(config.get("model.model")))[1] or config.get("model.revision")
    tokenizer = config.get("model.tokenizer")
    conditions = {
        **_sampling(plan.sampling),
        "max_tokens": str(plan.max_tokens(cell.workload)),
        "api": plan.load.api,
        "extra body fields": _listed(plan.load.body) or "none",
        "proxy": "yes"
        if any(s and (s.proxy or s.proxy_env) for s in (plan.baseline, plan.candidate))
        else "no",
        "arrivals": _arrivals(cell, plan.load.arrival, plan.load.burstiness, None),
        "length of a load": f"{plan.requests_per_round(cell)} requests",
        "warm-up": "yes",
        "model": model_identity(plan.target.model)[0],
        "model revision": _revision(revision),
        "tokenizer": model_identity(str(tokenizer))[0] if tokenizer else None,
    }
    # The pin says what an attached server should have loaded, not what it did.
    if pin and not plan.attached:
        conditions["model revision"] = _revision(pin.revision or revision)
        if pin.files:
            digest = hashlib.sha256(json.dumps(pin.files, sort_keys=True).encode()).hexdigest()
            conditions["hash of the tokenizer and config files"] = digest[:16]
    return conditions


def _revision(revision: object) -> str | None:
    """`main` names another commit from one day to the next."""
    return None if revision in (None, "", "main") else str(revision)


def _sampling(sampling: Sampling) -> dict[str, str | None]:
    settings = msgspec.to_builtins(sampling)
    return {"seed": str(settings.pop("seed")), "sampling": _listed(settings)}


def _arrivals(cell: Cell, arrival: str, burstiness: float, ceiling: float | None) -> str:
    paced = f"bursty {burstiness:g}" if arrival == "bursty" else arrival
    return (paced if cell.rate else "closed loop") + (f", at most {ceiling:g}/s" if ceiling else "")


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items())
