"""`workload.fields`: the user says where a row keeps each thing, in place of what its layout would give."""

import contextlib
import dataclasses
from collections.abc import Container, Mapping
from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files import fields
from paircard_workloads.files.logs.call import Call, Outcome, Row, decoded, is_json_text, required_object
from paircard_workloads.files.logs.gateway import (
    is_completions_route,
    joint_outcome,
    route_outcome,
    status_outcome,
)
from paircard_workloads.files.notes import Notes, quoted
from paircard_workloads.files.unsent import forget_stray_settings

_OF_THE_OUTCOME = ("timestamp", "status", "route", "output_length")
_OF_THE_CALL = ("request", *_OF_THE_OUTCOME)
_PROMPTS = ("messages", "prompt", "input")
_OF_THE_REQUEST = (*_PROMPTS, "system", "max_tokens", "stop", "kind", "model", *fields.SAMPLING)
MAPPED_FIELDS = (*_OF_THE_CALL, *_OF_THE_REQUEST, *fields.PASSED_THROUGH)
_ALIASES = {
    "max_tokens": fields.MAX_TOKENS,
    "stop": fields.STOP,
    "system": fields.SYSTEM,
    "kind": ("category",),
}


class FieldMap:
    def __init__(self, paths: Mapping[str, str]) -> None:
        self._paths = paths
        self._found: set[str] = set()

    def applied_to(self, call: Call, row: Row) -> Call:
        if not self._paths:
            return call
        for name in self._paths.keys() - self._found:
            with contextlib.suppress(InputError):  # The request of a failed call may be broken.
                if _member(row, self._paths[name]) is not None:
                    self._found.add(name)
        values = self._values(row, _OF_THE_OUTCOME)
        outcome = joint_outcome(route_outcome(values.get("route")), status_outcome(values.get("status")))
        # A mapped field outranks the one that the layout would have read in its place.
        is_replaced = (
            "route" if call.outcome in (Outcome.OTHER_ROUTE, Outcome.OTHER_API) else "status"
        ) in values
        return dataclasses.replace(
            call,
            body=lambda notes: _request(call, self._values(row, MAPPED_FIELDS), notes),
            time=values.get("timestamp", call.time),
            outcome=outcome or (Outcome.ANSWERED if is_replaced else call.outcome),
            answer_tokens=values.get("output_length", call.answer_tokens),
            is_completion=is_completions_route(values["route"]) if "route" in values else call.is_completion,
        )

    def _values(self, row: Row, names: Container[str]) -> Row:
        return {name: _member(row, path) for name, path in self._paths.items() if name in names}

    def require_all_found(self) -> None:
        """To be called after the last row. A misspelt path would otherwise lose its field silently."""
        for name, path in self._paths.items():
            if name not in self._found:
                raise InputError(
                    f"no row has {quoted(path)}, which is given as the field '{name}'. Correct that path."
                )


def _request(call: Call, values: Row, notes: Notes) -> Row:
    mapped = dict(required_object(values.get("request"), "request"))
    mapped |= {name: value for name, value in values.items() if name not in _OF_THE_CALL}
    replaced = {alias for name in mapped for alias in (name, *_ALIASES.get(name, ()))}
    if not replaced.isdisjoint(_PROMPTS):
        replaced.update(fields.PROMPT_SOURCES)
    unmapped = {key: value for key, value in call.body(notes).items() if fields.field_of(key) not in replaced}
    forget_stray_settings(replaced, notes)
    return unmapped | mapped


def _member(value: Any, path: str) -> Any:
    """Follows a path such as `request.messages.0`. A key may itself have dots, and text may spell JSON."""
    if is_json_text(value):
        value = decoded(value, path)
    if isinstance(value, list):
        value = {str(index): member for index, member in enumerate(value)}
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    keys = [key for key in value if path.startswith(f"{key}.")]
    if not keys:
        return None
    key = max(keys, key=len)
    return _member(value[key], path.removeprefix(f"{key}."))
