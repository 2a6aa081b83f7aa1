"""A result's settings and journal as they may be passed on: without the user's text, paths and addresses."""

import re
from pathlib import PurePosixPath
from typing import Any

from paircard.evidence.header import RunHeader
from paircard.evidence.private import WITHHELD
from paircard_loadgen import without_secrets
from paircard_servers import Exchange, scrub

_URL = re.compile(r"\b(\w{1,16})://[^\s\"']*[^\s\"'.,;:)]")
# The folders of a path within a sentence. A snapshot of the hub's cache keeps those that name its model.
_FOLDERS = re.compile(r"(?<![\w/:])(?:~|<\w+>|\.\.?)?(?:/(?!models--)[^\s/\"',;:]+)*/(?=[^\s/])")
_PATH = re.compile(r"(~|<\w+>|\.\.?)?/[^\n]*")
_PATH_KEYS = ("file", "trace", "python", "ca_file")
# These quote a file's titles and fields, or a server's log.
_DROPPED_LISTS = ("prompt_notes", "warnings")
# An engine's or a server's own words may quote a request.
_WITHHELD_KEYS = ("instruction", "said", "failure", "error")


class PublicView:
    def __init__(self, header: RunHeader) -> None:
        local = [pin.model for pin in header.pins.values() if pin.files and not pin.revision]
        files = [path for one in header.traffic.workload for path in (one.file, one.trace) if path]
        # Relative paths cannot be told from hub ids or prose by their form, so the known ones are listed.
        self._paths = sorted((path for path in (*local, *files) if "/" in path), key=len, reverse=True)

    def of(self, value: Any) -> Any:
        """For any JSON value. An older release may have saved a secret in it."""
        return self._shown(without_secrets(value), "")

    def _shown(self, value: Any, key: str) -> Any:
        if key in ("body", "extra") and isinstance(value, dict):
            return {name: one if isinstance(one, int | float) else WITHHELD for name, one in value.items()}
        if isinstance(value, dict):
            return {name: self._shown(member, name) for name, member in value.items()}
        if isinstance(value, list):
            if key == "checks":
                value = [one for one in value if (one["status"], one["code"]) != ("note", "prompt_file")]
            return [] if key in _DROPPED_LISTS else [self._shown(member, key) for member in value]
        return self._text(value, key) if isinstance(value, str) else value

    def _text(self, text: str, key: str) -> str:
        is_template = key == "args" and re.search(r"\n|\{[{%]", text)
        if key in (*_WITHHELD_KEYS, "stop") or is_template:
            return WITHHELD
        text = _URL.sub(r"\1://withheld", scrub(text))
        for path in self._paths:
            text = text.replace(path, PurePosixPath(path).name)
        is_plain_value = key == "args" and not re.search("^-|[{]|://", text)
        if (key in _PATH_KEYS or is_plain_value or _PATH.fullmatch(text)) and "models--" not in text:
            return PurePosixPath(text).name or text
        return _FOLDERS.sub("", text)

    def exchange(self, exchange: Exchange) -> Exchange:
        """It keeps what the gate on formats asks: fields, finish reasons, usage, and whether it had text."""
        request = self.of({key: value for key, value in exchange.request.items() if key != "stop"})
        if stops := exchange.request.get("stop"):
            request["stop"] = ["x" if any(stop in exchange.text() for stop in stops) else "y"]
        text = "x" if exchange.text(("content", "reasoning", "reasoning_content")) else ""
        replies = [
            self.of({key: reply[key] for key in ("id", "object", "model", "usage") if key in reply})
            | {
                "choices": [
                    {"finish_reason": c.get("finish_reason"), "text": text}
                    for c in reply.get("choices") or []
                ]
            }
            for reply in exchange.replies
        ]
        return Exchange(request, replies, exchange.error and WITHHELD)
