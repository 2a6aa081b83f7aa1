"""The sections that follow a comparison's first screen."""

from collections.abc import Iterator

from paircard.comparison.answer import Comparison
from paircard.comparison.data import ENERGY, UNNAMED_WORKLOAD, CellVerdict, Condition
from paircard.comparison.matching import ConditionGap
from paircard.comparison.ratios import Compared, Row
from paircard.comparison.regression.report import first_few
from paircard.figures import COMPARED, JUDGED, THROUGHPUT
from paircard.plan import ENDPOINT
from paircard.report import Block, Bullets, Heading, Paragraph, Table, figure, rate_text
from paircard.verdict import Interval

_PER_GPU = f"{THROUGHPUT.heading} per GPU"
_COST = "Cost per million output tokens"
_COST_FORMAT = ",.4f"


def answer(comparison: Comparison) -> Iterator[Block]:
    if comparison.answer:
        yield Heading("The answer in full")
        yield Bullets(comparison.answer)


def replies(comparison: Comparison) -> Iterator[Block]:
    if comparison.replies:
        yield Heading("Do they answer alike?")
    for check in comparison.replies:
        yield Paragraph(check.sentence(comparison.results[0].name), strong=bool(check.garbage))


def ratios(rows: list[Row]) -> Iterator[Block]:
    lines = [
        [
            row.load,
            _arm(row),
            row.result,
            *(_interval(row.ratio(measure)) for measure in JUDGED),
            _remarks(row),
        ]
        for row in rows
        if row.against
    ]
    if lines:
        headings = [f"{measure.main_heading} ratio" for measure in JUDGED]
        yield _table(["Load", "Arm", "Result", *headings, "Marks"], lines, optional=1)


def comparability(results: list[Compared]) -> Iterator[Block]:
    reference, *others = results
    if others:
        yield Heading("Were they measured alike?")
    for result in others:
        opening = {
            "yes": "is comparable with {}: workload, load, sampling, model and tokenizer are the same.",
            "unconfirmed": "is comparable with {} as far as recorded; some conditions cannot be checked.",
            "no": "is NOT comparable with {}: its ratios also show the differences below.",
        }[result.comparable or "no"]
        if result.comparable == "yes" and any(gap.field == Condition.MODEL for gap in result.differences):
            opening = (
                "is comparable with {}: workload, load and sampling are the same, and the model as declared."
            )
        yield Paragraph(f"{result.name} {opening.format(reference.name)}", strong=result.comparable == "no")
        items = [*differences(result.differences), *_unrecorded(result, reference)]
        if any((gap.status, gap.field) == ("differs", Condition.MODEL) for gap in result.differences):
            items.append("If those are two names for one model, say so with --same-model NAME,NAME.")
        if items:
            yield Bullets(items)


def differences(gaps: list[ConditionGap]) -> Iterator[str]:
    for status, opening in (("differs", "Differs"), ("note", "Differs, but is no bar")):
        values_by_field: dict[str, list[str]] = {}
        for gap in gaps:
            if gap.status == status:
                where = f" ({', '.join(gap.cells)})" if gap.cells else ""
                values_by_field.setdefault(gap.field, []).append(
                    f"{gap.reference} against {gap.other}{where}"
                )
        yield from (f"{opening}: {field}: {'; '.join(values)}." for field, values in values_by_field.items())


def _unrecorded(result: Compared, reference: Compared) -> Iterator[str]:
    fields_by_results: dict[tuple[str, ...], list[str]] = {}
    for gap in result.differences:
        if gap.status == "unrecorded":
            values = {reference.name: gap.reference, result.name: gap.other}
            lacking = tuple(name for name, value in values.items() if value is None)
            fields_by_results.setdefault(lacking, []).append(gap.field)
    for lacking, fields in fields_by_results.items():
        yield f"Not recorded in {' or '.join(lacking)}, so not checked: {', '.join(dict.fromkeys(fields))}."


def _setup(result: Compared) -> list[tuple[str, object]]:
    """Each row's heading and value."""
    setup = result.setup
    hardware = setup.hardware
    gpus = (
        f"{setup.gpu_count}, baseline {setup.baseline_gpu_count}"
        if setup.baseline_gpu_count
        else setup.gpu_count
    )
    return [
        ("Read from", result.source),
        ("Measured by", setup.client),
        ("When", setup.created),
        ("GPU", ", ".join(dict.fromkeys(hardware.gpus))),
        ("GPUs used", gpus),
        ("GPU memory, GiB", hardware.gpu_memory_gib),
        ("GPU busy, baseline", None if setup.gpu_utilisation is None else f"{setup.gpu_utilisation:.0%}"),
        ("Driver", hardware.driver),
        ("Power limit, W", hardware.power_limit_w),
        ("CPU", hardware.cpu),
        ("CPU cores", hardware.cpu_cores),
        ("Model", setup.model),
        ("Engine version", setup.engine_version),
        ("Engine settings", setup.engine_settings),
        ("Speculation", setup.speculation),
        ("The candidate's change", setup.change),
        ("Placement", setup.placement),
    ]


def setups(results: list[Compared]) -> Iterator[Block]:
    yield Heading("What is compared", folded=True)
    rows = []
    unrecorded = []
    for entries in zip(*map(_setup, results), strict=True):
        heading = entries[0][0]
        if any(value for _, value in entries):
            rows.append([heading, *(str(value or "not recorded") for _, value in entries)])
        else:
            unrecorded.append(heading)
    prices = {
        "Price of a server, per hour": [result.price_per_hour for result in results],
        "Price of a GPU, per hour": [result.gpu_price_per_hour for result in results],
    }
    rows += [[name, *(figure(price, "g") for price in each)] for name, each in prices.items() if any(each)]
    yield Table(["", *(result.name for result in results)], rows)
    if unrecorded:
        yield Paragraph(f"Not recorded in any: {'; '.join(unrecorded)}.")
    settings = [
        f"{result.name}: {key} is {value:.80}; in the reference {reference_value:.80}."
        for result in results
        for key, (reference_value, value) in result.settings.items()
    ]
    if settings:
        yield Paragraph("Effective engine settings that differ:")
        yield first_few(settings)
    if notes := [f"{result.name}: {note}" for result in results for note in result.setup.notes]:
        yield Bullets(notes)


def _interval(ratio: Interval) -> str:
    if ratio.value is None:
        return "unknown"
    bounds = "no interval" if ratio.low is None else f"{ratio.low:.2f} to {figure(ratio.high, '.2f')}"
    return f"{ratio.value:.2f}x ({bounds})"


def _arm(row: Row) -> str:
    return row.arm if row.against in (None, row.arm) else f"{row.arm} against {row.against}"


def _remarks(row: Row) -> str:
    return ", ".join([*row.marks, f"{row.failed} of {row.requests} failed"] if row.failed else row.marks)


def _table(columns: list[str], rows: list[list[str]], optional: int) -> Table:
    """Leaves out those of the last `optional` columns that say nothing, and the arm if all are benches."""
    has_arms = any(row[1] != ENDPOINT for row in rows)
    kept = [
        index
        for index in range(len(columns))
        if (has_arms or columns[index] != "Arm")
        and (index < len(columns) - optional or any(row[index] not in ("", "unknown") for row in rows))
    ]
    lines = [[row[index] for index in kept] for row in rows]
    return Table([columns[index] for index in kept], lines, keys=3 if has_arms else 2)


def capacities(comparison: Comparison) -> Iterator[Block]:
    if not (comparison.sizing and comparison.limits):
        return
    yield Heading("Capacity")
    yield Paragraph(
        f"The highest steady arrival rate that keeps {comparison.limits.goal}, with a 95% interval."
    )
    lines = [
        [
            size.workload,
            size.arm,
            size.result,
            rate_text(size),
            figure(size.replicas, ","),
            figure(size.gpus, ","),
            figure(size.cost_per_month, ",.0f"),
        ]
        for size in comparison.sizing
    ]
    yield _table(
        ["Workload", "Arm", "Result", "Requests/s", "Replicas", "GPUs", "Cost a month"], lines, optional=3
    )


def within_limits(comparison: Comparison) -> Iterator[Block]:
    if not (limits := comparison.limits):
        return
    yield Heading(f"Throughput within {limits}")
    best_first = sorted(comparison.within_limits, key=lambda best: (best.workload, -(best.tokens_per_s or 0)))
    lines = [
        [
            best.workload or UNNAMED_WORKLOAD,
            best.arm,
            best.result,
            best.load or ("none" if best.missed_at else "unknown"),
            best.missed_at or ("none tested" if best.load else "unknown"),
            THROUGHPUT.text(best.tokens_per_s) if best.load else "",
            THROUGHPUT.text(best.tokens_per_s_per_gpu) if best.load else "",
            figure(best.cost_per_million_output_tokens, _COST_FORMAT) if best.load else "",
            str(best.not_judged or ""),
        ]
        for best in best_first
    ]
    figures = ["Best load", "Misses at", THROUGHPUT.heading, _PER_GPU, _COST]
    yield _table(["Workload", "Arm", "Result", *figures, "Loads not judged"], lines, optional=3)
    yield Paragraph(
        "Each one's capacity where a search found it within these limits, or else the most that it gave at a "
        f"tested load that kept {limits.goal}, best first. It has no "
        "interval. A server's true limit lies between its best load and the one that misses."
    )


def speed(rows: list[Row]) -> Iterator[Block]:
    yield Heading("Speed", folded=True)
    columns = ["Load", "Arm", "Result"]
    for measure in JUDGED:
        columns += [measure.main_heading_and_unit, f"{measure.heading} ratio"]
    lines = []
    for row in rows:
        line = [row.load, _arm(row), row.result]
        for measure in JUDGED:
            line += [measure.text(row.figure(measure)), _interval(row.ratio(measure)) if row.against else ""]
        lines.append([*line, _remarks(row)])
    yield _table([*columns, "Marks"], lines, optional=1)
    due = " Under a rate, paircard's times count from the due time." if any(row.rate for row in rows) else ""
    yield Paragraph(
        "A ratio is the result over the reference: below 1 is better for times, above 1 for tokens/s. The "
        "runs are unpaired, and each 95% interval includes an allowance for launches. It does not cover how "
        "two machines of one kind differ, and a ratio is due to everything that differs above, not to the "
        f"GPU alone.{due}"
    )


def efficiency(rows: list[Row]) -> Iterator[Block]:
    yield Heading("Efficiency", folded=True)
    measures = [measure for measure in COMPARED if not measure.judged and measure.lower_is_better is not None]
    # A cell has a row for each cell of the reference that it is held against, and needs one line here.
    cells = {(row.load, row.arm, row.result): row for row in rows}
    lines = [
        [
            *names,
            *(measure.text(row.figure(measure)) for measure in measures),
            THROUGHPUT.text(row.tokens_per_s_per_gpu),
            figure(row.figures.get(ENERGY), "#.3g"),
            figure(row.cost_per_million_output_tokens, _COST_FORMAT),
            _remarks(row),
        ]
        for names, row in cells.items()
    ]
    figures = [*(measure.main_heading_and_unit for measure in measures), _PER_GPU, "Joules per token", _COST]
    yield _table(["Load", "Arm", "Result", *figures, "Marks"], lines, optional=2)
    yield Paragraph("These have no interval. Energy is that of the whole GPUs, idle draw included.")


def _verdict_text(verdict: CellVerdict | None) -> str:
    if verdict is None:
        return "not measured"
    return ", ".join([_interval(verdict.latency_speedup), verdict.verdict, *verdict.marks])


def verdicts(results: list[Compared]) -> Iterator[Block]:
    pairs = [result for result in results if result.setup.verdict]
    if not pairs:
        return
    yield Heading("The candidates' gain")
    columns = [{verdict.load: verdict for verdict in pair.setup.verdicts} for pair in pairs]
    loads = dict.fromkeys(load for column in columns for load in column)
    rows = [[load, *(_verdict_text(column.get(load)) for column in columns)] for load in loads]
    overall = [f"{'SIMULATED ' if pair.setup.simulated else ''}{pair.setup.verdict}" for pair in pairs]
    yield Table(["", *(pair.name for pair in pairs)], [*rows, ["Whole card", *overall]])
    yield Paragraph(
        "Baseline latency over candidate latency, with the paired bounds of each card. The verdicts are "
        "as saved; `paircard rejudge` gives an older card today's."
    )
