"""Pieces of text that the sentences of several findings share."""

from paircard.verdict.statistics import Interval

RESUME = "Continue with --resume."
RUN_AGAIN = "Run the plan again."
MORE_KV_CACHE = "Give it more KV cache, or lower the concurrency."
EQUAL_LENGTHS = "Send more requests, or set ignore_eos."
REACH_METRICS = "Let paircard reach the server's /metrics, with statistics on and no restart during the run."
NO_SPECULATION_IN_BASELINE = "State its speculation under [baseline.speculation], or start it without."
KEEP_THE_BASELINE = "Keep the baseline here."


def interval_text(interval: Interval) -> str:
    if interval.value is None:
        return "unknown"
    if interval.low is None or interval.high is None:
        return f"{interval.value:.2f}"
    return f"{interval.value:.2f} ({interval.low:.2f} to {interval.high:.2f})"
