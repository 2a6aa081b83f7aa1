"""How far a sweep went, in words."""

from collections.abc import Iterator

from paircard.figures import Summary, Sweep
from paircard.report.document import Block, Paragraph


def sweep_blocks(summary: Summary) -> Iterator[Block]:
    if sweeps := summary.sweeps:
        yield Paragraph(" ".join(_sentence(sweep, named=len(sweeps) > 1) for sweep in sweeps))


def _sentence(sweep: Sweep, named: bool) -> str:
    """With `named`, it says which workload's sweep it was."""
    subject = f"The sweep of {sweep.workload!r}" if named else "The sweep"
    ended = f"{subject} ended at {sweep.concurrency:,} concurrent requests"
    match sweep.ended_by:
        case "batch_limit":
            return f"{ended}, where the server is full: it is set to take no more at once."
        case "throughput":
            return f"{ended}, where the server is full: throughput had nearly stopped rising."
        case "errors":
            return f"{ended}, where requests failed."
        case "client":
            return f"{ended}, where the client was the limit. The server may take more: add --workers."
        case "ceiling":
            return f"{ended}, the most that it tries. The server may take more."
        case "unfinished":
            return f"{subject} stopped before the server was full."
