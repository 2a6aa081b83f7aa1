"""Tables within a cell: by the parts of a mix or the kinds of a file, and by the turns of conversations."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from paircard.figures import ARMS, CellSummary, GroupFigures, Spread, Summary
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
    means = (figures.mean_prompt_tokens, figures.mean_output_tokens) if figures else (None, None)
    return " / ".join(figure(mean, ",.0f") for mean in means)


def with_p99(times: Spread, first: str, requests: int) -> str:
    return f"{figure(getattr(times, first))} / {figure(times.p99) if requests >= FEWEST_FOR_P99 else '-'}"


def p99_note(summary: Summary) -> Iterator[Block]:
    if any(cell.succeeded < FEWEST_FOR_P99 for cell in summary.cells):
        yield Paragraph(
            f"A p99 needs {FEWEST_FOR_P99} successful requests; with fewer, a dash stands for it."
        )


def figures_of(summary: Summary, cell: Located, arm: str = "baseline") -> CellSummary | None:
    return next((own for own in summary.cells if (Cell.of(own), own.arm) == (Cell.of(cell), arm)), None)


def _each(groups: Sequence[GroupFigures], pick: Callable[[GroupFigures], float | None], pattern: str) -> str:
    values = list(map(pick, groups))
    return " to ".join(figure(value, pattern) for value in values) if set(values) - {None} else "unknown"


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
    columns = ["Cell", "Kind", "Requests", "Latency speed-up", "Accepted", "Tokens a chunk", LENGTHS]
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
            with_p99(group.ttft_ms, "p50", group.requests),
            with_p99(group.latency_ms, "mean", group.requests),
            lengths(group),
        ]
        for cell in summary.cells
        for group in cell.kinds
    ]
    if rows and (workload.weight or workload.file):
        yield Heading("By part")
        yield Table(
            ["Load", "Kind", "Requests", "TTFT p50 / p99", "Latency mean / p99", LENGTHS], rows, keys=2
        )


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
        ["Cell", "Turn", "Requests", "TTFT p50, ms", "Prompt cached", LENGTHS],
        [
            [
                str(cell),
                turn,
                str(groups[0].requests),
                _each(groups, lambda group: group.ttft_ms.p50, ",.1f"),
                _each(groups, lambda group: group.cached_share, ".0%"),
                lengths(groups[0]),
            ]
            for (cell, turn), groups in turns.items()
        ],
        keys=2,
    )
    if all(group.cached_share is None for groups in turns.values() for group in groups):
        yield Paragraph("The replies do not say how much of each prompt was cached.")
