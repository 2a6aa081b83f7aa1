"""A bench's report."""

from collections.abc import Iterator, Sequence

from paircard.evidence import BenchFacts
from paircard.figures import CellSummary, Summary, Timeline
from paircard.plan import BenchStudy, Cell, Workload
from paircard.report.capacity import capacity_blocks, sizing_sentences
from paircard.report.charts.data import Boxes, bench_doubts
from paircard.report.charts.load import curve_charts, distribution_charts
from paircard.report.charts.timeline import timeline_charts
from paircard.report.command import bench_command
from paircard.report.document import Block, Bullets, Code, Document, Heading, KeyFigures, Paragraph
from paircard.report.groups import bench_part_blocks, tails_note, turn_blocks, unlike_loads
from paircard.report.opening.bench import Answer, bench_answer, fell_behind, load_name
from paircard.report.opening.scope import machine, simulated_warning, stand_in_sentences, titled
from paircard.report.phrases import a_second
from paircard.report.sweep import sweep_blocks
from paircard.report.tables import acceptance_blocks, figures_table, interval_blocks, load_tables
from paircard.verdict import CLIENT_REMEDY, ClientEffort, FieldsOmitted, ReplyFlaw
from paircard_workloads import WORKLOADS

_MOSTLY_CACHED = 0.5


def _shares_prefixes(study: BenchStudy) -> bool:
    return any(
        workload.prefix_tokens or workload.has_sessions or workload.trace
        for workload in study.traffic.workload
    )


def _remarks(cell: CellSummary, study: BenchStudy, facts: BenchFacts) -> Iterator[str]:
    if not cell.valid:
        yield "a worker was lost, so the cell is invalid: its records are kept, and its figures withheld."
    if cell.overloaded:
        capped = f" with at most {cell.concurrency} in flight" if cell.concurrency else ""
        times = "its times would grow with a longer load" if cell.requests else "it has no latency there"
        yield f"the server's queue kept growing: it cannot hold this rate{capped}, so {times}."
    elif cell.too_brief:
        yield "the load was briefer than one request, so it cannot show that the rate is held. Add --steady."
    if cell.silent:
        yield f"{cell.silent} replies had tokens and no text. They count to their end, and have no TTFT."
    if cell.failed:
        kinds = ", ".join(f"{count} {kind}" for kind, count in cell.errors.items())
        yield f'{cell.failed} failed ({kinds}) and are in no figure. The first: "{cell.first_error}".'
    if cell.valid and cell.load_not_reached:
        slots = cell.concurrency or 0
        cause = (
            "--max-rate" if study.traffic.max_rate and cell.requests >= slots else f"{cell.requests} requests"
        )
        yield f"with {cause}, at most {cell.peak_in_flight} were in flight, so it was never reached."
    if sent := fell_behind(cell):
        yield f"only {sent:.3g} requests a second were sent; the times from due show the queue in the client."
    if cell.succeeded and cell.output_tokens is None:
        yield "the server did not count its tokens, so token figures are unknown; --tokenizer counts them."
    if cell.cached_prompts and study.traffic.workload[0].log_requests:
        yield (
            f"the server had {cell.cached_prompts} whole prompts in its cache. Unless the log repeats them, "
            "that flatters these figures: choose another stretch."
        )
    elif cell.cached_prompts:
        yield (
            f"the server had {cell.cached_prompts} whole prompts in its cache, which flatters these figures. "
            f"Change --seed. {facts.engine.remedies.get('stale_cache', '')}"
        )
    elif (cell.cached_share or 0) > _MOSTLY_CACHED and not _shares_prefixes(study):
        yield f"{cell.cached_share:.0%} of prompt tokens were in its cache. Change --seed to avoid that."
    for flaw, count in cell.flaws.items():
        yield f"{count} of {cell.succeeded} replies {ReplyFlaw(flaw).predicate()}."
    if cell.hidden_tokens:
        yield (
            f"{cell.hidden_tokens:,} reasoning tokens were counted and never sent. They are in the tokens/s, "
            "and their time is in the TTFT; TPOT is that of the rest."
        )
    if cell.counted_by_tokenizer:
        yield (
            f"the server gave no count for {cell.counted_by_tokenizer} replies, so their tokens were counted "
            f"from their text with the tokenizer {facts.counting_tokenizer}, which is approximate."
        )
    if cell.tpot_estimated:
        yield "tokens were counted only at the end, so TPOT assumes a first chunk of average size."
    if cell.client and cell.client.bound:
        effort = ClientEffort.of(cell.client).phrase()
        yield f"the client was a bottleneck ({effort}), so these figures are off. {CLIENT_REMEDY}"


def _subject(summary: Summary, study: BenchStudy, facts: BenchFacts) -> str:
    traffic = study.traffic
    sampling = traffic.sampling
    parts = [
        f"Model {facts.settings.model} at {study.address.url}",
        *filter(None, [summary.label]),
        traffic.load.api,
    ]
    parts += [
        f"{workload.trace} at {workload.speed:g}x speed" for workload in traffic.workload if workload.trace
    ]
    if any(workload.has_sessions for workload in traffic.workload):
        parts.append("conversations turn by turn")
    shape = traffic.workload[0]  # The flags give every workload the same.
    if isinstance(shape.prompt_tokens, int):
        parts.append(f"prompts of {shape.prompt_tokens} tokens")
    if adapters := [name for name in facts.settings.adapters if name != facts.settings.model]:
        parts.append(f"LoRA adapter(s) {', '.join(adapters)}")
    if images := shape.seeded_images:
        parts.append(f"{images.per_request} image(s) of {images.width}x{images.height} in each prompt")
    if shape.prefix_tokens:
        parts.append(f"{shape.prefixes} shared prefix(es) of {shape.prefix_tokens} tokens")
    limits = " and ".join(dict.fromkeys(map(_output_limits, traffic.workload)))
    if sampling.row_temperature and any(workload.sends_rows for workload in traffic.workload):
        parts += [limits, f"temperature {sampling.temperature:g} where a row sets none"]
    else:
        parts.append(f"{limits} at temperature {sampling.temperature:g}")
    if shape.length_spread:
        parts.append(f"lengths varied by {shape.length_spread:.0%}")
    if traffic.load.steady:
        parts.append("steady loads")
    if any(cell.rate for cell in summary.cells) and not shape.trace:
        parts.append(f"{traffic.load.arrival} arrivals")
    if traffic.max_rate:
        parts.append(f"at most {a_second(f'{traffic.max_rate:g}')}")
    seed_unsent = sampling.unseeded or (sampling.unseeded is None and sampling.temperature > 0)
    parts.append(f"seed {sampling.seed} (not sent)" if seed_unsent else f"seed {sampling.seed}")
    return f"{', '.join(parts)}. Times are in ms."


def _output_limits(workload: Workload) -> str:
    if workload.log_requests:  # Any that are missing or capped are counted among the changes.
        return "the log's own output limits"
    if workload.trace:
        return f"the trace's output lengths of up to {workload.output_limit} tokens"
    return f"a limit of {workload.output_limit} tokens{' where a row sets none' * workload.sends_rows}"


def _setup(summary: Summary, study: BenchStudy, facts: BenchFacts) -> Iterator[Block]:
    readers = {f"{cell.client.reader} reader" for cell in summary.cells if cell.client and cell.client.reader}
    yield Heading("Set-up")
    yield Bullets(
        [
            f"Model: {facts.settings.model}, revision {facts.revision or 'unknown'}",
            f"Server: {machine(summary)}, engine {facts.engine_version or 'unknown'}",
            ", ".join([f"Client: {facts.client_hardware.cpu or 'unknown'}", *sorted(readers)]),
            f"Evidence SHA-256: {summary.evidence_sha256}",
        ]
    )
    yield Paragraph("These recompute the result in its folder DIR, and repeat it. Credentials are left out.")
    yield Code(f"paircard verify DIR\n{bench_command(summary, study, facts)}")


def _remarks_on_the_run(summary: Summary, study: BenchStudy, facts: BenchFacts) -> Iterator[str]:
    for cell in summary.cells:
        yield from (f"At {load_name(cell, summary)}, {text}" for text in _remarks(cell, study, facts))
    sent = study.traffic.warm_up[1] + sum(cell.requests for cell in summary.cells)
    workload = next(iter(study.traffic.workloads_by_name))
    distinct = facts.distinct_prompts or (WORKLOADS[workload].distinct if workload in WORKLOADS else None)
    if distinct and sent > distinct:
        yield f"Prompts were repeated: the workload has {distinct} distinct ones."
    yield from (f"In the prompt file: {note}" for note in facts.prompt_notes)
    if study.address.proxy:
        yield f"Requests went through the proxy {study.address.proxy}, whose delay is in every figure."
    if omitted := facts.settings.capabilities.omitted:
        yield FieldsOmitted(list(omitted)).wording("note").message
    if study.traffic.load.private:
        yield "Private: prompts and replies were not saved."


def bench_document(
    summary: Summary, brief: bool = True, boxes: Boxes | None = None, timelines: Sequence[Timeline] = ()
) -> Document:
    """With `boxes`, it has the charts."""
    study = summary.study
    facts = summary.bench
    assert study is not None and facts is not None
    answer = bench_answer(summary)
    doubts = {Cell.of(cell): bench_doubts(cell) for cell in summary.cells}
    blocks = list(_opening(answer, summary, study, facts))
    if boxes is not None:
        blocks += curve_charts(summary, doubts, with_heading=False)
    if summary.cells:
        blocks.append(figures_table(summary.cells, with_arm=False))
    if remarks := list(_remarks_on_the_run(summary, study, facts)):
        blocks.append(Bullets(remarks))
    blocks += [*load_tables(summary, with_arm=False), *tails_note(summary), *interval_blocks(summary.cells)]
    blocks += acceptance_blocks(summary.cells)
    is_all_said = all(text in answer.advice for text in sizing_sentences(summary.sizing, summary.limits))
    blocks += capacity_blocks(summary, with_sentences=not is_all_said)
    blocks += [*bench_part_blocks(summary, study.traffic), *turn_blocks(summary)]
    if boxes is not None:
        blocks += distribution_charts(summary, boxes, doubts)
        blocks += timeline_charts(timelines, doubts, summary.simulated)
    if not brief:
        blocks += _setup(summary, study, facts)
    return Document(titled("bench", answer.title, summary.simulated), blocks)


def _opening(answer: Answer, summary: Summary, study: BenchStudy, facts: BenchFacts) -> Iterator[Block]:
    yield from simulated_warning(summary.simulated)
    if not summary.complete:
        yield Paragraph("Partial: the run was stopped before its end.", strong=True)
    yield Paragraph(answer.advice)
    if answer.figures:
        yield KeyFigures(answer.figures)
    cautions = [*stand_in_sentences(facts.settings.model), *facts.request_changes]
    cautions += () if summary.sizing else unlike_loads(summary)
    if cautions:
        yield Paragraph(" ".join(cautions))
    yield from sweep_blocks(summary)
    yield Paragraph(_subject(summary, study, facts), small=True)
