"""Untimed first contact: which model a server has, and which request fields it takes."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from paircard_loadgen.capabilities import Capabilities, ExtraFields
from paircard_loadgen.errors import InputError, MeasureError
from paircard_loadgen.load import Load
from paircard_loadgen.playing.player import probe
from paircard_loadgen.record import Record
from paircard_loadgen.request import Request
from paircard_loadgen.settings import Settings
from paircard_loadgen.wire.endpoint import Endpoint
from paircard_loadgen.wire.reply import server_message

_PROBE = Request(id=-1, workload="probe", kind="probe", prompt="Name one colour.", max_tokens=16)
_NOT_FOUND = ("http_404", "http_405", "http_501")
_REDIRECTS = (301, 302, 303, 307, 308)
# A message names no more models than this.
_MOST_NAMES = 20


class ServedModel(msgspec.Struct, frozen=True):
    id: str
    max_model_len: int | None = None
    # A LoRA adapter names its base model here.
    parent: Any = None
    owned_by: Any = None


class _Listing(msgspec.Struct):
    data: list[ServedModel]


def served_models(endpoint: Endpoint, needed: bool = True) -> list[ServedModel]:
    """The list is empty if the server shows none. A key may be good for completions and not for the list."""
    try:
        status, body = _get_models(endpoint)
    except MeasureError:
        if needed:
            raise
        return []
    message = server_message(endpoint.redact(body[:65536].decode(errors="replace")).encode())
    if needed and status in (401, 403):
        raise _credentials_error(endpoint, message)
    if needed and status in _REDIRECTS:  # Only a timed connection reads where a redirect leads.
        settings = Settings(model="probe")
        _require_api(endpoint, settings, probe(Load(endpoint, settings, [_PROBE], timeout_s=10)))
    if status == 407 or (status == 400 and "https" in message.lower()):
        raise MeasureError(endpoint.explain(f"{status} {message}"))
    try:
        return msgspec.json.decode(body, type=_Listing).data
    except (ValueError, RecursionError):
        return []


def _get_models(endpoint: Endpoint) -> tuple[int, bytes]:
    status, body = endpoint.get("/v1/models")
    if status in (404, 405) and endpoint.may_lack_v1:
        endpoint.has_v1 = False
        try:
            bare_status, bare_body = endpoint.get("/v1/models")
        finally:
            endpoint.has_v1 = True  # Where completions are is found out by asking for one.
        if bare_status == 200:
            return bare_status, bare_body
    return status, body


def only_model(endpoint: Endpoint, models: list[ServedModel], remedy: str) -> ServedModel:
    if len(models) == 1:
        return models[0]
    if not models:
        raise MeasureError(f"{endpoint.address('/v1/models')} lists no model. Check the URL, or {remedy}.")
    raise InputError(f"{endpoint.url} serves several models ({_names(models)}): {remedy}.")


def negotiate(
    endpoint: Endpoint, settings: Settings, timeout_s: float, engine_fields: Sequence[ExtraFields]
) -> Settings:
    """Gives the settings with the server's capabilities, so that no timed request needs a second try.

    `engine_fields` are the extra fields of each engine that the server may be, since a gateway can hide
    which it is. The first set that it takes is kept. A server that ignores unknown fields takes any, so the
    likeliest engine belongs first.
    """
    prober = _Prober(endpoint, settings, timeout_s)
    candidates = _richest_first([settings.codec.on_route(fields) for fields in engine_fields])
    capabilities = prober.first_taken(candidates)
    if capabilities is None:
        # A top_p that the user chose is part of what is measured, so it is never dropped.
        may_omit_top_p = settings.sampling.top_p == 1
        omissions = [("seed",), ("top_p",), ("seed", "top_p")] if may_omit_top_p else [("seed",)]
        plain = prober.first_taken([Capabilities(usage=False, omitted=names) for names in omissions])
        if plain:
            capabilities = prober.first_taken([replace(rich, omitted=plain.omitted) for rich in candidates])
    if capabilities is None:
        raise MeasureError(
            f"{endpoint.url} refuses even a plain request ({prober.refusal}). Check the model, the sampling "
            "and any extra fields; a model with no chat template needs the completions API."
            + _it_serves(endpoint)
        )
    return replace(settings, capabilities=capabilities)


def _richest_first(engine_fields: Sequence[ExtraFields]) -> list[Capabilities]:
    """Each engine's fields, then its running usage alone, then only the final usage, and last nothing."""
    running_usage_alone = [ExtraFields(running_usage=fields.running_usage) for fields in engine_fields]
    distinct = dict.fromkeys([*engine_fields, *running_usage_alone])
    extended = [Capabilities(extra_fields=fields) for fields in distinct if fields != ExtraFields()]
    return [*extended, Capabilities(), Capabilities(usage=False)]


class _Prober:
    """It tries capabilities on a server, and amends them by what the replies have shown."""

    def __init__(self, endpoint: Endpoint, settings: Settings, timeout_s: float) -> None:
        # The server's words when it last refused a request.
        self.refusal: str | None = None
        self._endpoint = endpoint
        self._settings = replace(settings, cache_salt="paircard")
        self._timeout_s = timeout_s
        self._limit_field, *self._untried_limit_fields = settings.codec.limit_fields
        # vLLM counts reasoning tokens, if only as 0, exactly when it has a reasoning parser. For a running
        # count it then reads the whole reply again at every chunk, which slows most the arm that sends the
        # most chunks.
        self._counts_reasoning = False

    def first_taken(self, candidates: Sequence[Capabilities]) -> Capabilities | None:
        for candidate in candidates:
            if self._takes(candidate):
                return self._amended(candidate)
        return None

    def _amended(self, candidate: Capabilities) -> Capabilities:
        amended = replace(candidate, limit_field=self._limit_field)
        return amended.without_running_usage() if self._counts_reasoning else amended

    def _takes(self, candidate: Capabilities) -> bool:
        settings = replace(self._settings, capabilities=self._amended(candidate))
        record = _first_reply(self._endpoint, settings, self._timeout_s)
        if record.error not in ("http_400", "http_422"):
            self._counts_reasoning = record.reasoning_tokens is not None
            return True
        self.refusal = record.message
        for name in self._untried_limit_fields:
            if name in str(record.message):
                self._untried_limit_fields.remove(name)
                self._limit_field = name
                return self._takes(candidate)
        return False


def _first_reply(endpoint: Endpoint, settings: Settings, timeout_s: float) -> Record:
    """Sends the probe, and finds out whether the API's routes begin with /v1."""
    load = Load(endpoint, settings, [_PROBE], timeout_s=timeout_s)
    record = _probe_with_key_if_asked(load)
    if record.error in _NOT_FOUND and endpoint.may_lack_v1:
        endpoint.has_v1 = False
        bare_record = _probe_with_key_if_asked(load)
        if bare_record.error in (None, "http_400", "http_401", "http_403", "http_422"):
            record = bare_record
        else:
            endpoint.has_v1 = True
    endpoint.may_lack_v1 = False
    _require_api(endpoint, settings, record)
    return record


def _probe_with_key_if_asked(load: Load) -> Record:
    record = probe(load)
    status = (record.error or "").removeprefix("http_")
    if status.isdigit() and load.endpoint.unlock_key(int(status), record.message or ""):
        return probe(load)
    return record


def _require_api(endpoint: Endpoint, settings: Settings, record: Record) -> None:
    """Raises for the failures that no choice of fields can mend."""
    kind = record.error or ""
    message = str(record.message)
    url = endpoint.address(settings.codec.route)
    if kind == "connect":
        raise MeasureError(message)
    if kind in ("disconnected", "bad_http", "http_407"):
        raise MeasureError(endpoint.explain(message or kind))
    if kind in ("http_401", "http_403"):
        raise _credentials_error(endpoint, message)
    if kind.startswith("http_3"):
        raise MeasureError(f"{url} redirects ({message}), which would be timed too. Give the final URL.")
    if kind in _NOT_FOUND:
        raise MeasureError(
            f"{url} was not found for model '{settings.model}' ({message}). "
            f"Check the URL, the API, and the model's name against /v1/models.{_it_serves(endpoint)}"
        )
    if kind == "compressed":
        raise MeasureError(
            f"{url} cannot be timed: {message}. Turn off the gateway's compression of streams."
        )
    if kind in ("not_streamed", "too_large"):
        raise MeasureError(
            f"{url} cannot be timed: {message}. Check that the URL is the API's, and that the server and any "
            "gateway before it honour stream = true."
        )


def _credentials_error(endpoint: Endpoint, message: str) -> MeasureError:
    if endpoint.sends_key:
        return MeasureError(
            f"{endpoint.url} asked for a key, was sent OPENAI_API_KEY, and refused it ({message}). "
            "Set it to a key that the server accepts, or send the header that it wants."
        )
    return MeasureError(
        f"{endpoint.url} refused the credentials ({message}). Set OPENAI_API_KEY to a key that it accepts, "
        "or send the header that it wants."
    )


def _it_serves(endpoint: Endpoint) -> str:
    """A sentence that names the server's models, or nothing if it lists none."""
    models = served_models(endpoint, needed=False)
    return f" It serves {_names(models)}." if models else ""


def _names(models: list[ServedModel]) -> str:
    return ", ".join(model.id for model in models[:_MOST_NAMES])
