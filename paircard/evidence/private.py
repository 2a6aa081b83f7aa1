"""Keeping prompts and replies out of a result, while all that the gates ask of them survives."""

import base64
import hashlib
import secrets
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from paircard.evidence.replies import defect_of, ends_in_loop, ran_past_stop, reply_parts, shows_marker
from paircard_loadgen import Record, Request, Sampling, joined_fields

WITHHELD = "<private>"
_BLOCK = 8
# The client words these itself. Any other message may quote the request or the reply.
_OWN_WORDS = ("connect", "disconnected", "timeout", "truncated", "too_large", "not_streamed", "empty")
_CJK = 0x4E00


class Mask:
    """Its key is never saved, so no guess at a text can be tested against the result."""

    def __init__(self, sampling: Sampling, body: Mapping[str, Any]) -> None:
        self._key, self._sampling, self._body = secrets.token_bytes(32), sampling, body
        # What the gates ask of requests that have stop strings, tools or a format of their own.
        self._asked: dict[int, Request] = {}

    def request(self, request: Request, kind: str) -> Request:
        """Different prompts stay different, so that `compare` never takes two files for one."""
        content = msgspec.json.encode([request.prompt, request.messages, request.extra])
        digest = hashlib.blake2b(content, key=self._key, digest_size=12).hexdigest()
        if request.stop is not None or request.extra:
            self._asked[request.id] = replace(request, prompt="", messages=None)
        kept = {name: getattr(request, name) for name in ("turn", "think_s", "sampling", "cache", "model")}
        prompt, stop = f"{WITHHELD} {digest}", request.stop and (WITHHELD,)
        return Request(request.id, request.workload, kind, prompt, request.max_tokens, stop=stop, **kept)

    def blank(self, record: Record) -> Record:
        """For a reply that is compared with no other. It is cheap enough for the timed loop."""
        message = WITHHELD if record.message and record.error not in _OWN_WORDS else record.message
        return replace(record, message=message, text="", tool_calls=[], token_ids=[], logprobs=[])

    def comparable(self, record: Record) -> Record:
        """Two replies to one request still show whether they differ, and in which block or token first."""
        request = self._asked.get(record.request) or Request(record.request, "", "", "", 0)
        return replace(
            self.blank(record),
            looping=ends_in_loop(record),
            marker=shows_marker(record),
            past_stop=ran_past_stop(record, request.stops(self._sampling)),
            defect=defect_of(record, joined_fields(self._body, request.extra)),
            part_hashes=[part and self._hash(part) for part in reply_parts(record)],
            text=self._text(record),
            token_ids=[self._token(record, at, token) for at, token in enumerate(record.token_ids)],
            logprobs=[
                {self._token(record, at, token): value for token, value in top.items()}
                for at, top in enumerate(record.logprobs)
            ],
        )

    def _hash(self, text: str) -> str:
        return hashlib.blake2b(text.encode(errors="surrogatepass"), key=self._key, digest_size=8).hexdigest()

    def _text(self, record: Record) -> str:
        chain, blocks = hashlib.blake2b(b"%d/" % record.request, key=self._key, digest_size=8), []
        for at in range(0, len(record.text), _BLOCK):
            block = record.text[at : at + _BLOCK]
            chain.update(block.encode(errors="surrogatepass"))
            digest = chain.digest()
            masked = base64.b64encode(digest[:6]).decode()[: len(block)]
            if len(block) < 4:  # So few letters would too often be equal by chance.
                masked = masked[:-1] + chr(_CJK + int.from_bytes(digest[6:]) % 2**14)
            blocks.append(masked)
        return "".join(blocks)

    def _token(self, record: Record, at: int, token: int) -> int:
        data = b"%d:%d:%d" % (record.request, at, token)
        return int.from_bytes(hashlib.blake2b(data, key=self._key, digest_size=4).digest())
