"""Untimed first contact: which model a server has, and which request fields it takes."""

import msgspec

from loadgen._endpoint import Endpoint
from loadgen._errors import InputError, MeasureError
from loadgen._load import Load
from loadgen._player import records_of
from loadgen._reply import server_message
from loadgen._request import ROUTES, Dialect, Request, Settings

_PROBE = Request(-1, "probe", "probe", "Name one colour.", 16)


class ServedModel(msgspec.Struct, frozen=True):
    id: str


class _Listing(msgspec.Struct):
    data: list[ServedModel]


def _refused(endpoint: Endpoint, message: str) -> MeasureError:
    return MeasureError(
        f"{endpoint.url} refused the credentials ({message}). Set OPENAI_API_KEY to a key that it accepts."
    )


def served_models(endpoint: Endpoint) -> list[ServedModel]:
    """Empty where the server does not list them."""
    status, body = endpoint.get("/v1/models")
    if status == 401:
        raise _refused(endpoint, endpoint.redact(server_message(body)))
    try:
        return msgspec.json.decode(body, type=_Listing).data
    except ValueError:
        return []


def only_model(endpoint: Endpoint, models: list[ServedModel], remedy: str) -> ServedModel:
    if len(models) == 1:
        return models[0]
    if not models:
        raise MeasureError(f"{endpoint.url}/v1/models lists no model. Check the URL, or {remedy}.")
    names = ", ".join(model.id for model in models[:20])
    raise InputError(f"{endpoint.url} serves several models ({names}): {remedy}.")


def negotiate(endpoint: Endpoint, settings: Settings, timeout_s: float) -> Settings:
    """Find the richest dialect that the server takes, so that no timed request needs a second try."""
    for dialect in sorted(Dialect, reverse=True):
        attempt = msgspec.structs.replace(settings, dialect=dialect, cache_salt="paircard")
        (record,) = records_of(Load(endpoint, attempt, [_PROBE], timeout_s=timeout_s))
        if record.error == "connect":
            raise MeasureError(str(record.message))
        if record.error in ("http_401", "http_403"):
            raise _refused(endpoint, str(record.message))
        if record.error in ("http_404", "http_405"):
            raise MeasureError(
                f"{endpoint.url}{ROUTES[settings.api]} was not found for model '{settings.model}' "
                f"({record.message}). Check the URL, the API, and the model's name against /v1/models."
            )
        if record.error not in ("http_400", "http_422"):
            return msgspec.structs.replace(settings, dialect=dialect)
    raise MeasureError(
        f"{endpoint.url} refuses even a plain request ({record.message}). Check the model and the sampling; "
        "a model with no chat template needs the completions API."
    )
