"""A bench's report."""

from collections.abc import Iterator, Sequence

from paircard.evidence import BenchFacts
from paircard.figures import LATENCY, REQUEST_RATE, THROUGHPUT, TTFT, CellSummary, Summary, Timeline
from paircard.plan import BenchStudy, Cell
from paircard.report.capacity import capacity_blocks, search_answer
from paircard.report.charts.data import Boxes, bench_doubts
from paircard.report.charts.load import load_charts
from paircard.report.charts.timeline import timeline_charts
from paircard.report.command import bench_command
from paircard.report.document import Block, Bullets, Code, Document, Heading, Paragraph
from paircard.report.groups import bench_part_blocks, tails_note, turn_blocks, unlike_loads
from paircard.report.sweep import sweep_blocks
from paircard.report.tables import acceptance_blocks, figures_table, interval_blocks, load_tables
from paircard.verdict import ClientEffort, FieldsOmitted, ReplyFlaw, goodput_met, load_meets
from paircard_workloads import WORKLOADS

SIMULATED = "SIMULATED: these figures come from paircard's simulator and say nothing about any real engine."
_MOSTLY_CACHED = 0.5


def machine(summary: Summary) -> str:
    """The servers' hardware: what the user declared, and what was observed."""
    gpus = summary.hardware.gpus
    observed = None
    if gpus:
        observed = f"{'' if summary.gpu_count else 'a machine with '}{len(gpus)} x {gpus[0]}"
    elif summary.hardware.cpu:
        observed = f"CPU ({summary.hardware.cpu})"
    count = f"{summary.gpu_count} GPU(s)" if summary.gpu_count and summary.gpu_count != len(gpus) else None
    declared = ", ".join(filter(None, [summary.label, count]))
    if declared and observed:
        return f"{declared} (as declared; observed: {observed})"
    return f"{declared} (as declared)" if declared else observed or "hardware that was not observed"


def _fell_behind(cell: CellSummary) -> float | None:
    """The rate that was sent, if it was well below the planned one."""
    sent = cell.arrivals.achieved_per_s if cell.arrivals else None
    if not (cell.arrivals and sent and cell.rate and sent < 0.95 * cell.rate):
        return None
    # Under a steady load each worker opens its own window. That stretches the sends, though none is late.
    lost_ms = 1e3 * (cell.requests - 1) * (1 / sent - 1 / cell.rate)
    is_only_staggered = cell.client and cell.client.workers > 1 and cell.arrivals.max_wait_ms < lost_ms / 2
    return None if is_only_staggered else sent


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
    if sent := _fell_behind(cell):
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
        yield f"the client was a bottleneck ({effort}), so these figures are off. Add --workers."


def _subject(summary: Summary, study: BenchStudy, facts: BenchFacts) -> str:
    traffic = study.traffic
    sampling = traffic.sampling
    parts = [study.address.url, *filter(None, [summary.label]), traffic.load.api]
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
    limit = next(iter(traffic.workloads_by_name.values())).output_limit
    by_row = " or the row's own" if sampling.row_temperature and facts.prompts_sha256 else ""
    parts.append(f"a limit of {limit} tokens at temperature {sampling.temperature:g}{by_row}")
    if shape.length_spread:
        parts.append(f"lengths varied by {shape.length_spread:.0%}")
    if traffic.load.steady:
        parts.append("steady loads")
    if any(cell.rate for cell in summary.cells) and not shape.trace:
        parts.append(f"{traffic.load.arrival} arrivals")
    if traffic.max_rate:
        parts.append(f"at most {traffic.max_rate:g} requests a second")
    seed_unsent = sampling.unseeded or (sampling.unseeded is None and sampling.temperature > 0)
    parts.append(f"seed {sampling.seed} (not sent)" if seed_unsent else f"seed {sampling.seed}")
    return f"{', '.join(parts)}. Times are in ms."


def _load_name(cell: CellSummary, summary: Summary) -> str:
    several = len({other.workload for other in summary.cells}) > 1
    level = f"{'' if cell.rate else 'concurrency '}{Cell.of(cell).level}"
    return f"{level} on {cell.workload}" if several else level


def _speed(cell: CellSummary) -> str:
    measure = REQUEST_RATE if cell.output_tokens_per_s is None else THROUGHPUT
    rate = f"{measure.text(cell.main(measure))} {measure.unit}"
    if cell.main(TTFT) is None or cell.main(LATENCY) is None:
        return rate
    times = " and ".join(
        f"{time.main_name} {time.text(cell.main(time))} {time.unit}" for time in (TTFT, LATENCY)
    )
    return f"{rate}, with {times}{' from the due time' if cell.arrivals else ''}"


def _answer(summary: Summary) -> str:
    cells = summary.cells
    sent = sum(cell.requests for cell in cells)
    failed = sum(cell.failed for cell in cells)
    if not sent and any(cell.overloaded for cell in cells):
        return "The server was overloaded at every tested rate. Try a lower one."
    if sent == failed:
        return f"All {sent} requests failed, so nothing was measured." if sent else "Nothing was measured."
    failures = f" {failed} of {sent} requests failed." if failed else ""
    if summary.capacity:
        return f"{search_answer(summary)}{failures}"
    if all(cell.overloaded for cell in cells):
        return f"The server was overloaded at every tested rate. Try a lower one.{failures}"
    usable = [
        cell
        for cell in cells
        if cell.requests_per_s and not cell.overloaded and not (cell.client and cell.client.bound)
    ]
    if not usable:
        return f"No load gave figures that can be trusted; the remarks say why.{failures}"
    measure = THROUGHPUT if all(cell.main(THROUGHPUT) for cell in usable) else REQUEST_RATE
    best = max(usable, key=lambda cell: cell.main(measure) or 0)
    caveats = bench_doubts(best)
    if sent_per_s := _fell_behind(best):
        caveats.append(f"only {sent_per_s:.3g}/s were sent")
    unusable = len(cells) - len(usable)
    text = f"At {_load_name(best, summary)}"
    if caveats:
        text += f" ({'; '.join(caveats)})"
    if len(usable) > 1:
        text += f", the highest throughput of the {len(usable)} {'usable' if unusable else 'tested'} loads"
    text += f": {_speed(best)}."
    if best.acceptance_rate is not None:
        text += f" {best.acceptance_rate:.0%} of the drafted tokens were accepted."
    if unusable:
        text += f" {unusable} load(s) gave no usable figures."
    return text + failures if failed > best.failed else text


def _goodput(summary: Summary) -> Iterator[Block]:
    """Whether the limits were met. A search says that in its answer."""
    limits = summary.limits
    if not limits or summary.capacity or not summary.cells:
        return

    def loads(met: bool | None) -> str:
        chosen = (cell for cell in summary.cells if load_meets(cell, limits) is met)
        return ", ".join(f"{Cell.of(cell)}{' (overloaded)' if cell.overloaded else ''}" for cell in chosen)

    sentences = {
        True: f"Goodput is met: every load kept {limits.goal}.",
        False: f"Goodput is MISSED. These loads did not keep {limits.goal}: {loads(False)}.",
        None: f"Goodput cannot be told for {loads(None) or 'the loads that were not played'}.",
    }
    yield Paragraph(sentences[goodput_met(summary)], strong=True)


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
        yield from (f"At {_load_name(cell, summary)}, {text}" for text in _remarks(cell, study, facts))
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
    blocks: list[Block] = [Paragraph(SIMULATED, strong=True)] if summary.simulated else []
    if not summary.complete:
        blocks.append(Paragraph("Partial: the run was stopped before its end.", strong=True))
    blocks += [Paragraph(_answer(summary), strong=True), *_goodput(summary)]
    blocks += sweep_blocks(summary)
    blocks += map(Paragraph, facts.request_changes)
    blocks += [
        *map(Paragraph, () if summary.sizing else unlike_loads(summary)),
        Paragraph(_subject(summary, study, facts)),
    ]
    if summary.cells:
        blocks.append(figures_table(summary.cells, with_arm=False))
    blocks += [*load_tables(summary, with_arm=False), *tails_note(summary), *interval_blocks(summary.cells)]
    blocks += acceptance_blocks(summary.cells)
    blocks += [*bench_part_blocks(summary, study.traffic), *turn_blocks(summary)]
    if remarks := list(_remarks_on_the_run(summary, study, facts)):
        blocks.append(Bullets(remarks))
    blocks += capacity_blocks(summary)
    if boxes is not None:
        doubts = {Cell.of(cell): bench_doubts(cell) for cell in summary.cells}
        blocks += [
            *load_charts(summary, boxes, doubts),
            *timeline_charts(timelines, doubts, summary.simulated),
        ]
    if not brief:
        blocks += _setup(summary, study, facts)
    return Document(
        f"{'SIMULATED bench' if summary.simulated else 'Bench'} of {facts.settings.model}", blocks
    )
