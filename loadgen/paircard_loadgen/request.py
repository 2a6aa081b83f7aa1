"""A request, and the body that carries it to an OpenAI-compatible server."""

import enum
from typing import Annotated, Any, Literal, Protocol

import msgspec

from paircard_loadgen.body import joined_fields

Api = Literal["chat", "completions"]
ROUTES: dict[Api, str] = {"chat": "/v1/chat/completions", "completions": "/v1/completions"}


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    id: int
    workload: str
    kind: str
    prompt: str
    max_tokens: int
    # A whole conversation, in place of `prompt`, which is then empty.
    messages: list[dict[str, Any]] | None = None
    # In place of the sampling's.
    stop: tuple[str, ...] | None = None
    # Further fields of its body that make up the prompt, such as `tools`.
    extra: dict[str, Any] | None = None
    # In place of the sampling's, where replies must be independent draws.
    seed: int | None = None
    # Its number in a conversation that is played turn by turn, and the seconds after the turn before.
    turn: int = 0
    think_s: float = 0.0
    # Requests that differ in this share nothing in the server's prefix cache.
    cache: str | None = None
    # In place of the sampling's, if that asks for it.
    temperature: float | None = None

    @property
    def plain_text(self) -> str:
        """Without a chat template, and without what is not text."""
        contents = [message.get("content") for message in self.messages or []]
        parts = [part for one in contents for part in (one if isinstance(one, list) else [one])]
        texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
        return self.prompt or "\n".join(text for text in texts if isinstance(text, str))

    def stops(self, sampling: "Sampling") -> tuple[str, ...]:
        return sampling.stop if self.stop is None else self.stop


class Requests(Protocol):
    """A list will do; a long load makes each request when it is needed."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Request: ...


class Sampling(msgspec.Struct, frozen=True):
    temperature: Annotated[float, msgspec.Meta(ge=0, le=2)] = 0.0
    top_p: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**53)] = 0
    stop: tuple[Annotated[str, msgspec.Meta(min_length=1)], ...] = ()
    ignore_eos: bool = False
    # No seed is sent. Some servers take a slower path for a request that has one.
    unseeded: bool = False
    # A row of a prompt file may set its own temperature.
    row_temperature: bool = False

    @property
    def is_greedy(self) -> bool:
        """For every timed request."""
        return self.temperature == 0 and not self.row_temperature


class Dialect(enum.IntEnum):
    """How many optional request fields a server takes. Each level adds to the one below."""

    PLAIN = 0
    USAGE = 1
    RUNNING_USAGE = 2
    # Fields that vLLM added to the API, such as `cache_salt` and `return_token_ids`.
    EXTENDED = 3


class Settings(msgspec.Struct, frozen=True):
    """Everything in a request's body but its prompt and its output limit."""

    model: str
    api: Api = "chat"
    sampling: Sampling = Sampling()
    dialect: Dialect = Dialect.EXTENDED
    cache_salt: str | None = None
    # These two cost the server time, so they are for untimed requests.
    token_ids: bool = False
    top_logprobs: int = 0
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    # The user's own fields.
    extra: dict[str, Any] | None = None
    # Usual fields that the server refuses.
    omitted: tuple[str, ...] = ()

    def body(self, request: Request) -> dict[str, Any]:
        sampling = self.sampling
        body: dict[str, Any] = {
            **joined_fields(self.extra, request.extra),
            "model": self.model,
            "stream": True,
            self.limit_field: request.max_tokens,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": sampling.seed if request.seed is None else request.seed,
        }
        if sampling.row_temperature and request.temperature is not None:
            body["temperature"] = request.temperature
        for name in (*self.omitted, *["seed"] * (sampling.unseeded and request.seed is None)):
            body.pop(name, None)
        if self.api == "chat":
            body["messages"] = request.messages or [{"role": "user", "content": request.prompt}]
        else:
            body["prompt"] = request.prompt
        extended = self.dialect == Dialect.EXTENDED
        if (stop := request.stops(sampling)) or extended:
            body["stop"] = stop
        if extended or sampling.ignore_eos:
            body["ignore_eos"] = sampling.ignore_eos
        if self.dialect >= Dialect.USAGE:
            body["stream_options"] = {"include_usage": True}
        if self.dialect >= Dialect.RUNNING_USAGE:
            body["stream_options"]["continuous_usage_stats"] = True
        return body | self._extended_fields(request) if extended else body

    def _extended_fields(self, request: Request) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self.cache_salt:
            fields["cache_salt"] = f"{self.cache_salt}.{request.cache}" if request.cache else self.cache_salt
        if self.token_ids:
            fields["return_token_ids"] = True
        if self.top_logprobs:
            fields["return_tokens_as_token_ids"] = True
            if self.api == "chat":
                fields |= {"logprobs": True, "top_logprobs": self.top_logprobs}
            else:
                fields["logprobs"] = self.top_logprobs
        return fields
