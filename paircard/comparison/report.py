"""A comparison as a document and as CSV."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import astuple

from paircard.comparison.answer import Comparison
from paircard.comparison.charts import Painter
from paircard.comparison.data import JUDGED, ComparedFigures
from paircard.comparison.gate import RegressionGate
from paircard.comparison.matching import ConditionGap
from paircard.comparison.ratios import Compared, Row
from paircard.report import Block, Bullets, Document, Heading, Paragraph, Table, figure, to_csv
from paircard.verdict import Interval

_UNRECORDED = "not recorded"
_MOST_LISTED = 20


def comparison_document(comparison: Comparison, charts: bool = False) -> Document:
    results, painter = comparison.results, Painter(comparison)
    blocks = [
        *_warnings(results),
        *(Paragraph(text, strong=True) for text in comparison.answer),
        *(_gate(comparison.gate, results) if comparison.gate else []),
        *([*painter.trade_off(), *painter.times(), *painter.costs()] if charts else []),
        *_within_limits(comparison),
        *_verdicts([result for result in results if result.setup.verdict]),
        *(painter.gains() if charts else []),
        *_comparability(results),
        *_setups(results),
        *_speed(comparison.rows),
        *_efficiency(comparison.rows),
    ]
    simulated = "SIMULATED " if any(result.setup.simulated for result in results) else ""
    return Document(f"{simulated}Comparison with {results[0].name} as the reference", blocks)


def _comparability(results: list[Compared]) -> Iterator[Block]:
    first, *others = results
    yield from [Heading("Were they measured alike?")] if others else []
    for result in others:
        opening = {
            "yes": "is comparable with {}: workload, load, sampling, model and tokenizer are the same.",
            "unconfirmed": "is comparable with {} as far as recorded; some conditions cannot be checked.",
            "no": "is NOT comparable with {}: its ratios also show the differences below.",
        }[result.comparable or "no"]
        yield Paragraph(f"{result.name} {opening.format(first.name)}", strong=result.comparable == "no")
        if items := list(_conditions(result.differences, first.name, result.name)):
            yield Bullets(items)


def _warnings(results: list[Compared]) -> Iterator[Block]:
    first = results[0]
    for result in results:
        digest = result.setup.evidence_sha256
        if result is not first and digest and digest == first.setup.evidence_sha256:
            yield Paragraph(f"{result.name} is a copy of {first.name}, so their agreement shows nothing.")
        if result.setup.simulated:
            yield Paragraph(
                f"{result.name} is SIMULATED and says nothing about any real engine.", strong=True
            )
        if not result.setup.complete:
            yield Paragraph(f"{result.name} is partial: its run did not finish.", strong=True)


def _conditions(condition_gaps: list[ConditionGap], ours: str, theirs: str) -> Iterator[str]:
    for status, opening in (("differs", "Differs"), ("note", "Differs, but is no bar")):
        fields: dict[str, list[str]] = {}
        for one in (one for one in condition_gaps if one.status == status):
            where = f" ({', '.join(one.cells)})" if one.cells else ""
            fields.setdefault(one.field, []).append(f"{one.reference} against {one.other}{where}")
        yield from (f"{opening}: {field}: {'; '.join(values)}." for field, values in fields.items())
    unrecorded: dict[str, dict[str, None]] = {}
    for one in (one for one in condition_gaps if one.status == "unrecorded"):
        lacking = " or ".join(n for n, value in ((ours, one.reference), (theirs, one.other)) if value is None)
        unrecorded.setdefault(lacking, {})[one.field] = None
    yield from (f"Not recorded in {who}, so not checked: {', '.join(f)}." for who, f in unrecorded.items())


def _some(items: list[str]) -> Bullets:
    more = len(items) - _MOST_LISTED
    return Bullets(items[:_MOST_LISTED] + ([f"And {more} more, in compare.json."] if more > 0 else []))


def _gate(gate: RegressionGate, results: list[Compared]) -> Iterator[Block]:
    yield Heading("Regression gate")
    outcomes = {"pass": "No regression shown", "regression": "REGRESSION", "cannot tell": "Cannot tell"}
    yield Paragraph(f"{outcomes[gate.outcome]}, with a tolerance of {gate.tolerance * 100:g}%.", strong=True)
    if gate.regressions:
        yield _some(gate.regressions)
    if gate.obstacles:
        yield Paragraph("Not judged:")
        yield _some(gate.obstacles)
        if all(result.setup.simulated for result in results) and "SIMULATED" in "".join(gate.obstacles):
            yield Paragraph("To try the gate on simulated results, add --rehearse.")
    if gate.doubts:
        yield Paragraph("Worse than the tolerance but within the noise; more requests or rounds may tell:")
        yield _some(gate.doubts)


def _setup(result: Compared) -> dict[str, Any]:
    setup, hardware, busy = result.setup, result.setup.hardware, result.setup.gpu_utilisation
    return {
        "Read from": result.source,
        "Measured by": setup.client,
        "When": setup.created,
        "GPU": ", ".join(dict.fromkeys(hardware.gpus)),
        "GPUs used": setup.gpu_count,
        "GPU memory, GiB": hardware.gpu_memory_gib,
        "GPU busy, baseline": None if busy is None else f"{busy:.0%}",
        "Driver": hardware.driver,
        "Power limit, W": hardware.power_limit_w,
        "CPU": hardware.cpu,
        "CPU cores": hardware.cpu_cores,
        "Engine version": setup.engine_version,
        "Engine settings": setup.engine_settings,
        "Speculation": setup.speculation,
        "Placement": setup.placement,
    }


def _setups(results: list[Compared]) -> Iterator[Block]:
    yield Heading("What is compared")
    setups = list(map(_setup, results))
    rows = [[key, *(str(setup[key] or _UNRECORDED) for setup in setups)] for key in setups[0]]
    known = [row for row in rows if set(row[1:]) != {_UNRECORDED}]
    if any(result.price_per_hour for result in results):
        known.append(["Price per hour", *(figure(result.price_per_hour, "g") for result in results)])
    yield Table(["", *(result.name for result in results)], known)
    if unknown := [row[0] for row in rows if row not in known]:
        yield Paragraph(f"Not recorded in any: {'; '.join(unknown)}.")
    settings = [
        f"{result.name}: {key} is {theirs:.80}; in the reference {ours:.80}."
        for result in results
        for key, (ours, theirs) in result.settings.items()
    ]
    if settings:
        yield Paragraph("Effective engine settings that differ:")
        yield _some(settings)
    if notes := [f"{result.name}: {note}" for result in results for note in result.setup.notes]:
        yield Bullets(notes)


def _interval(ratio: Interval) -> str:
    if ratio.value is None:
        return "unknown"
    bounds = "no interval" if ratio.low is None else f"{ratio.low:.2f} to {figure(ratio.high, '.2f')}"
    return f"{ratio.value:.2f}x ({bounds})"


def _remarks(row: Row) -> str:
    return ", ".join([*row.marks, *([f"{row.failed} of {row.requests} failed"] if row.failed else [])])


def _table(columns: list[str], rows: list[list[str]], optional: int) -> Table:
    """Leaves out those of the last `optional` columns that say nothing."""
    said = [any(row[at] not in ("", "unknown") for row in rows) for at in range(len(columns))]
    kept = [at for at in range(len(columns)) if said[at] or at < len(columns) - optional]
    return Table([columns[at] for at in kept], [[row[at] for at in kept] for row in rows], keys=3)


def _within_limits(comparison: Comparison) -> Iterator[Block]:
    if not (limits := comparison.limits):
        return
    yield Heading(f"Throughput within {limits}")
    lines = []
    for best in sorted(comparison.within_limits, key=lambda best: (best.workload, -(best.tokens_per_s or 0))):
        lines.append(
            [
                best.workload or "own prompts",
                best.arm,
                best.result,
                best.load or ("none" if best.missed_at else "unknown"),
                best.missed_at or ("none tested" if best.load else "unknown"),
                figure(best.tokens_per_s) if best.load else "",
                figure(best.tokens_per_s_per_gpu) if best.load else "",
                figure(best.cost_per_million_output_tokens, ",.4f") if best.load else "",
                str(best.not_judged or ""),
            ]
        )
    figures = ["Best load", "Misses at", "Tokens/s", "Tokens/s per GPU", "Cost per million output tokens"]
    yield _table(["Workload", "Arm", "Result", *figures, "Loads not judged"], lines, optional=3)
    yield Paragraph(
        "Each one's capacity where a search found it within these limits, or else the most that it gave at a "
        f"tested load at which {limits.attainment * 100:g}% of requests kept to them, best first. It has no "
        "interval. A server's true limit lies between its best load and the one that misses."
    )


def _speed(rows: list[Row]) -> Iterator[Block]:
    yield Heading("Speed")
    lines = []
    for row in rows:
        arm = row.arm if row.against in (None, row.arm) else f"{row.arm} against {row.against}"
        line = [row.load, arm, row.result]
        for name in JUDGED:
            line += [figure(getattr(row.figures, name)), _interval(row.ratios[name]) if row.against else ""]
        lines.append([*line, _remarks(row)])
    figures = [
        "Mean latency, ms",
        "Latency ratio",
        "Median TTFT, ms",
        "TTFT ratio",
        "Tokens/s",
        "Tokens/s ratio",
    ]
    yield _table(["Load", "Arm", "Result", *figures, "Marks"], lines, optional=1)
    yield Paragraph(
        "A ratio is the result over the reference: below 1 is better for times, above 1 for tokens/s. The "
        "runs are unpaired, and each 95% interval includes an allowance for launches. It does not cover how "
        "two machines of one kind differ, and a ratio is due to everything that differs above, not to the "
        "GPU alone."
        + " Under a rate, paircard's times count from the due time."
        * any(row.rate for row in rows)
    )


def _efficiency(rows: list[Row]) -> Iterator[Block]:
    yield Heading("Efficiency")
    lines = {
        (row.load, row.arm, row.result): [
            figure(row.figures.tpot_mean_ms, ",.2f"),
            figure(row.tokens_per_s_per_gpu),
            figure(row.figures.joules_per_token, "#.3g"),
            figure(row.cost_per_million_output_tokens, ",.4f"),
            _remarks(row),
        ]
        for row in rows
    }
    figures = ["Mean TPOT, ms", "Tokens/s per GPU", "Joules per token", "Cost per million output tokens"]
    table = [[*key, *line] for key, line in lines.items()]
    yield _table(["Load", "Arm", "Result", *figures, "Marks"], table, optional=2)
    yield Paragraph("These have no interval. Energy is that of the whole GPUs, idle draw included.")


def _verdicts(pairs: list[Compared]) -> Iterator[Block]:
    if not pairs:
        return
    yield Heading("The gain from speculation")
    columns = [
        {own.load: ", ".join([_interval(own.latency_speedup), own.verdict, *own.marks]) for own in verdicts}
        for verdicts in (pair.setup.verdicts for pair in pairs)
    ]
    loads = dict.fromkeys(load for column in columns for load in column)
    rows = [[load, *(column.get(load, "not measured") for column in columns)] for load in loads]
    whole = [("SIMULATED " if pair.setup.simulated else "") + str(pair.setup.verdict) for pair in pairs]
    setups = list(map(_setup, pairs))
    about = [
        [key, *(str(setup[key] or _UNRECORDED) for setup in setups)]
        for key in ("GPU", "Engine version", "Speculation")
        if len({setup[key] for setup in setups}) > 1
    ]
    yield Table(["", *(pair.name for pair in pairs)], [*about, *rows, ["Whole card", *whole]])
    yield Paragraph("Baseline latency over candidate latency, with the paired bounds of each card.")


def comparison_csv(comparison: Comparison) -> str:
    own = [name for name in Row.__struct_fields__ if name not in ("load", "figures", "ratios", "marks")]
    ratios = [f"{name}_{part}" for name in JUDGED for part in ("ratio", "ratio_low", "ratio_high")]
    setups = {result.name: result.setup for result in comparison.results}
    lines: list[list[object]] = [
        [*own, *ComparedFigures.__struct_fields__, *ratios, "gpu", "gpu_count", "engine_version", "marks"]
    ]
    for row in comparison.rows:
        setup, line = setups[row.result], [*(getattr(row, name) for name in own), *astuple(row.figures)]
        line += [part for name in JUDGED for part in astuple(row.ratios[name])]
        gpus = ", ".join(dict.fromkeys(setup.hardware.gpus))
        lines.append([*line, gpus, setup.gpu_count, setup.engine_version, ", ".join(row.marks)])
    return to_csv(lines)
