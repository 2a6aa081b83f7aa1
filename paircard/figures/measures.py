"""The table of measures. Summaries, cards, CSV files, charts, intervals and comparisons are made from it.

To add a measure, add a row to `Figures`. docs/method.md defines each one for users.
"""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Annotated, Any, get_args, get_origin

import msgspec

from paircard.evidence import succeeded
from paircard.figures.sample import PerReply, Sample
from paircard.figures.spread import Spread
from paircard_loadgen import Record

_STATISTIC_NAMES = {"p50": "median"}


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves "GPUs" and "TTFT" as they are."""
    return text[:1].upper() + text[1:]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Measure:
    """One row of the table."""

    # What a sentence calls it.
    name: str
    unit: str
    format: str = ",.1f"
    # None: neither direction is better.
    lower_is_better: bool | None
    formula: Callable[[Sample], Spread | float | None]
    # The heading of its column, if that is not its name.
    heading: str = ""
    # For a Spread, the statistics that tables show. The first is its main figure.
    statistics: tuple[str, ...] = ("p50", "p95", "p99")
    in_tables: bool = True
    in_csv: bool = True
    # Whether it rests on counts alone. The others are withheld once a worker was lost.
    is_count: bool = False
    # With this key, its main figure is one of a comparison's figures.
    main_key: str = ""
    # Whether its main figure also gets an interval and a ratio, and can fail the regression gate.
    judged: bool = False
    # These two are taken from its field in `Figures`.
    key: str = ""
    is_spread: bool = False

    @property
    def title(self) -> str:
        """Its name at the start of a heading, such as "Latency" or "Throughput"."""
        return capitalised(self.name)

    @property
    def main_name(self) -> str:
        """What a sentence calls its main figure, such as "median TTFT" or "throughput"."""
        statistic = self.statistics[0]
        return f"{_STATISTIC_NAMES.get(statistic, statistic)} {self.name}" if self.is_spread else self.name

    @property
    def main_heading(self) -> str:
        """The heading of its main figure, such as "Median TTFT" or "Tokens/s"."""
        return capitalised(self.main_name) if self.is_spread else self.heading

    @property
    def main_heading_and_unit(self) -> str:
        """Such as "Median TTFT, ms". A heading that is the unit does not repeat it."""
        return self.main_heading if self.heading.lower() == self.unit else f"{self.main_heading}, {self.unit}"

    @property
    def from_due_key(self) -> str | None:
        return self.formula.from_due_key if isinstance(self.formula, PerReply) else None

    def main(self, value: Spread | float | None) -> float | None:
        """The one number by which a value of it is compared."""
        return getattr(value, self.statistics[0]) if isinstance(value, Spread) else value

    def spread(self, sample: Sample) -> Spread:
        value = self.formula(sample)
        assert isinstance(value, Spread)
        return value

    def text(self, value: float | None) -> str:
        return "unknown" if value is None else format(value, self.format)


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    """The measures of one arm in one cell.

    Each annotated field is a row of the table. Its name is the measure's key. Its default is what a
    result gets that was saved before the measure existed, and means unknown. New rows go last.
    """

    output_tokens_per_s: Annotated[
        float | None,
        Measure(
            name="throughput",
            heading="Tokens/s",
            unit="tokens/s",
            lower_is_better=False,
            formula=lambda sample: sample.output.per_second,
            main_key="tokens_per_s",
            judged=True,
        ),
    ] = None
    steady_tokens_per_s: Annotated[
        float | None,
        Measure(
            name="steady throughput",
            heading="Steady tokens/s",
            unit="tokens/s",
            lower_is_better=False,
            formula=lambda sample: sample.steady_output.per_second,
        ),
    ] = None
    total_tokens_per_s: Annotated[
        float | None,
        Measure(
            name="throughput of prompts and replies",
            unit="tokens/s",
            lower_is_better=False,
            formula=lambda sample: sample.per_second(sample.all_tokens),
            in_tables=False,
        ),
    ] = None
    requests_per_s: Annotated[
        float | None,
        Measure(
            name="request throughput",
            unit="requests/s",
            format=",.2f",
            lower_is_better=False,
            formula=lambda sample: sample.per_second(len(sample.replies)),
            in_tables=False,
        ),
    ] = None
    ttft_ms: Annotated[
        Spread,
        Measure(
            name="TTFT",
            unit="ms",
            lower_is_better=True,
            formula=PerReply(lambda record: record.ttft_ms, from_due_key="ttft_from_due_ms"),
            main_key="ttft_p50_ms",
            judged=True,
        ),
    ] = Spread()
    latency_ms: Annotated[
        Spread,
        Measure(
            name="latency",
            unit="ms",
            lower_is_better=True,
            formula=PerReply(lambda record: record.latency_ms, from_due_key="latency_from_due_ms"),
            statistics=("mean", "p50", "p95", "p99"),
            main_key="latency_mean_ms",
            judged=True,
        ),
    ] = Spread()
    tpot_ms: Annotated[
        Spread,
        Measure(
            name="TPOT",
            unit="ms",
            format=",.2f",
            lower_is_better=True,
            formula=PerReply(lambda record: record.tpot_ms),
            statistics=("mean", "p50", "p95", "p99"),
            main_key="tpot_mean_ms",
        ),
    ] = Spread()
    chunk_gap_ms: Annotated[
        Spread,
        Measure(
            name="chunk gap",
            unit="ms",
            lower_is_better=True,
            formula=lambda sample: sample.chunk_gaps_ms,
        ),
    ] = Spread()
    mean_prompt_tokens: Annotated[
        float | None,
        Measure(
            name="mean prompt tokens",
            unit="tokens",
            format=",.0f",
            lower_is_better=None,
            formula=lambda sample: sample.per_reply(sample.prompt_tokens),
            in_tables=False,
            in_csv=False,
            is_count=True,
            main_key="mean_prompt_tokens",
        ),
    ] = None
    mean_output_tokens: Annotated[
        float | None,
        Measure(
            name="mean output tokens",
            unit="tokens",
            format=",.0f",
            lower_is_better=None,
            formula=lambda sample: sample.per_reply(sample.output_tokens),
            in_tables=False,
            in_csv=False,
            is_count=True,
            main_key="mean_output_tokens",
        ),
    ] = None
    cached_share: Annotated[
        float | None,
        Measure(
            name="share of prompt tokens in the cache",
            heading="Prompt cached",
            unit="share",
            format=".0%",
            lower_is_better=None,
            formula=lambda sample: sample.cached_share,
            in_tables=False,
            in_csv=False,
            is_count=True,
        ),
    ] = None
    acceptance_rate: Annotated[
        float | None,
        Measure(
            name="draft acceptance",
            unit="share",
            format=".1%",
            lower_is_better=False,
            formula=lambda sample: sample.drafts.rate if sample.drafts else None,
            in_tables=False,
        ),
    ] = None
    tokens_per_step: Annotated[
        float | None,
        Measure(
            name="tokens per step",
            unit="tokens",
            format=".2f",
            lower_is_better=False,
            formula=lambda sample: sample.drafts.tokens_per_step if sample.drafts else None,
            in_tables=False,
        ),
    ] = None


def _row(field: msgspec.structs.FieldInfo) -> Measure:
    kind = get_args(field.type)[0]
    row: Measure = get_args(field.type)[1]
    heading = row.heading or row.title
    return dataclasses.replace(row, key=field.name, heading=heading, is_spread=kind is Spread)


MEASURES = {
    field.name: _row(field)
    for field in msgspec.structs.fields(Figures)
    if get_origin(field.type) is Annotated
}
# The rows that some rule or sentence is about.
THROUGHPUT = MEASURES["output_tokens_per_s"]
STEADY_THROUGHPUT = MEASURES["steady_tokens_per_s"]
REQUEST_RATE = MEASURES["requests_per_s"]
TTFT = MEASURES["ttft_ms"]
LATENCY = MEASURES["latency_ms"]
TPOT = MEASURES["tpot_ms"]
PROMPT_LENGTH = MEASURES["mean_prompt_tokens"]
OUTPUT_LENGTH = MEASURES["mean_output_tokens"]
CACHED_SHARE = MEASURES["cached_share"]
ACCEPTANCE = MEASURES["acceptance_rate"]
TOKENS_PER_STEP = MEASURES["tokens_per_step"]
# The times that a user waits.
WAITS = [measure for measure in MEASURES.values() if measure.from_due_key]
# A comparison leads with the latency, by which it ranks.
COMPARED = [measure for measure in dict.fromkeys([LATENCY, TTFT, *MEASURES.values()]) if measure.main_key]
JUDGED = [measure for measure in COMPARED if measure.judged]


def measured(sample: Sample, counts_only: bool) -> dict[str, Any]:
    """The fields of `Figures`."""
    return {key: row.formula(sample) for key, row in MEASURES.items() if row.is_count or not counts_only}


def latency_of(records: Iterable[Record]) -> Spread:
    return LATENCY.spread(Sample(succeeded(records)))


def ttft_of(records: Iterable[Record]) -> Spread:
    return TTFT.spread(Sample(succeeded(records)))
