"""Keeping a private run's text unreadable in the temporary files that a load needs."""

import base64
import hashlib
import os

_NONCE_BYTES = 16


def encrypt(data: bytes, key: bytes | None) -> bytes:
    """Gives one line of ASCII. With no key, the data stay as they are."""
    if key is None:
        return data
    nonce = os.urandom(_NONCE_BYTES)
    return base64.b64encode(nonce + _masked(data, key + nonce))


def decrypt(line: bytes, key: bytes | None) -> bytes:
    if key is None:
        return line
    data = base64.b64decode(line)
    return _masked(data[_NONCE_BYTES:], key + data[:_NONCE_BYTES])


def _masked(data: bytes, seed: bytes) -> bytes:
    """A stream cipher whose key stream is SHAKE-256 of the seed. Doing it twice gives the data back."""
    stream = hashlib.shake_256(seed).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
