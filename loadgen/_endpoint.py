"""A server's address, credentials and TLS. Proxy variables are ignored: a proxy would distort timings."""

import base64
import http.client
import re
import ssl
from functools import cached_property
from urllib.parse import quote, unquote, urlsplit

import msgspec

from loadgen._errors import InputError, MeasureError


class Endpoint:
    def __init__(self, url: str, api_key: str | None = None) -> None:
        try:
            parts = urlsplit(url.strip())
            port, host = parts.port, (parts.hostname or "").encode("idna").decode()
            if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:%-]+", host) or parts.query:
                raise ValueError
        except ValueError:
            # The URL is not echoed: it may hold a password.
            raise InputError(
                "The server's URL must start with http:// or https://, name a host and have no query, "
                "for example http://127.0.0.1:8000."
            ) from None
        self.host = host
        self.secure = parts.scheme == "https"
        self.port = port or (443 if self.secure else 80)
        self.prefix = re.sub(r"(/v1(/chat/completions|/completions)?)?/*$", "", quote(parts.path, "/%:@"))
        self._authority = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
        self.url = f"{parts.scheme}://{self._authority}{self.prefix}"
        self.headers: dict[str, str] = {}
        self._secrets: list[str] = []
        if parts.username is not None:
            password = unquote(parts.password or "")
            token = base64.b64encode(f"{unquote(parts.username)}:{password}".encode()).decode()
            self.headers["Authorization"], self._secrets = f"Basic {token}", [token, password]
        elif key := (api_key or "").strip():
            if not (key.isascii() and key.isprintable()):
                raise InputError("The API key holds a line break or a non-ASCII character. Set it again.")
            self.headers["Authorization"], self._secrets = f"Bearer {key}", [key]

    def __getstate__(self) -> dict[str, object]:
        """A TLS context cannot be sent to a worker, which makes its own."""
        return {name: value for name, value in vars(self).items() if name != "tls"}

    @cached_property
    def tls(self) -> ssl.SSLContext | None:
        return ssl.create_default_context() if self.secure else None

    def redact(self, text: str) -> str:
        """Servers echo wrong credentials. Very short ones are placeholders, and would match any text."""
        for secret in self._secrets:
            if len(secret) >= 4:
                text = text.replace(secret, "<secret>")
        return text

    def post_head(self, route: str) -> bytes:
        """A POST's head, up to where the body's length goes."""
        headers = {"Host": self._authority, "Content-Type": "application/json", "User-Agent": "paircard"}
        lines = [f"{name}: {value}\r\n" for name, value in (headers | self.headers).items()]
        return f"POST {self.prefix}{route} HTTP/1.1\r\n{''.join(lines)}Content-Length: ".encode()

    def get(self, route: str, timeout: float = 10) -> tuple[int, bytes]:
        """One blocking, untimed request."""
        return self._call("GET", route, None, timeout)

    def post(self, route: str, value: object, timeout: float = 10) -> tuple[int, bytes]:
        return self._call("POST", route, msgspec.json.encode(value), timeout)

    def _call(self, method: str, route: str, body: bytes | None, timeout: float) -> tuple[int, bytes]:
        headers = ({"Content-Type": "application/json"} if body else {}) | self.headers
        connection = (
            http.client.HTTPSConnection(self.host, self.port, timeout=timeout, context=self.tls)
            if self.secure
            else http.client.HTTPConnection(self.host, self.port, timeout=timeout)
        )
        try:
            connection.request(method, self.prefix + route, body, headers)
            response = connection.getresponse()
            return response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            raise MeasureError(self.explain(error)) from None
        finally:
            connection.close()

    def explain(self, error: Exception) -> str:
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"The certificate of {self.url} is not trusted ({error.verify_message}). "
                "For a private authority, set SSL_CERT_FILE to its PEM file."
            )
        return (
            f"Cannot reach {self.url}: {str(error) or type(error).__name__}. "
            "Check the scheme, host and port, and that the server is running."
        )
