"""OpenAI's request bodies: bare, or wrapped as a gateway's log or a batch file has them."""

import re
from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files import fields
from paircard_workloads.files.logs.call import (
    Call,
    Outcome,
    Row,
    by_letters,
    first_filled,
    is_json_text,
    letters,
    object_in,
)
from paircard_workloads.files.notes import Notes
from paircard_workloads.files.unsent import note_stray_settings

WRAPPERS = ("body", "requestbody", "request", "payload")
TIMES = ("starttime", "startedat", "requesttime", "timestamp", "time", "ts", "createdat", "created")
_ROUTES = ("path", "route", "endpoint", "url", "uri", "requesturi")
_STATUSES = ("statuscode", "status", "httpstatus")
_ANSWER_TOKENS = ("completiontokens", "outputtokens", "outputlength")
# These say how the row came to be logged, and are no part of its request.
_ENVELOPE = (*TIMES, *_ROUTES, *_STATUSES, "method", "error")
# A row may have these beside its body.
_BESIDE_A_BODY = (*fields.SYSTEM, *fields.REQUEST_SETTINGS, "kind", "category", "model")
_GENERATING_ROUTE = re.compile(r"(^|/)(completions|responses)/?(\?|$)")
# Those of Anthropic, Ollama, Gemini, SageMaker and the engines themselves.
_ROUTE_OF_ANOTHER_API = re.compile(
    r"(/v1/messages|/api/chat|[gG]enerateContent|/invocations|/generate(_stream)?)/?(\?|$)"
)
_FAILURE = re.compile(r"[3-5]\d\d\b|0$|fail|err|time[d_ ]*out|cancel|abort|reject|false", re.IGNORECASE)


def route_outcome(route: Any) -> Outcome:
    """A route is a path or a URL, perhaps within a request line such as `POST /v1/responses HTTP/1.1`."""
    path = str(route).partition(" HTTP/")[0].strip()
    if route is None or _GENERATING_ROUTE.search(path):
        return Outcome.ANSWERED
    return Outcome.OTHER_API if _ROUTE_OF_ANOTHER_API.search(path) else Outcome.OTHER_ROUTE


def joint_outcome(of_route: Outcome, of_status: Outcome) -> Outcome:
    """A call of another API is a missing load only if it succeeded."""
    return of_route if of_route == Outcome.OTHER_ROUTE else of_status or of_route


def status_outcome(status: Any) -> Outcome:
    return Outcome.FAILED if _FAILURE.match(str(status).strip()) else Outcome.ANSWERED


def is_completions_route(route: Any) -> bool:
    return bool(re.search("(?<!chat)/completions", str(route)))


def has_prompt(row: Row) -> bool:
    return any(fields.field_of(key) in fields.PROMPT_SOURCES and fields.is_filled(row[key]) for key in row)


def is_gateway_row(row: Row) -> bool:
    """Whether it wraps a body, or has a time and tells how it was routed or ended."""
    values = by_letters(row)
    if has_prompt(row):
        is_routed = str(first_filled(values, *_ROUTES)).startswith("/v1/")
        is_timed = first_filled(values, *TIMES) is not None
        return is_routed or (is_timed and first_filled(values, *_STATUSES) is not None)
    body, _ = _unwrapped(values)
    return has_prompt(body)


def gateway_call(row: Row) -> Call:
    """It takes any row. One that holds no request gives a body with no prompt."""
    values = by_letters(row)
    is_bare = has_prompt(row)
    try:
        body, envelope = (row, values) if is_bare else _unwrapped(values)
    except InputError as error:
        return _unreadable_call(values, error)
    route = first_filled(envelope, *_ROUTES)
    if is_bare and "/v1/" not in str(route) and "/chat/" not in str(route):
        route = None  # A data set's `url` is where its text came from.

    def request(notes: Notes) -> Row:
        if is_bare:
            return {key: value for key, value in row.items() if letters(key) not in _ENVELOPE}
        wanted = set(_BESIDE_A_BODY) - {*fields.OUTPUT_LENGTH, *map(fields.field_of, body)}
        beside = {key: value for key, value in row.items() if fields.field_of(key) in wanted}
        others = {key: value for key, value in row.items() if letters(key) not in WRAPPERS}
        note_stray_settings(others, sent=beside | body, notes=notes)
        return beside | body

    return Call(
        body=request,
        time=first_filled(envelope, *TIMES),
        outcome=_outcome(envelope, route, body),
        answer_tokens=_answer_tokens(envelope),
        is_exact=not is_bare,
        is_completion=is_completions_route(route) or (not is_bare and route is None and "prompt" in body),
    )


def _unreadable_call(values: Row, error: InputError) -> Call:
    """A client may have sent a broken body, and been refused. It is a fault only in a row that is played."""

    def refuse(_: Notes) -> Row:
        raise error

    wrapper = first_filled(values, *WRAPPERS)
    envelope = by_letters(wrapper) | values if isinstance(wrapper, dict) else values
    outcome = _outcome(envelope, first_filled(envelope, *_ROUTES), body={})
    return Call(refuse, first_filled(envelope, *TIMES), outcome)


def _unwrapped(values: Row) -> tuple[Row, Row]:
    """The body, and all that stands around it. A `request` may hold a route and a `body` in turn."""
    wrapper = first_filled(values, *(name for name in WRAPPERS if _may_be_object(values.get(name))))
    inner = object_in(wrapper, "request")
    if has_prompt(inner) or not inner:
        return inner, values
    inner_values = by_letters(inner)
    return object_in(first_filled(inner_values, *WRAPPERS), "body"), inner_values | values


def _may_be_object(value: Any) -> bool:
    return isinstance(value, dict) or is_json_text(value)


def _response(envelope: Row) -> Row:
    """One that is kept as text is not parsed, since logs cut it short and it may be a stream."""
    response = envelope.get("response")
    return response if isinstance(response, dict) else {}


def _outcome(envelope: Row, route: Any, body: Row) -> Outcome:
    method = str(envelope.get("method") or "POST").strip().upper()
    is_embedding = "encoding_format" in body or "dimensions" in body
    if method in ("GET", "HEAD", "OPTIONS", "DELETE") or is_embedding:
        return Outcome.OTHER_ROUTE
    response = by_letters(_response(envelope))
    of_status = status_outcome(first_filled(response | envelope, *_STATUSES))
    if str(first_filled(response | envelope, "error")).lower() not in ("none", "null", "false", "0"):
        of_status = Outcome.FAILED
    return joint_outcome(route_outcome(route), of_status)


def _answer_tokens(envelope: Row) -> Any:
    response = _response(envelope)
    reply = response["body"] if isinstance(response.get("body"), dict) else response
    usage = reply.get("usage") or envelope.get("usage")
    return first_filled(by_letters(usage) if isinstance(usage, dict) else envelope, *_ANSWER_TOKENS)
