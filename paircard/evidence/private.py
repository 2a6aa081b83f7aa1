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
# Text is masked in blocks of so many characters.
_BLOCK_CHARS = 8
# The client words the messages of these errors itself. Any other may quote the request or the reply.
_ERRORS_IN_CLIENT_WORDS = (
    "connect", "disconnected", "timeout", "truncated", "too_large", "not_streamed", "empty",
)  # fmt: skip
# From this code point on, 2**14 characters in a row are all printable.
_FIRST_CJK = 0x4E00


class Mask:
    """Replaces text by keyed hashes. The key is never saved, so no guess at a text can be tested."""

    def __init__(self, sampling: Sampling, body: Mapping[str, Any]) -> None:
        self._key = secrets.token_bytes(32)
        self._sampling = sampling
        self._body = body
        # The requests that have stop strings, tools or a format of their own, without their prompts.
        self._special_requests: dict[int, Request] = {}

    def request(self, request: Request, kind: str) -> Request:
        """The request without its text. Different prompts stay different, so `compare` tells files apart."""
        content = msgspec.json.encode([request.prompt, request.messages, request.extra, request.model])
        digest = hashlib.blake2b(content, key=self._key, digest_size=12).hexdigest()
        if request.stop is not None or request.extra:
            self._special_requests[request.id] = replace(request, prompt="", messages=None)
        return Request(
            id=request.id,
            workload=request.workload,
            kind=kind,
            prompt=f"{WITHHELD} {digest}",
            max_tokens=request.max_tokens,
            stop=request.stop and (WITHHELD,),
            turn=request.turn,
            think_s=request.think_s,
            cache=request.cache,
            sampling=request.sampling,
        )

    def blank(self, record: Record) -> Record:
        """The record with no reply, for one that is compared with no other. It is cheap enough for a load."""
        may_quote = record.message and record.error not in _ERRORS_IN_CLIENT_WORDS
        message = WITHHELD if may_quote else record.message
        return replace(
            record, message=message, text="", tool_calls=[], token_ids=[], logprobs=[], prompt_token_ids=[]
        )

    def comparable(self, record: Record) -> Record:
        """The record with a masked reply, and with all that the gates would have found in its text.

        Two replies to one request still show whether they differ, and in which block or token first.
        """
        plain_request = Request(record.request, workload="", kind="", prompt="", max_tokens=0)
        request = self._special_requests.get(record.request, plain_request)
        return replace(
            self.blank(record),
            looping=ends_in_loop(record),
            marker=shows_marker(record),
            past_stop=ran_past_stop(record, request.stops(self._sampling)),
            defect=defect_of(record, joined_fields(self._body, request.extra)),
            part_hashes=[part and self._hash(part) for part in reply_parts(record)],
            text=self._masked_text(record),
            token_ids=[
                self._masked_token(record, position, token) for position, token in enumerate(record.token_ids)
            ],
            logprobs=[
                {self._masked_token(record, position, token): logprob for token, logprob in likeliest.items()}
                for position, likeliest in enumerate(record.logprobs)
            ],
        )

    def _hash(self, text: str) -> str:
        return hashlib.blake2b(text.encode(errors="surrogatepass"), key=self._key, digest_size=8).hexdigest()

    def _masked_text(self, record: Record) -> str:
        """A text of the same length, in which each block is a hash of all the text up to its end."""
        running_hash = hashlib.blake2b(b"%d/" % record.request, key=self._key, digest_size=8)
        masked_blocks = []
        for start in range(0, len(record.text), _BLOCK_CHARS):
            block = record.text[start : start + _BLOCK_CHARS]
            running_hash.update(block.encode(errors="surrogatepass"))
            digest = running_hash.digest()
            masked = base64.b64encode(digest[:6]).decode()[: len(block)]
            if len(block) < 4:  # So few letters would too often be equal by chance.
                masked = masked[:-1] + chr(_FIRST_CJK + int.from_bytes(digest[6:]) % 2**14)
            masked_blocks.append(masked)
        return "".join(masked_blocks)

    def _masked_token(self, record: Record, position: int, token: int) -> int:
        data = b"%d:%d:%d" % (record.request, position, token)
        return int.from_bytes(hashlib.blake2b(data, key=self._key, digest_size=4).digest())
