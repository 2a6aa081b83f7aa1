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
# These lists quote a file's titles and fields, a server's log, or answers.
_DROPPED_LISTS = ("prompt_notes", "warnings", "passages")
# These hold the user's words, or an engine's or a server's, which may quote a request.
_WITHHELD_KEYS = ("instruction", "stop", "said", "failure", "error")


class PublicView:
    """Rewrites the JSON values of one result so that they may be passed on."""

    def __init__(self, header: RunHeader) -> None:
        local_models = [pin.model for pin in header.pins.values() if pin.files and not pin.revision]
        input_files = [
            path for workload in header.traffic.workload for path in (workload.file, workload.trace) if path
        ]
        # Relative paths cannot be told from hub ids or prose by their form, so the known ones are listed.
        paths = (path for path in (*local_models, *input_files) if "/" in path)
        self._known_paths = sorted(paths, key=len, reverse=True)

    def of(self, value: Any) -> Any:
        """The public form of any JSON value. Secrets go too, since an older release may have saved one."""
        return self._public_value(without_secrets(value), key="")

    def _public_value(self, value: Any, key: str) -> Any:
        """`key` is the one under which the value, or the list that holds it, was saved."""
        if key in ("body", "extra") and isinstance(value, dict):
            return {
                name: member if isinstance(member, int | float) else WITHHELD
                for name, member in value.items()
            }
        if isinstance(value, dict):
            return {name: self._public_value(member, name) for name, member in value.items()}
        if isinstance(value, list):
            if key in _DROPPED_LISTS:
                return []
            if key == "checks":
                value = [
                    check for check in value if (check["status"], check["code"]) != ("note", "prompt_file")
                ]
            return [self._public_value(member, key) for member in value]
        return self._public_text(value, key) if isinstance(value, str) else value

    def _public_text(self, text: str, key: str) -> str:
        is_chat_template = key == "args" and re.search(r"\n|\{[{%]", text)
        if key in _WITHHELD_KEYS or is_chat_template:
            return WITHHELD
        text = _URL.sub(r"\1://withheld", scrub(text))
        for path in self._known_paths:
            text = text.replace(path, PurePosixPath(path).name)
        is_value_of_flag = key == "args" and not re.search("^-|[{]|://", text)
        may_be_path = key in _PATH_KEYS or is_value_of_flag or _PATH.fullmatch(text)
        if may_be_path and "models--" not in text:
            return PurePosixPath(text).name or text
        return _FOLDERS.sub("", text)

    def exchange(self, exchange: Exchange) -> Exchange:
        """It keeps what the gate on formats asks: fields, finish reasons, usage, and whether it had text."""
        request = self.of({key: value for key, value in exchange.request.items() if key != "stop"})
        if stops := exchange.request.get("stop"):
            # Any text becomes "x", so the stop string is in the reply just if it was before.
            request["stop"] = ["x" if any(stop in exchange.text() for stop in stops) else "y"]
        text = "x" if exchange.text(("content", "reasoning", "reasoning_content")) else ""
        replies = [self._public_reply(reply, text) for reply in exchange.replies]
        return Exchange(request, replies, exchange.error and WITHHELD)

    def _public_reply(self, reply: dict[str, Any], text: str) -> Any:
        public = self.of({key: reply[key] for key in ("id", "object", "model", "usage") if key in reply})
        public["choices"] = [
            {"finish_reason": choice.get("finish_reason"), "text": text}
            for choice in reply.get("choices") or []
        ]
        return public
