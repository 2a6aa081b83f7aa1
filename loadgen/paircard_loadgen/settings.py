"""What all requests of a load share, and the body that carries a request to the server."""

from collections.abc import Iterable
from typing import Any, Self

import msgspec

from paircard_loadgen.apis import CODECS, Api
from paircard_loadgen.apis.codec import Codec
from paircard_loadgen.body import joined_fields
from paircard_loadgen.capabilities import Capabilities
from paircard_loadgen.request import Request, Sampling


class Settings(msgspec.Struct, frozen=True):
    """Everything in a request's body but its prompt and its output limit."""

    model: str
    api: Api = "chat"
    sampling: Sampling = Sampling()
    capabilities: Capabilities = Capabilities()
    # These three are sent only to a server that has a field for them.
    cache_salt: str | None = None
    # Token ids and log-probabilities cost the server time, so they are for untimed requests.
    token_ids: bool = False
    top_logprobs: int = 0
    # The user's own fields.
    extra: dict[str, Any] | None = None
    # The server's LoRA adapters that requests name, each with the `model` by which it is asked.
    adapters: dict[str, str] = {}

    @property
    def codec(self) -> Codec:
        return CODECS[self.api]

    def agreed_with(self, others: Iterable["Settings"]) -> Self:
        """These settings with only the optional fields that all the servers take, so each gets the same."""
        shared = self.capabilities.shared_with(settings.capabilities for settings in others)
        return msgspec.structs.replace(self, capabilities=shared)

    def model_for(self, request: Request) -> str:
        """A request that names no adapter goes to the served model, whatever its row calls that."""
        return self.adapters.get(request.model or "") or self.adapters.get(self.model, self.model)

    def body(self, request: Request) -> dict[str, Any]:
        codec = self.codec
        capabilities = self.capabilities
        body: dict[str, Any] = {
            **codec.worded(joined_fields(self.extra, request.extra)),
            "model": self.model_for(request),
            "stream": True,
            capabilities.limit_field or codec.limit_fields[0]: request.max_tokens,
            **self._sampling_fields(request),
        }
        for name in capabilities.omitted:
            body.pop(name, None)
        body[codec.prompt_field] = codec.prompt(request)
        body |= self._ending_fields(request)
        if capabilities.usage:
            body |= codec.usage_fields(running_option=capabilities.extra_fields.running_usage)
        return body | self._measuring_fields(request)

    def _sampling_fields(self, request: Request) -> dict[str, Any]:
        sampling = self.sampling
        fields = sampling.fields(request)
        if request.seed is not None:
            fields["seed"] = request.seed
        elif sampling.unseeded is False or (sampling.unseeded is None and not fields["temperature"]):
            fields["seed"] = sampling.seed
        return fields

    def _ending_fields(self, request: Request) -> dict[str, Any]:
        """The fields that say what may end a reply before its limit."""
        names = self.capabilities.extra_fields
        fields: dict[str, Any] = {}
        stops = request.stops(self.sampling)
        if stops or names.empty_stop:
            fields["stop"] = stops
        if names.ignore_eos:
            fields[names.ignore_eos] = self.sampling.ignore_eos
        elif self.sampling.ignore_eos:
            # A setting that the user chose is never dropped. Like `top_k`, it goes under its own name.
            fields["ignore_eos"] = True
        return fields

    def _measuring_fields(self, request: Request) -> dict[str, Any]:
        names = self.capabilities.extra_fields
        fields: dict[str, Any] = {}
        if self.cache_salt and names.cache_salt:
            salt = f"{self.cache_salt}.{request.cache}" if request.cache else self.cache_salt
            fields[names.cache_salt] = salt
        if names.draft_report:
            fields[names.draft_report] = True
        if self.token_ids and names.token_ids:
            fields[names.token_ids] = True
            if self.top_logprobs and names.logprobs_by_text and self.sampling.samples(request):
                fields |= self.codec.logprobs_fields(self.top_logprobs)
            elif names.prompt_token_ids:
                fields[names.prompt_token_ids] = True
        if self.top_logprobs and names.logprobs_by_id:
            fields[names.logprobs_by_id] = True
            fields |= self.codec.logprobs_fields(self.top_logprobs)
        return fields
