"""What is kept of one request. A failure is an ordinary record that carries its error."""

from typing import Literal

import msgspec

# A steady load's figures rest on its judged requests. The others only keep the load on around them.
Part = Literal["lead-in", "judged", "tail"]
# These can be amiss in a reply that succeeded. docs/endpoints.md explains each.
Flaw = Literal["burst", "unshown", "miscounted", "empty", "prompt_cut", "ended_early"]
Defect = Literal["empty", "format", "tool_call"]
# Token ids and log-probabilities are saved for this many of a reply's first tokens.
MOST_TOKEN_IDS = 2048


class ToolCall(msgspec.Struct, gc=False):
    name: str = ""
    arguments: str = ""


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    request: int
    # Seconds from the start of the load to the send, and to the end of the reply.
    sent_s: float
    ended_s: float
    error: str | None = None
    message: str | None = None
    ttft_ms: float | None = None
    latency_ms: float | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    first_chunk_tokens: int | None = None
    # The gaps between chunks that carried tokens, from the first with text on.
    gaps_us: list[int] = []
    finish_reason: str | None = None
    text: str = ""
    token_ids: list[int] = []
    # For each output token, the likeliest token ids at its position and their log-probabilities.
    logprobs: list[dict[int, float]] = []
    # When it should have been sent, under a rate.
    due_s: float | None = None
    worker: int = 0
    # The tokens that were drafted and accepted, and the prompt's cached ones, if the reply tells them.
    draft_tokens: int | None = None
    accepted_tokens: int | None = None
    cached_tokens: int | None = None
    # The text is the reasoning, the content, and the tool calls' names and arguments, in that order.
    reasoning_chars: int = 0
    tool_calls: list[ToolCall] = []
    part: Part = "judged"
    # The client hung up on it, because it was in the tail and the judged requests had ended.
    cut: bool = False
    # If the text is masked, these keep what was found in it before that, and a keyed hash of each part.
    looping: bool | None = None
    past_stop: bool | None = None
    marker: bool | None = None
    defect: Defect | None = None
    part_hashes: list[str] = []
    # Reasoning tokens that the server counted, and did not send.
    hidden_tokens: int = 0
    flaws: list[Flaw] = []
    # This is the usage's count. A server with no reasoning parser gives none, and not 0.
    reasoning_tokens: int | None = None
    # At index n: the number of steps in which exactly n drafted tokens were accepted, if the reply tells.
    steps_by_accepted: list[int] = []
    # The prompt as the server read it. It comes with `token_ids`, serves to score them, and is never saved.
    prompt_token_ids: list[int] = []

    @property
    def later_chunks(self) -> int:
        """The number of chunks with output, not counting the first."""
        return len(self.gaps_us)

    @property
    def server_failed(self) -> bool:
        """Whether it failed as requests do when the server is dead, also behind a gateway."""
        kind = self.error or ""
        return kind in ("connect", "disconnected", "truncated", "server_error") or kind.startswith("http_5")

    def failure(self, private: bool) -> str:
        """The failure in words. A private one lacks the server's message, which may quote the prompt."""
        if self.error == "connect":
            return "no connection could be made"
        return str(self.error) if private else f"{self.error}: {self.message}"

    @property
    def has_pace(self) -> bool:
        """Whether the times of its chunks tell how fast its tokens were written."""
        return "burst" not in self.flaws and "unshown" not in self.flaws

    @property
    def most_tpot_ms(self) -> float | None:
        """Even tokens that came in a burst were written within the latency, if their count can be trusted."""
        later_tokens = (self.output_tokens or 0) - self.hidden_tokens - 1
        if self.latency_ms is None or later_tokens < 1 or "unshown" in self.flaws:
            return None
        return self.latency_ms / later_tokens

    @property
    def content(self) -> str:
        """The text without the reasoning and the tool calls."""
        call_chars = sum(len(call.name) + len(call.arguments) for call in self.tool_calls)
        return self.text[self.reasoning_chars : len(self.text) - call_chars]

    @property
    def silent(self) -> bool:
        """Whether the server counted tokens and showed none, because a parser kept them back."""
        return self.ttft_ms is None and self.latency_ms is not None

    @property
    def wait_ms(self) -> float:
        """The time in the client after it was due: for a slot, a connection, or a late send."""
        return 0.0 if self.due_s is None else max(0.0, self.sent_s - self.due_s) * 1e3

    def from_due(self, ms: float | None) -> float | None:
        """One of its times, counted from when it was due. That hides no queue in the client."""
        return None if ms is None else ms + self.wait_ms

    @property
    def prompt_was_cached(self) -> bool:
        """Whether all of the prompt was cached but its last token, which a server always computes."""
        return 0 < (self.prompt_tokens or 0) - 1 <= (self.cached_tokens or 0)

    @property
    def tokens_after_first_chunk(self) -> float | None:
        """It is exact with a running count. Without one, the first chunk is taken to be an average one."""
        if self.output_tokens is None:
            return None
        shown = self.output_tokens - self.hidden_tokens
        first = self.first_chunk_tokens
        if first is None:
            return shown - shown / (self.later_chunks + 1)
        return (self.output_tokens if first > self.hidden_tokens else shown) - first

    @property
    def tpot_ms(self) -> float | None:
        tokens = self.tokens_after_first_chunk
        if self.latency_ms is None or self.ttft_ms is None:
            return None
        if not (tokens and self.later_chunks and self.has_pace):
            return None
        return (self.latency_ms - self.ttft_ms) / tokens
