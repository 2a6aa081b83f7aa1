"""Images in requests: finding them, guessing what they cost, and making seeded ones."""

import base64
import functools
import hashlib
import io
import math
import re
import struct
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from paircard_loadgen import Request, without_secrets

# Models differ, and only a server can count. Many give a token to a square of about 28 pixels, some give
# every image a few hundred, and nearly all scale a large one down.
_PIXELS_PER_TOKEN = 28 * 28
_FEWEST_TOKENS = 256
_MOST_TOKENS = 16_384
_UNKNOWN_TOKENS = 1024
# A file tells its size within this many characters of base64, even after a photograph's metadata.
_HEAD_CHARS = 1 << 18
SAVED_IMAGES = "evidence/images/"
_IMAGE = "image_url"
_MEDIA = (_IMAGE, "video_url", "audio_url")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SEEDED_MARK = b"Software\0paircard"
_DEFLATE_BLOCK = 65_535
# Rows and turns that follow each other often have the same images.
_MOST_CACHED = 64


def _url_of(part: Any, key: str) -> str | None:
    media = part.get(key) if isinstance(part, dict) else None
    url = media.get("url") if isinstance(media, dict) else media
    return url if isinstance(url, str) else None


def image_urls(request: Request, keys: Sequence[str] = (_IMAGE,)) -> Iterator[str]:
    for message in request.messages or []:
        if isinstance(content := message.get("content"), list):
            yield from filter(None, (_url_of(part, key) for part in content for key in keys))


def with_image_urls(request: Request, new_url: Callable[[str], str], keys: Sequence[str] = _MEDIA) -> Request:
    """The request with the URL of each image replaced, and by default that of each video and sound too."""

    def new_part(part: Any) -> Any:
        for key in keys:
            if url := _url_of(part, key):
                media = part[key]
                part = part | {
                    key: media | {"url": new_url(url)} if isinstance(media, dict) else new_url(url)
                }
        return part

    def new_message(message: dict[str, Any]) -> dict[str, Any]:
        content = message.get("content")
        return message | {"content": list(map(new_part, content))} if isinstance(content, list) else message

    if not (request.messages and any(image_urls(request, keys))):
        return request
    return replace(request, messages=list(map(new_message, request.messages)))


def image_bytes(url: str, most_chars: int | None = None) -> bytes | None:
    """The file that a data URL holds, or its beginning. None for any other URL."""
    start = url.find(";base64,", 0, 200) + len(";base64,")
    if not url.startswith("data:") or start < len(";base64,"):
        return None
    try:
        return base64.b64decode(url[start : most_chars and start + most_chars], validate=True)
    except ValueError:
        return None


class PromptSize(NamedTuple):
    """What can be told of a prompt with no tokenizer."""

    # Of all that is sent but the images.
    text_bytes: int
    # A guess, good for ranking prompts and for sizing a cache. It is 0 only with no image.
    image_tokens: int

    @classmethod
    def of(cls, request: Request) -> "PromptSize":
        bare = with_image_urls(request, lambda _: "", keys=[_IMAGE])
        text_bytes = len(msgspec.json.encode([bare.prompt, bare.messages, bare.extra]))
        return cls(text_bytes, sum(map(_guessed_tokens, image_urls(request))))


def _tokens_for_pixels(width: int, height: int) -> int:
    return min(max(width * height // _PIXELS_PER_TOKEN, _FEWEST_TOKENS), _MOST_TOKENS)


@functools.lru_cache(maxsize=_MOST_CACHED)
def _guessed_tokens(url: str) -> int:
    from PIL import Image

    head = io.BytesIO(image_bytes(url, _HEAD_CHARS) or b"")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(head, formats=("PNG", "JPEG", "GIF")) as image,
        ):
            return _tokens_for_pixels(*image.size)
    except Image.DecompressionBombError:
        return _MOST_TOKENS
    except (OSError, ValueError):
        return _UNKNOWN_TOKENS


class SeededImages(NamedTuple):
    """Noise of two colours. At a bit for each pixel it is about as large as a JPEG, and quick to make."""

    width: int
    height: int
    per_request: int

    @property
    def guessed_tokens(self) -> int:
        return self.per_request * _tokens_for_pixels(self.width, self.height)

    def added_to(self, request: Request, key: str) -> Request:
        """They go before the text of the first user turn. They follow from the key alone."""
        messages = list(request.messages or [{"role": "user", "content": request.prompt}])
        first = next((at for at, message in enumerate(messages) if message["role"] == "user"), 0)
        content = messages[first].get("content") or ""
        texts = content if isinstance(content, list) else [{"type": "text", "text": content}]
        urls = (_noise_url(self.width, self.height, f"{key}/{number}") for number in range(self.per_request))
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        messages[first] = messages[first] | {"content": [*images, *texts]}
        return replace(request, prompt="", messages=messages)


@functools.lru_cache(maxsize=_MOST_CACHED)
def _noise_url(width: int, height: int, key: str) -> str:
    """It is written by hand, since a library's bytes may change with its version or its zlib's."""
    row_bytes = 1 + math.ceil(width / 8)
    rows = bytearray(hashlib.shake_128(key.encode()).digest(row_bytes * height))
    rows[::row_bytes] = bytes(height)  # Each row begins with its filter, which is none.
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 1, 3, 0, 0, 0),
        b"tEXt": _SEEDED_MARK,
        b"PLTE": hashlib.sha256(key.encode()).digest()[:6],
        b"IDAT": _uncompressed_zlib(bytes(rows)),
        b"IEND": b"",
    }
    file = _PNG_SIGNATURE + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
    return f"data:image/png;base64,{base64.b64encode(file).decode()}"


def _uncompressed_zlib(data: bytes) -> bytes:
    pieces = [b"\x78\x01"]
    for start in range(0, len(data), _DEFLATE_BLOCK):
        block = data[start : start + _DEFLATE_BLOCK]
        is_last = start + _DEFLATE_BLOCK >= len(data)
        pieces += [struct.pack("<BHH", is_last, len(block), len(block) ^ 0xFFFF), block]
    return b"".join([*pieces, struct.pack(">I", zlib.adler32(data))])


def saved_image_url(url: str) -> str:
    """What stands for a URL in a result. For a data URL it is a file beside the requests, named by a hash.

    Any other loses its password or its signature, which would open the user's storage to a reader.
    """
    head = image_bytes(url, most_chars=80)
    if head is None:
        return url if url.startswith("data:") else str(without_secrets(url))
    digest = hashlib.sha256(url.encode()).hexdigest()
    if _SEEDED_MARK in head:  # It follows from the seed, so there is no file.
        return f"seeded:{digest}"
    kind = re.match(r"data:image/(png|jpeg|gif|webp|bmp|tiff);", url)
    return f"{SAVED_IMAGES}{digest}.{kind[1] if kind else 'bin'}"
