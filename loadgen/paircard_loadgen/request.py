"""A request, and how its answer is sampled."""

from typing import Annotated, Any, Protocol

import msgspec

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
    # Stop strings that replace the run's.
    stop: tuple[str, ...] | None = None
    # Further fields of its body that make up the prompt, such as `tools`.
    extra: dict[str, Any] | None = None
    # A seed that replaces the run's, where replies must be independent draws.
    seed: int | None = None
    # Its number in a conversation that is played turn by turn, and the pause after the turn before.
    turn: int = 0
    think_s: float = 0.0
    # Requests that differ in this share nothing in the server's prefix cache.
    cache: str | None = None
    # Its row's own values for the fields of NEUTRAL_SAMPLING, in place of the run's.
    sampling: dict[str, float] | None = None
    # The model that its workload or its row names. If that is a LoRA adapter, it is asked.
    model: str | None = None

    @property
    def plain_text(self) -> str:
        """The text of the prompt or of the messages, with no chat template applied."""
        parts: list[Any] = []
        for message in self.messages or []:
            content = message.get("content")
            parts += content if isinstance(content, list) else [content]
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
    # A seed changes the sampler's path in a server. With None, only a greedy request carries one.
    unseeded: bool | None = None
    # Whether a row of a prompt file may set its own temperature, and the fields below.
    row_temperature: bool = True
    # A field that is None is not sent.
    top_k: Annotated[int, msgspec.Meta(ge=-1, le=10**9)] | None = None
    min_p: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    presence_penalty: Annotated[float, msgspec.Meta(ge=-2, le=2)] | None = None
    frequency_penalty: Annotated[float, msgspec.Meta(ge=-2, le=2)] | None = None
    repetition_penalty: Annotated[float, msgspec.Meta(gt=0)] | None = None

    def fields(self, request: Request | None = None) -> dict[str, float]:
        """The fields of NEUTRAL_SAMPLING that this request is sent with."""
        values = {name: getattr(self, name) for name in NEUTRAL_SAMPLING}
        fields = {name: value for name, value in values.items() if value is not None}
        if request and request.sampling and self.row_temperature:
            fields |= request.sampling
        return fields

    def samples(self, request: Request) -> bool:
        """Whether chance has a part in this request's answer."""
        fields = self.fields(request)
        return fields["temperature"] > 0 and fields.get("top_k") != 1
