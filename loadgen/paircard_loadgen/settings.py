"""What all requests of a load share, and the body that carries a request to the server."""

import enum
from collections.abc import Iterable
from typing import Any, Self

import msgspec

from paircard_loadgen.apis import CODECS, Api
from paircard_loadgen.apis.codec import Codec
from paircard_loadgen.body import joined_fields
from paircard_loadgen.request import Request, Sampling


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
    # The name of the output limit. None stands for the API's usual one.
    limit_field: str | None = None
    # The user's own fields.
    extra: dict[str, Any] | None = None
    # Usual fields that the server refuses.
    omitted: tuple[str, ...] = ()
    # Whether to ask for the usage on every chunk, where the dialect allows it.
    running_usage: bool = True

    @property
    def codec(self) -> Codec:
        return CODECS[self.api]

    def agreed_with(self, others: Iterable["Settings"]) -> Self:
        """These settings with only the optional fields that all the servers take, so each gets the same."""
        everyone: list[Settings] = [self, *others]
        return msgspec.structs.replace(
            self,
            dialect=min(settings.dialect for settings in everyone),
            omitted=tuple(sorted({name for settings in everyone for name in settings.omitted})),
            running_usage=all(settings.running_usage for settings in everyone),
        )

    def body(self, request: Request) -> dict[str, Any]:
        codec = self.codec
        sampling = self.sampling
        body: dict[str, Any] = {
            **joined_fields(self.extra, codec.row_fields(request)),
            "model": request.model or self.model,
            "stream": True,
            self.limit_field or codec.limit_fields[0]: request.max_tokens,
            **sampling.fields(request),
        }
        if request.seed is not None:
            body["seed"] = request.seed
        elif sampling.unseeded is False or (sampling.unseeded is None and not body["temperature"]):
            body["seed"] = sampling.seed
        for name in self.omitted:
            body.pop(name, None)
        body[codec.prompt_field] = codec.prompt(request)
        extended = self.dialect == Dialect.EXTENDED
        stops = request.stops(sampling)
        if stops or extended:
            body["stop"] = stops
        if extended or sampling.ignore_eos:
            body["ignore_eos"] = sampling.ignore_eos
        if self.dialect >= Dialect.USAGE:
            body |= codec.usage_fields()
        if self.dialect >= Dialect.RUNNING_USAGE and self.running_usage and "stream_options" in body:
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
            fields |= self.codec.logprobs_fields(self.top_logprobs)
        return fields
