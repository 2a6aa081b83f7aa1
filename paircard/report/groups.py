"""Tables within a cell: by the parts of a mix or the kinds of a file, and by the turns of conversations."""

from collections import Counter
from collections.abc import Iterator, Sequence

from paircard.figures import (
    ARMS,
    CACHED_SHARE,
    OUTPUT_LENGTH,
    PROMPT_LENGTH,
    TTFT,
    WAITS,
    CellSummary,
    GroupFigures,
    Measure,
    Spread,
    Summary,
    latency_speedup,
)
from paircard.plan import Cell, Located, Traffic
from paircard.report.charts.data import FEWEST_FOR_P99
from paircard.report.document import Block, Heading, Paragraph, Table, figure
from paircard.verdict import CellResult, interval_text

# The heading of the mean lengths that the server counted. In a pair they are the baseline's.
LENGTHS = "Tokens in / out"
# Loads whose kinds or mean lengths are further apart than this share did not get the same work.
_UNLIKE = 0.1
# A percentile needs a request above it.
_FEWEST_FOR = {"p95": 20, "p99": FEWEST_FOR_P99}


def lengths(figures: CellSummary | GroupFigures | None) -> str:
    means = {measure: getattr(figures, measure.key, None) for measure in (PROMPT_LENGTH, OUTPUT_LENGTH)}
    return " / ".join(measure.text(mean) for measure, mean in means.items())


def column_heading(measure: Measure) -> str:
    """Such as "TTFT p50 / p95 / p99"."""
    return f"{measure.heading} {' / '.join(measure.statistics)}" if measure.is_spread else measure.heading


def column_text(measure: Measure, value: Spread | float | None, requests: int) -> str:
    if not isinstance(value, Spread):
        return measure.text(value)
    return " / ".join(
        "-" if requests < _FEWEST_FOR.get(statistic, 0) else measure.text(getattr(value, statistic))
        for statistic in measure.statistics
    )


def tails_note(summary: Summary) -> Iterator[Block]:
    if any(cell.succeeded < FEWEST_FOR_P99 for cell in summary.cells):
        yield Paragraph(
            f"A p95 needs {_FEWEST_FOR['p95']} successful requests, and a p99 {FEWEST_FOR_P99}; with fewer, "
            "a dash stands for it."
        )


def figures_of(summary: Summary, cell: Located, arm: str = "baseline") -> CellSummary | None:
    in_cell = (figures for figures in summary.cells if Cell.of(figures) == Cell.of(cell))
    return next((figures for figures in in_cell if figures.arm == arm), None)


def _from_arm_to_arm(measure: Measure, groups: Sequence[GroupFigures]) -> str:
    values = [measure.main(getattr(group, measure.key)) for group in groups]
    return " to ".join(map(measure.text, values)) if set(values) - {None} else "unknown"


def _figures_of_kind(summary: Summary, cell: CellResult, kind: str) -> CellSummary | GroupFigures | None:
    """The baseline's figures, or else the candidate's. A cell's only kind has those of the whole cell."""
    arms = filter(None, (figures_of(summary, cell, arm) for arm in ARMS))
    if len(cell.kinds) == 1:
        return next(arms, None)
    return next((group for figures in arms for group in figures.kinds if group.name == kind), None)


def kinds_table(cells: list[CellResult], summary: Summary) -> Table:
    rows = [
        [
            str(Cell.of(cell)),
            kind.kind,
            str(kind.requests),
            interval_text(kind.latency_speedup),
            figure(kind.acceptance_rate, ".0%"),
            figure(kind.tokens_per_chunk, ".2f"),
            lengths(_figures_of_kind(summary, cell, kind.kind)),
        ]
        for cell in cells
        for kind in cell.kinds
    ]
    columns = ["Cell", "Kind", "Requests", latency_speedup.heading, "Accepted", "Tokens a chunk", LENGTHS]
    return Table(columns, rows, keys=2)


def part_blocks(cells: list[CellResult], summary: Summary) -> Iterator[Block]:
    if mixed := [cell for cell in cells if cell.mixed]:
        yield Heading("By part")
        yield kinds_table(mixed, summary)


def bench_part_blocks(summary: Summary, traffic: Traffic) -> Iterator[Block]:
    workload = traffic.workload[0]
    rows = [
        [
            str(Cell.of(cell)),
            group.name,
            str(group.requests),
            *(column_text(measure, getattr(group, measure.key), group.requests) for measure in WAITS),
            lengths(group),
        ]
        for cell in summary.cells
        for group in cell.kinds
    ]
    if rows and (workload.weight or workload.has_rows):
        yield Heading("By part")
        yield Table(["Load", "Kind", "Requests", *map(column_heading, WAITS), LENGTHS], rows, keys=2)


def _differences_in_work(cells: list[CellSummary]) -> Iterator[str]:
    shares = [Counter({kind.name: kind.requests / cell.succeeded for kind in cell.kinds}) for cell in cells]
    apart = max((first - second).total() for first in shares for second in shares)
    if apart > _UNLIKE:
        yield f"{apart:.0%} of their requests are of other kinds"
    for what, measure in (("prompts", PROMPT_LENGTH), ("answers", OUTPUT_LENGTH)):
        means = list(filter(None, (cell.main(measure) for cell in cells)))
        if means and max(means) > (1 + _UNLIKE) * min(means):
            span = f"{measure.text(min(means))} to {measure.text(max(means))}"
            yield f"their {what} average {span} {measure.unit}"


def unlike_loads(summary: Summary) -> Iterator[str]:
    """Says where the loads of one workload did not get the same kind of work."""
    workloads: dict[str, list[CellSummary]] = {}
    for cell in summary.cells:
        if cell.valid and cell.succeeded:
            workloads.setdefault(cell.workload, []).append(cell)
    for name, cells in workloads.items():
        if differences := "; ".join(_differences_in_work(cells)):
            yield (
                f"The loads of {name} cannot be compared by load alone: {differences}. More --requests "
                "even that out, and so does a file in random order."
            )


def turn_blocks(summary: Summary) -> Iterator[Block]:
    turns: dict[tuple[Cell, str], list[GroupFigures]] = {}
    for cell in summary.cells:
        if summary.bench or cell.arm in ARMS:
            for group in cell.turns:
                turns.setdefault((Cell.of(cell), group.name), []).append(group)
    if not turns:
        return
    yield Heading("By turn" if summary.bench else "By turn, baseline to candidate")
    yield Table(
        [
            "Cell",
            "Turn",
            "Requests",
            f"{TTFT.heading} {TTFT.statistics[0]}, {TTFT.unit}",
            CACHED_SHARE.heading,
            LENGTHS,
        ],
        [
            [
                str(cell),
                turn,
                str(groups[0].requests),
                _from_arm_to_arm(TTFT, groups),
                _from_arm_to_arm(CACHED_SHARE, groups),
                lengths(groups[0]),
            ]
            for (cell, turn), groups in turns.items()
        ],
        keys=2,
    )
    if all(group.cached_share is None for groups in turns.values() for group in groups):
        yield Paragraph("The replies do not say how much of each prompt was cached.")
