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
from paircard.report.wording import interval_text
from paircard.verdict import CellResult

# The means that the server counted. In a pair they are the baseline's.
LENGTHS = "Tokens in / out"
# Loads whose kinds or mean lengths are further apart than this share did not get the same work.
_UNLIKE = 0.1


def lengths(figures: CellSummary | GroupFigures | None) -> str:
    means = {measure: getattr(figures, measure.key, None) for measure in (PROMPT_LENGTH, OUTPUT_LENGTH)}
    return " / ".join(measure.text(mean) for measure, mean in means.items())


def column_heading(measure: Measure) -> str:
    """Such as "TTFT p50 / p99"."""
    return f"{measure.heading} {' / '.join(measure.statistics)}" if measure.is_spread else measure.heading


def column_text(measure: Measure, value: Spread | float | None, requests: int) -> str:
    if not isinstance(value, Spread):
        return measure.text(value)
    return " / ".join(
        "-" if statistic == "p99" and requests < FEWEST_FOR_P99 else measure.text(getattr(value, statistic))
        for statistic in measure.statistics
    )


def p99_note(summary: Summary) -> Iterator[Block]:
    if any(cell.succeeded < FEWEST_FOR_P99 for cell in summary.cells):
        yield Paragraph(
            f"A p99 needs {FEWEST_FOR_P99} successful requests; with fewer, a dash stands for it."
        )


def figures_of(summary: Summary, cell: Located, arm: str = "baseline") -> CellSummary | None:
    return next((own for own in summary.cells if (Cell.of(own), own.arm) == (Cell.of(cell), arm)), None)


def _from_arm_to_arm(measure: Measure, groups: Sequence[GroupFigures]) -> str:
    values = [measure.main(getattr(group, measure.key)) for group in groups]
    return " to ".join(map(measure.text, values)) if set(values) - {None} else "unknown"


def kinds_table(cells: list[CellResult], summary: Summary) -> Table:
    rows = []
    for cell in cells:
        arms = [own for arm in ARMS if (own := figures_of(summary, cell, arm))]
        by_arm = [{group.name: group for group in own.kinds} for own in arms]
        for kind in cell.kinds:
            groups = [own[kind.kind] for own in by_arm if kind.kind in own]
            rows.append(
                [
                    str(Cell.of(cell)),
                    kind.kind,
                    str(kind.requests),
                    interval_text(kind.latency_speedup),
                    figure(kind.acceptance_rate, ".0%"),
                    figure(kind.tokens_per_chunk, ".2f"),
                    lengths(next(iter(groups), None) if cell.kinds[1:] else next(iter(arms), None)),
                ]
            )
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
    if rows and (workload.weight or workload.file):
        yield Heading("By part")
        yield Table(["Load", "Kind", "Requests", *map(column_heading, WAITS), LENGTHS], rows, keys=2)


def unlike_loads(summary: Summary) -> Iterator[str]:
    """Says where the loads of one workload did not get the same kind of work."""
    workloads: dict[str, list[CellSummary]] = {}
    for cell in (cell for cell in summary.cells if cell.valid and cell.succeeded):
        workloads.setdefault(cell.workload, []).append(cell)
    for name, cells in workloads.items():
        shares = [Counter({kind.name: kind.requests / c.succeeded for kind in c.kinds}) for c in cells]
        apart = max((one - other).total() for one in shares for other in shares)
        found = [f"{apart:.0%} of their requests are of other kinds"] if apart > _UNLIKE else []
        for what, key in (("prompts", "mean_prompt_tokens"), ("answers", "mean_output_tokens")):
            means = [mean for cell in cells if (mean := getattr(cell, key))]
            if means and max(means) > (1 + _UNLIKE) * min(means):
                found.append(f"their {what} average {min(means):,.0f} to {max(means):,.0f} tokens")
        if found:
            yield (
                f"The loads of {name} cannot be compared by load alone: {'; '.join(found)}. More --requests "
                "even that out, and so does a file in random order."
            )


def turn_blocks(summary: Summary) -> Iterator[Block]:
    turns: dict[tuple[Cell, str], list[GroupFigures]] = {}
    for cell in summary.cells:
        for group in cell.turns if summary.bench or cell.arm in ARMS else []:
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
