"""What it takes to get through to a server: headers, a private authority, a proxy."""

import base64
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import SplitResult, unquote, urlsplit

from paircard_loadgen.errors import InputError

# These frame the message, or would have the reply compressed and so held back.
_RESERVED_HEADERS = (
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "transfer-encoding",
    "upgrade",
)
_LARGEST_CA_BYTES = 16 << 20


def basic_credentials(parts: SplitResult) -> tuple[str, list[str]]:
    """A header's value for a URL's user and password, and the secrets in it."""
    password = unquote(parts.password or "")
    token = base64.b64encode(f"{unquote(parts.username or '')}:{password}".encode()).decode()
    return f"Basic {token}", [token, password]


def check_header(name: str, value: str) -> None:
    """Raises InputError for a header that cannot be sent. The message holds at most a valid name."""
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise InputError("A header's name is empty or holds a space or the like. Write 'Name: value'.")
    if name.lower() in _RESERVED_HEADERS:
        raise InputError(f"The header {name} would change how replies arrive. Leave it out.")
    if not (value and value.isascii() and value.isprintable()):
        raise InputError(f"The header {name} is empty, or holds a line break or non-ASCII. Set it again.")


def read_authority(path: Path) -> str:
    """Reads a CA file as text, so that a worker on another machine needs no file."""
    try:
        with path.expanduser().open("rb") as file:
            text = file.read(_LARGEST_CA_BYTES).decode("ascii", "ignore")
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, ValueError):
        raise InputError(f"{path} holds no certificate. Give the authority's, in PEM form.") from None
    except OSError as error:
        raise InputError(f"Cannot read the CA file {path}: {error.strerror}. Check the path.") from None
    return text


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    # This URL has no credentials.
    url: str
    with_credentials: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: list[str] = field(repr=False)

    @classmethod
    def at(cls, url: str) -> Self:
        try:
            parts = urlsplit(url.strip())
            port = parts.port or 80
            host = (parts.hostname or "").encode("idna").decode()
            if parts.scheme != "http" or not re.fullmatch(r"[\w.:%-]+", host) or parts.path.strip("/"):
                raise ValueError
        except ValueError:
            raise InputError(
                "The proxy's URL must be http://HOST:PORT, also for an https server. SOCKS is not supported."
            ) from None
        bare = f"http://{bracketed(host)}:{port}"
        if parts.username is None:
            return cls(host, port, url=bare, with_credentials=bare, headers={}, secrets=[])
        value, secrets = basic_credentials(parts)
        headers = {"Proxy-Authorization": value}
        return cls(host, port, url=bare, with_credentials=url.strip(), headers=headers, secrets=secrets)


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
