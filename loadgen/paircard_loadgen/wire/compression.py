"""A body that a gateway compressed, although the request asked for none."""

import zlib
from collections.abc import Iterator

from paircard_loadgen.wire.sse import StreamError

_READABLE = ("gzip", "x-gzip", "deflate")
# With this window size, zlib tells gzip from deflate by the first bytes.
_EITHER_FORMAT = zlib.MAX_WBITS + 32
# A few bytes can unpack to gigabytes, so the caller gets pieces and may stop after any.
_PIECE_BYTES = 65536


def codings_in(header: bytes) -> list[str]:
    """The compressions that a Content-Encoding or Transfer-Encoding header names."""
    names = (name.strip() for name in header.decode(errors="replace").lower().split(","))
    return [name for name in names if name not in ("", "identity", "none", "utf-8", "chunked")]


class Decompressor:
    def __init__(self, codings: list[str]) -> None:
        self._coding = " and ".join(codings)[:40]
        self._zlib = zlib.decompressobj(_EITHER_FORMAT)

    def pieces(self, data: bytes) -> Iterator[bytes]:
        """All that can be unpacked now that `data` has come."""
        if self._coding not in _READABLE:
            raise StreamError(f"the reply is compressed with {self._coding}, which paircard does not read")
        while True:
            if self._zlib.eof:  # Several packed parts may follow each other.
                self._zlib = zlib.decompressobj(_EITHER_FORMAT)
            try:
                piece = self._zlib.decompress(data, _PIECE_BYTES)
            except zlib.error:
                raise StreamError(f"the reply's compression is not valid {self._coding}") from None
            yield piece
            data = self._zlib.unused_data if self._zlib.eof else self._zlib.unconsumed_tail
            if not data and len(piece) < _PIECE_BYTES:
                return
