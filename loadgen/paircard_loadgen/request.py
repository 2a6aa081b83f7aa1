"""A request, and the body that carries it to an OpenAI-compatible server."""

import enum
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Protocol, Self

import msgspec

from paircard_loadgen.body import joined_fields

Api = Literal["chat", "completions"]
ROUTES: dict[Api, str] = {"chat": "/v1/chat/completions", "completions": "/v1/completions"}
# The fields that decide how a token is drawn, each with the value at which it changes nothing.
NEUTRAL_SAMPLING: dict[str, float] = {
    "temperature": 1.0, "top_p": 1.0, "top_k": -1, "min_p": 0.0,
    "presence_penalty": 0.0, "frequency_penalty": 0.0, "repetition_penalty": 1.0,
}  # fmt: skip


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
    # Its row's own values for the fields of NEUTRAL_SAMPLING, in place of the run's.
    sampling: dict[str, float] | None = None
    # The LoRA adapter to ask, in place of the served model.
    model: str | None = None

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
    # A seed changes the sampler's path in a server. None: only a greedy request carries one.
    unseeded: bool | None = None
    # Whether a row of a prompt file may set its own temperature, and the fields below.
    row_temperature: bool = True
    # None: the field is not sent.
    top_k: Annotated[int, msgspec.Meta(ge=-1, le=10**9)] | None = None
    min_p: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    presence_penalty: Annotated[float, msgspec.Meta(ge=-2, le=2)] | None = None
    frequency_penalty: Annotated[float, msgspec.Meta(ge=-2, le=2)] | None = None
    repetition_penalty: Annotated[float, msgspec.Meta(gt=0)] | None = None

    def fields(self, request: Request | None = None) -> dict[str, float]:
        """The fields of NEUTRAL_SAMPLING that this request is sent with."""
        shared = {name: value for name in NEUTRAL_SAMPLING if (value := getattr(self, name)) is not None}
        return shared | request.sampling if request and request.sampling and self.row_temperature else shared

    def samples(self, request: Request) -> bool:
        """Whether chance has a part in this request's answer."""
        fields = self.fields(request)
        return fields["temperature"] > 0 and fields.get("top_k") != 1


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
    # Whether to ask for the usage on every chunk, where the dialect allows it.
    running_usage: bool = True

    def agreed_with(self, others: Iterable["Settings"]) -> Self:
        """With only the optional fields that suit all of these servers, so that each gets the same."""
        everyone: list[Settings] = [self, *others]
        return msgspec.structs.replace(
            self,
            dialect=min(settings.dialect for settings in everyone),
            omitted=tuple(sorted({name for settings in everyone for name in settings.omitted})),
            running_usage=all(settings.running_usage for settings in everyone),
        )

    def body(self, request: Request) -> dict[str, Any]:
        sampling = self.sampling
        body: dict[str, Any] = {
            **joined_fields(self.extra, request.extra),
            "model": request.model or self.model,
            "stream": True,
            self.limit_field: request.max_tokens,
            **sampling.fields(request),
        }
        if request.seed is not None:
            body["seed"] = request.seed
        elif sampling.unseeded is False or (sampling.unseeded is None and not body["temperature"]):
            body["seed"] = sampling.seed
        for name in self.omitted:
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
        if self.dialect >= Dialect.RUNNING_USAGE and self.running_usage:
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
