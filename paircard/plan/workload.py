"""A workload as it is written, how those become the workloads that are played, and their prompts."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from paircard.plan.notation import flag
from paircard_loadgen import Api, InputError, Sampling
from paircard_workloads import (
    DEFAULT_MAX_TOKENS,
    DIALOGUES,
    DRAWN_SPREAD,
    MIN_PROMPT_TOKENS,
    WORKLOADS,
    BuiltInFiller,
    Documents,
    FileSource,
    FilledSource,
    Filler,
    LogFile,
    Origin,
    Prompts,
    ProseSource,
    RequestLog,
    SeededImages,
    Source,
    Stretches,
    Trace,
    TraceSource,
    is_on_hub,
    local_path,
    pinned,
    read_trace,
    weighted_cycle,
)

Count = Annotated[int, Meta(ge=1, le=10**9)]
RequestCount = Annotated[int, Meta(ge=1, le=10**12)]
Positive = Annotated[float, Meta(gt=0)]
Name = Annotated[str, Meta(min_length=1)]
_Length = Annotated[int, Meta(ge=MIN_PROMPT_TOKENS, le=10**7)]
_Seconds = Annotated[float, Meta(ge=0, le=1e9)]
_Stretch = Annotated[float, Meta(gt=0, le=1e9)]
_BlockTokens = Annotated[int, Meta(ge=1, le=10**6)]
_Weight = Annotated[float, Meta(ge=1e-9, le=1e12)]
LONGEST_IMAGE_SIDE = 8192
MIX = "mix"
# The keys of a workload that shape its prompts.
PROMPT_SHAPE = ("prompt_tokens", "length_spread", "prefix_tokens", "prefixes")
# A mix has one value of each, which any of its parts may give.
OF_THE_MIX = ("requests", "decisive", "decisive_rates")


class Workload(msgspec.Struct, frozen=True):
    # By default the file's, or the trace's.
    name: str = ""
    max_tokens: Annotated[
        Count | None, flag("The output limit.  [default: around 48 for short, else 256]")
    ] = None
    # A plan may give a number for each load.
    requests: Annotated[
        RequestCount | list[RequestCount] | None,
        flag("Requests in each cell.  [default: 4 for each slot, or 10 s of a rate]"),
    ] = None
    decisive: list[Count] | None = None
    decisive_rates: list[Positive] | None = None
    prompt_tokens: Annotated[
        _Length | Annotated[list[_Length], Meta(min_length=1)] | None,
        flag("Send prompts of these lengths; a cell for each.", "N,N,..."),
    ] = None
    length_spread: Annotated[
        float, Meta(ge=0, lt=1), flag("Vary prompt and output lengths by this share.")
    ] = 0.0
    prefix_tokens: Annotated[int, Meta(ge=0, le=10**7), flag("Begin prompts with this much shared text.")] = 0
    prefixes: Annotated[Count, flag("How many shared texts take turns.")] = 1
    skip: Annotated[int, Meta(ge=0, le=10**9)] = 0
    file: Name | None = None
    # Where a row keeps each thing, if its layout is not known.
    fields: dict[str, Name] = {}
    # The LoRA adapter to ask, in place of the served model, or several with their weights.
    model: Name | Annotated[dict[Name, _Weight], Meta(min_length=1)] | None = None
    weight: _Weight | None = None
    image_size: Annotated[Name | None, flag("Add a seeded image to each prompt.", "WIDTHxHEIGHT")] = None
    images: Annotated[int, Meta(ge=1, le=64), flag("How many images --image-size adds.")] = 1
    sessions: Annotated[bool, flag("Play conversations turn by turn. Concurrency counts them.")] = False
    think_time: Annotated[
        _Seconds | None, flag("The pause between turns.  [default: as recorded]", "SECONDS")
    ] = None
    instruction: Annotated[Name | None, flag("The task that follows a passage of a file.", "TEXT")] = None
    public_kinds: Annotated[bool, flag("With --private, keep the names of a file's kinds.")] = False
    trace: Annotated[Name | None, flag("Play a request log, or a trace's times and lengths.", "FILE")] = None
    speed: Annotated[float, Meta(ge=1e-4, le=1e6), flag("Play the trace this many times as fast.")] = 1.0
    trace_start: Annotated[_Seconds, flag("Begin this far into the trace.", "SECONDS")] = 0.0
    trace_seconds: Annotated[
        _Stretch | None, flag("Play this much of the trace, in its own time.", "SECONDS")
    ] = None
    trace_unit: Annotated[
        Literal["s", "ms"] | None, flag("The unit of the trace's times, if it does not show it.")
    ] = None
    trace_block: Annotated[
        _BlockTokens | None, flag("The size of the trace's blocks, if it does not show it.", "TOKENS")
    ] = None
    # The trace's mean rate at that speed. It is filled in when the trace is read.
    trace_rate: Positive | None = None
    # If the trace is a request log, this is filled in too: how many requests all its stretches have.
    log_requests: RequestCount | None = None
    # Filled in where a pair's opening rounds have fewer requests than `requests`: a number for each load.
    opening_requests: list[RequestCount] | None = None

    @property
    def has_rows(self) -> bool:
        """Whether the user's own text is sent, from a file or from a log."""
        return bool(self.file or self.log_requests)

    @property
    def sends_rows(self) -> bool:
        """Whether rows are sent as requests, with their own settings, and not cut into passages."""
        return bool(self.log_requests or (self.file and not (self.trace or self.length)))

    @property
    def length(self) -> int | None:
        """The length of its prompts in tokens, or the longest of its lengths."""
        return max(self.prompt_tokens) if isinstance(self.prompt_tokens, list) else self.prompt_tokens

    @property
    def model_weights(self) -> dict[str, float]:
        return {self.model: 1.0} if isinstance(self.model, str) else self.model or {}

    @property
    def model_cycle(self) -> tuple[str, ...]:
        """Each model as often as its weight says. It is empty with none, or if a share is too small."""
        names = list(self.model_weights)
        return tuple(names[at] for at in weighted_cycle(tuple(self.model_weights.values()))) if names else ()

    @property
    def seeded_images(self) -> SeededImages | None:
        """None also for a size that cannot be read."""
        sides = re.fullmatch(r"([1-9][0-9]{0,3})(?: *[xX\u00d7] *([1-9][0-9]{0,3}))?", self.image_size or "")
        if not sides:
            return None
        width, height = map(int, sides.groups(default=sides[1]))
        return SeededImages(width, height, self.images) if max(width, height) <= LONGEST_IMAGE_SIDE else None

    @property
    def is_dialogue(self) -> bool:
        """Whether it is one of the built-in conversations."""
        return self.name in DIALOGUES and not (self.file or self.prompt_tokens or self.trace)

    @property
    def has_sessions(self) -> bool:
        return self.sessions or self.is_dialogue

    @property
    def is_plain(self) -> bool:
        """Whether it is one sequence of prompts that are sent as they come, each by itself."""
        filled = self.prompt_tokens and (self.file or self.name in WORKLOADS)
        several = self.weight or isinstance(self.prompt_tokens, list)
        return not (filled or several or self.has_sessions or self.trace or self.public_kinds)

    @property
    def draws_limits(self) -> bool:
        """Whether each request gets an output limit of its own, around `answer_tokens`."""
        return not (self.max_tokens or self.length_spread or self.file or self.trace)

    @property
    def has_short_prompts(self) -> bool:
        """Whether they are known to be shorter than its answers, as only a built-in's own can be."""
        built_in = WORKLOADS.get(self.name)
        is_changed = self.has_rows or self.trace or self.length or self.prefix_tokens or self.image_size
        return bool(built_in and not is_changed and built_in.longest_tokens < self.answer_tokens)

    @property
    def answer_tokens(self) -> int:
        built_in = self.name in WORKLOADS and not self.file
        return self.max_tokens or (WORKLOADS[self.name].max_tokens if built_in else DEFAULT_MAX_TOKENS)

    @property
    def output_limit(self) -> str:
        """In words, such as "48" or "24 to 72"."""
        ends = (1 - DRAWN_SPREAD, 1 + DRAWN_SPREAD) if self.draws_limits else (1,)
        return " to ".join(str(round(self.answer_tokens * share)) for share in ends)

    @property
    def shapes_text(self) -> bool:
        """Whether it has a setting that only a trace with no text of its own can take."""
        return bool(self.file or self.prompt_tokens or self.trace_block)

    def with_files_pinned(self, earlier: Sequence[str]) -> Self:
        """A file of the hub gets its commit, so that whatever reads it later reads the same rows."""
        file = self.file and pinned(self.file, earlier, is_streamed=False)
        return replace(self, file=file, trace=self.trace and pinned(self.trace, earlier, is_streamed=True))

    def read_trace(self, base: Path) -> Trace:
        rows = self.requests if isinstance(self.requests, int) else None
        path = local_path(self.trace or "", base)
        return read_trace(path, self.trace_start, self.trace_seconds, rows, self.trace_unit, self.trace_block)

    def _log(self, base: Path, sampling: Sampling) -> RequestLog:
        file = LogFile.at(local_path(self.trace or "", base), self.fields)
        return RequestLog(file, self.trace_start, self.trace_unit, sampling.row_temperature)

    def with_trace_read(
        self, base: Path, sampling: Sampling, api: Api, rounds: int, most_rounds: int
    ) -> Self:
        """A log gets a stretch for each of `most_rounds`. Its rate is that of the first `rounds`."""
        if not self.trace:
            return self
        log = self._log(base, sampling)
        if not log.has_requests(may_be_filled=self.shapes_text):
            trace = self.read_trace(base)
            rate = (len(trace) - 1) / trace.seconds[-1] * self.speed
            longest = min(max(trace.output_tokens), self.max_tokens or math.inf)
            return replace(self, trace_rate=_rounded(rate), requests=len(trace), max_tokens=int(longest))
        if self.shapes_text:
            raise InputError(
                f"{log.file.path} is a log, whose own requests are sent. Leave out the file, the prompts' "
                "length and the size of a block, which are for a trace with no text."
            )
        requests = self.requests if isinstance(self.requests, int) else None
        stretches = log.cut(self.trace_seconds, requests, self.speed, most_rounds, self.skip)
        rate = log.source(stretches, self.speed, api, self.max_tokens).mean_rate(rounds, self.skip)
        return replace(self, trace_rate=_rounded(rate), requests=stretches.size, log_requests=stretches.total)

    def prompts(self, name: str, base: Path, sampling: Sampling, api: Api, shuffled: bool) -> Prompts:
        """`base` is the folder in which relative paths begin."""
        file = None
        origins: list[Origin] = []
        if self.file:
            path = local_path(self.file, base)
            file = FileSource.read(path, api, shuffled, self.sessions, sampling.row_temperature, self.fields)
            origins.append(_origin(file, self.file))
        source: Source
        if self.trace and self.log_requests and isinstance(self.requests, int):
            stretches = Stretches(self.requests, self.log_requests)
            source = self._log(base, sampling).source(stretches, self.speed, api, self.max_tokens)
            origins.append(_origin(source, self.trace))
        elif self.trace:
            trace = self.read_trace(base)
            filler = self._filler(file, min(max(trace.prompt_tokens), self.length or math.inf))
            source = TraceSource(trace, self.speed, filler, self.length, self.max_tokens)
            origins.append(Origin(trace.name, trace.sha256, trace.notes, len(trace)))
        elif isinstance(self.prompt_tokens, int) and not (file or self.name in WORKLOADS):
            source = ProseSource(self.prompt_tokens, self.length_spread)
        elif self.length:
            filler = self._filler(file, self.length * (1 + self.length_spread))
            source = FilledSource(filler, self.length, self.length_spread)
        else:
            source = file or DIALOGUES.get(self.name) or WORKLOADS[self.name]
        shape = (self.length_spread, self.prefix_tokens, self.prefixes, self.skip, self.think_time)
        return Prompts(
            name,
            sampling.seed,
            self.answer_tokens,
            source,
            *shape,
            tuple(origins),
            not self.public_kinds,
            self.draws_limits,
            self.model_cycle,
            self.seeded_images,
        )

    def _filler(self, file: FileSource | None, longest: float) -> Filler:
        if file:
            return Documents.of(file, math.ceil(longest), self.instruction)
        return BuiltInFiller(WORKLOADS.get(self.name, WORKLOADS["long"]))

    @property
    def cell_names(self) -> list[str]:
        if isinstance(self.prompt_tokens, list):
            return [f"{self.name}-{tokens}" for tokens in self.prompt_tokens]
        return [MIX if self.weight else self.name]


def _rounded(rate: float) -> float:
    return float(f"{rate:.4g}")


def _origin(file: FileSource, named: str) -> Origin:
    content = file.content
    notes = [f"It is {named}.", *content.notes] if is_on_hub(named) else content.notes
    return Origin(file.name, content.sha256, notes, len(content.played))


def played(written: Sequence[Workload]) -> Iterator[tuple[str, Workload]]:
    """Those with a weight become one, and one with a list of lengths becomes one for each."""
    parts = [workload for workload in written if workload.weight]
    for workload in written:
        if isinstance(workload.prompt_tokens, list):
            for name, tokens in zip(workload.cell_names, workload.prompt_tokens, strict=True):
                yield name, replace(workload, prompt_tokens=[tokens])
        elif not workload.weight:
            yield workload.name, workload
        elif workload is parts[0]:
            shared: dict[str, Any] = {
                key: next((value for part in parts if (value := getattr(part, key)) is not None), None)
                for key in OF_THE_MIX
            }
            longest = max(part.answer_tokens for part in parts)
            sessions = any(part.has_sessions for part in parts)
            yield MIX, Workload(MIX, longest, **shared, weight=1.0, sessions=sessions)
