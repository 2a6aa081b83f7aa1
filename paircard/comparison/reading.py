"""From a result folder, or another program's file, to what `compare` needs of it."""

import itertools
import json
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from paircard.comparison.conditions import arrival_pattern, bench_conditions, pair_conditions
from paircard.comparison.data import (
    SHOWN_ARMS,
    CellVerdict,
    Condition,
    Conditions,
    Contender,
    Mark,
    MeasuredCell,
    Measurements,
    Setup,
    compared_figures,
)
from paircard.comparison.foreign.reading import read_foreign
from paircard.comparison.names import file_names, result_names, unique
from paircard.comparison.prompts import is_seeded, prompt_hash, rows_drawn
from paircard.comparison.regression.watched import (
    DRAFT_ACCEPTANCE,
    acceptance_figure,
    acceptance_noise,
    figures_of_unit,
    tails_of_cell,
)
from paircard.comparison.sampling import listed, sampling_in_words, sampling_sent, temperature_sent
from paircard.comparison.searches import rate_capacities, searches
from paircard.comparison.statistics import noise
from paircard.evidence import HEADER, WITHHELD, CountedLoad, Evidence, Folder, joined
from paircard.figures import ARMS, COMPARED, CellSummary, Summary, blocks, output_of, shares_kept
from paircard.plan import DEFAULT_LAUNCH_ALLOWANCE, Cell, Limits
from paircard.report import change_in_words, failed_gates, switches_speculation_on
from paircard.result import Analysis, require_intact
from paircard.verdict import MOST_PAIRS, REASONS, Card, CellResult, Estimate
from paircard_loadgen import InputError, Record, Request, Settings, without_secrets

# These keys of a server's configuration are reported elsewhere, by what they mean and not by their paths.
_LISTED_APART = ("system.gpus", "model.model", "model.tokenizer", "model.revision")


def read_results(
    paths: Sequence[Path], prices: Sequence[float], limits: Limits | None, gpu_prices: Sequence[float] = ()
) -> list[Contender]:
    """With no limits given, all are held against the reference's, if it has any."""
    reference = read_source(paths[0], limits)
    sources = [reference, *(read_source(path, reference.limits) for path in paths[1:])]
    files = file_names(paths)
    names = result_names(sources, files)
    keys = unique([source.setup.label or file for source, file in zip(sources, files, strict=True)])
    return [
        Contender(
            names[index],
            files[index],
            source,
            price=prices[index % len(prices)] if prices else None,
            gpu_price=gpu_prices[index % len(gpu_prices)] if gpu_prices else source.gpu_price,
            key=keys[index],
        )
        for index, source in enumerate(sources)
    ]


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
    summary = result.summary
    limits = limits or summary.limits
    verdicts = {Cell.of(cell): cell for cell in result.card.cells} if result.card else {}
    cells = [
        _measured(evidence, summary, cell, verdicts.get(Cell.of(cell)), limits) for cell in summary.cells
    ]
    setup = _setup(evidence, summary, cells)
    if result.card:
        setup = _with_card(setup, evidence, result.card, cells)
    config = {
        f"{launch.ready.arm} {key}": json.dumps(value)
        for launch in reversed(evidence.arms)
        for key, value in without_secrets(launch.config or {}).items()
        if key not in _LISTED_APART
    }
    return Measurements(
        setup,
        cells,
        config,
        limits,
        searches=list(searches(evidence, summary, limits)),
        capacities=rate_capacities(evidence, limits),
        arrivals=arrival_pattern(evidence.header.traffic.load),
        demand=summary.limits.demand if summary.limits else None,
        gpu_price=summary.limits.gpu_price if summary.limits else None,
    )


def _setup(evidence: Evidence, summary: Summary, cells: list[MeasuredCell]) -> Setup:
    notes = []
    if summary.gpu_count is None and summary.hardware.gpus:
        gpus = len(summary.hardware.gpus)
        notes.append(f"Its machine has {gpus} GPUs; how many the server used was not given with --gpus.")
    return Setup(
        kind="bench" if summary.bench else "pair",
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
        model=_model_name(cells),
        sampling=sampling_in_words({cell.temperature for cell in cells}),
    )


def _model_name(cells: list[MeasuredCell]) -> str | None:
    """Of a path, only the end is kept, since a comparison is passed on."""
    models = dict.fromkeys(cell.model for cell in cells if cell.model and cell.arm in SHOWN_ARMS)
    return (
        " and ".join(Path(model).name if model.startswith(("/", "~")) else model for model in models) or None
    )


def _with_card(setup: Setup, evidence: Evidence, card: Card, cells: list[MeasuredCell]) -> Setup:
    # A comparison is passed on, and an earlier release may have saved a password with the plan.
    candidate = evidence.pair.candidate
    engine = without_secrets({"env": candidate.env, "args": list(candidate.args)})
    words = [*(f"{key}={value}" for key, value in engine["env"].items()), *engine["args"]]
    baseline = card.resources.get("baseline")
    baseline_gpus, candidate_gpus = map(evidence.gpus_of, ARMS)
    if baseline_gpus and candidate_gpus and baseline_gpus != candidate_gpus:
        setup = msgspec.structs.replace(setup, gpu_count=candidate_gpus, baseline_gpu_count=baseline_gpus)
    return msgspec.structs.replace(
        setup,
        change=None if card.self_comparison else without_secrets(change_in_words(card)),
        switches_speculation_on=switches_speculation_on(card),
        gpu_utilisation=baseline.gpu_utilisation if baseline else None,
        engine_version=card.engine_version,
        engine_settings=None if evidence.pair.attached else shlex.join(words) or "defaults",
        speculation=listed(card.speculation),
        placement=card.placement,
        verdict=card.verdict,
        verdicts=[_verdict(card, result, cells) for result in card.cells],
    )


def _verdict(card: Card, result: CellResult, cells: list[MeasuredCell]) -> CellVerdict:
    cell = Cell.of(result)
    marks = [mark for measured in cells if measured.cell == cell for mark in measured.marks]
    marks += map(_mark_of_gate, failed_gates(card, result))
    return CellVerdict(str(cell), result.latency_speedup, result.verdict, list(dict.fromkeys(marks)), *cell)


def _measured(
    evidence: Evidence,
    summary: Summary,
    figures: CellSummary,
    result: CellResult | None,
    limits: Limits | None,
) -> MeasuredCell:
    """`result` is the card's for the cell, and None in a bench."""
    cell = Cell.of(figures)
    loads = [
        load for load in evidence.counted_loads() if load.place.arm == figures.arm and load.place.cell == cell
    ]
    records = joined(load.records for load in loads)
    requests = [evidence.requests[record.request] for record in records]
    acceptance = acceptance_figure(_acceptance(result, figures))
    spreads = _noise(evidence, loads)
    if acceptance and (spread := acceptance_noise(acceptance, records, DEFAULT_LAUNCH_ALLOWANCE)):
        spreads[DRAFT_ACCEPTANCE.key] = spread
    settings = _sampling_settings(evidence, summary, cell, requests)
    conditions = _conditions(evidence, summary, figures, loads)
    conditions[Condition.SAMPLING] = sampling_sent(settings, requests) if settings else None
    return MeasuredCell(
        cell=cell,
        arm=figures.arm,
        requests=figures.requests,
        errors=figures.errors,
        figures=compared_figures(
            {measure: figures.main(measure) for measure in COMPARED},
            joules_per_token=result.joules_per_token.get(figures.arm) if result and figures.valid else None,
        )
        | (tails_of_cell(records) | {DRAFT_ACCEPTANCE.key: acceptance} if figures.valid else {}),
        conditions=conditions,
        marks=tuple(_marks(summary, figures, result, len(loads))),
        noise=spreads,
        draft_length=len(figures.acceptance_by_position or ()) or None,
        prompts=frozenset(map(prompt_hash, requests)) or None,
        replies=_greedy_replies(evidence, records, requests),
        seeded=is_seeded(evidence.header, cell, requests),
        rows_drawn=rows_drawn(evidence.header, cell, requests),
        temperature=temperature_sent(settings, requests) if settings else None,
        private=any(request.prompt.startswith(WITHHELD) for request in requests),
        within_limits=shares_kept(limits, records) if limits else None,
    )


def _acceptance(result: CellResult | None, figures: CellSummary) -> float | None:
    """A candidate's is read from the card, since an older pair's summary lacks it."""
    return result.acceptance_rate if result and figures.arm == "candidate" else figures.acceptance_rate


def _conditions(
    evidence: Evidence, summary: Summary, figures: CellSummary, loads: list[CountedLoad]
) -> Conditions:
    cell = Cell.of(figures)
    traffic = evidence.header.traffic
    if summary.bench and summary.study:
        # An overloaded load ends before its judged requests, and is taken to have the planned length.
        planned = dict(zip(traffic.cells, summary.bench.requests, strict=False)).get(cell) or 0
        length = max((len(load.records) for load in loads), default=0) or planned
        conditions = bench_conditions(summary.study, summary.bench, cell, requests=length)
        if cell.rate and traffic.search_limits:
            conditions |= {Condition.LOAD_LENGTH: "as the search chose", Condition.STEADY: "yes"}
    else:
        conditions = pair_conditions(evidence, figures.arm, cell)
    conditions[Condition.TOKEN_COUNTER] = "a tokenizer" if figures.counted_by_tokenizer else "the server"
    return conditions


def _sampling_settings(
    evidence: Evidence, summary: Summary, cell: Cell, requests: list[Request]
) -> Settings | None:
    """None where no request of a file was kept, since how its rows would have sampled is not known."""
    traffic = evidence.header.traffic
    workload = traffic.workload_named(cell.workload)
    if not requests and (workload.has_rows or workload.weight):
        return None
    return summary.bench.settings if summary.bench else Settings(model="", sampling=traffic.sampling)


def _noise(evidence: Evidence, loads: list[CountedLoad]) -> dict[str, Estimate]:
    """A bench's units are the blocks of its load, and a pair's are its rounds."""
    if evidence.header.bench:
        units = [block for load in loads for block in blocks(load.records, load.padding, figures_of_unit)]
        return noise(units, launches=[1] * len(units), allowance=DEFAULT_LAUNCH_ALLOWANCE)
    return noise(
        units=[figures_of_unit(load.records, output_of(load)) for load in loads],
        launches=[load.place.launch for load in loads],
        allowance=max(DEFAULT_LAUNCH_ALLOWANCE, evidence.pair.criteria.launch_allowance),
    )


def _greedy_replies(
    evidence: Evidence, records: Sequence[Record], requests: list[Request]
) -> dict[bytes, Record]:
    sampling = evidence.header.traffic.sampling
    if evidence.header.traffic.load.private or evidence.header.shared_from:
        return {}
    greedy = (
        (
            prompt_hash(request),
            Record(record.request, 0, 0, text=record.text, reasoning_chars=record.reasoning_chars),
        )
        for record, request in zip(records, requests, strict=True)
        if not (record.error or record.cut or sampling.samples(request))
    )
    return dict(itertools.islice(greedy, MOST_PAIRS))


def _marks(summary: Summary, figures: CellSummary, result: CellResult | None, loads: int) -> Iterator[str]:
    marks = {
        Mark.SIMULATED: summary.simulated,
        Mark.PARTIAL: not summary.complete,
        Mark.INVALID: not figures.valid,
        Mark.OVERLOADED: 0 < figures.overloaded == loads,
        Mark.SOMETIMES_OVERLOADED: 0 < figures.overloaded < loads,
        Mark.CLIENT_BOUND: figures.client_bound,
    }
    yield from (mark for mark, applies in marks.items() if applies)
    for finding in result.findings if result else []:
        if REASONS.get(finding.code) == "disturbance":
            yield _mark_of_gate(finding.code)


def _mark_of_gate(code: str) -> str:
    return code.replace("gpu", "GPU").replace("client_", "client-").replace("_", " ")
