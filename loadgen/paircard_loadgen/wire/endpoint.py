"""A server's address, credentials and TLS. Proxy variables are ignored: a proxy would distort timings."""

import http.client
import re
import ssl
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

import msgspec

from paircard_loadgen.apis import CODECS
from paircard_loadgen.errors import InputError, MeasureError
from paircard_loadgen.secrecy import is_secret_parameter
from paircard_loadgen.wire.access import Proxy, basic_credentials, bracketed, check_header, read_authority

MAX_UNTIMED_BYTES = 64 << 20
# Some APIs refuse a request that has no key with status 400, and say why in words.
_ASKS_FOR_KEY = re.compile(r"(?i)authori[sz]ation|authenticat|api[ _-]?key")


class Endpoint:
    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        ca_file: Path | None = None,
        proxy: str | None = None,
    ) -> None:
        """`api_key` is OPENAI_API_KEY. It may be meant for another service, so it is held back until this
        server refuses a request without it. A key that must always be sent belongs in `headers`.
        """
        parts, host = _parsed(url)
        self.host = host
        self.secure = parts.scheme == "https"
        self.port = parts.port or (443 if self.secure else 80)
        self.prefix, shows_v1, shows_route = _split_path(quote(parts.path, "/%:@"))
        # The API's routes begin with /v1 unless the URL shows otherwise. If it does not tell, both are tried.
        self.has_v1 = shows_v1 or not shows_route
        self.may_lack_v1 = not (shows_v1 or shows_route)
        self.query = quote(parts.query, "=&%+:@/,;")
        self._authority = f"{bracketed(host)}:{parts.port}" if parts.port else bracketed(host)
        self.url = f"{parts.scheme}://{self._authority}{self.prefix}"
        self.headers: dict[str, str] = {}
        self._secrets: list[str] = []
        self._held_key: str | None = None
        self.sends_key = False
        self._say: Callable[[str], None] | None = None
        if parts.username is not None:
            credentials, self._secrets = basic_credentials(parts)
            self.headers["Authorization"] = credentials
        elif key := (api_key or "").strip():
            if not (key.isascii() and key.isprintable()):
                raise InputError("The API key holds a line break or a non-ASCII character. Set it again.")
            self._held_key = key
        # Its values may be keys, so the query stays out of `url`.
        self.query_secrets = [
            value
            for name, _, value in (pair.partition("=") for pair in self.query.split("&"))
            if value and is_secret_parameter(name, unquote(value))
        ]
        self.keep_secret([*self.query_secrets, *map(unquote, self.query_secrets)])
        for name, value in (headers or {}).items():
            check_header(name, value)
            self.headers = _merged(self.headers, {name: value})
            if name.lower() == "authorization":
                self._held_key = None
            # A server may echo the token without its scheme, or one cookie of several.
            self.keep_secret([value, *(part for part in re.split(r"[\s;,=]+", value) if len(part) >= 8)])
        self.header_names = list(headers or {})
        self._authority_pem = read_authority(ca_file) if ca_file else None
        self.proxy = None if proxy is None else Proxy.at(proxy)
        self.keep_secret(self.proxy.secrets if self.proxy else [])
        # It turns False once the server has been seen to close a connection after a reply without saying so.
        self.keeps_alive = True

    def unlock_key(self, status: int, message: str) -> bool:
        """Tells whether that reply asks for the key that was held back, which is then sent from now on."""
        asked = status in (401, 403) or (status in (400, 422) and _ASKS_FOR_KEY.search(message))
        if not (asked and self._held_key):
            return False
        self.headers = self.headers | {"Authorization": f"Bearer {self._held_key}"}
        self.keep_secret([self._held_key])
        self._held_key = None
        self.sends_key = True
        if self._say:
            self.announce_key(self._say)
        return True

    def announce_key(self, say: Callable[[str], None]) -> None:
        """Has `say` tell the user that the key is sent: now if it already is, or else when it first is."""
        self._say = say
        if self.sends_key:
            say(f"{self.url} refuses requests without a key, so it is sent OPENAI_API_KEY.")

    def address(self, route: str) -> str:
        """The URL of a route, without the query."""
        return self.url + (route if self.has_v1 else route.removeprefix("/v1"))

    def _with_query(self, route: str) -> str:
        if not self.query:
            return self.address(route)
        separator = "&" if "?" in route else "?"
        return self.address(route) + separator + self.query

    @property
    def saved_url(self) -> str:
        """The URL with its query, in which each secret is replaced."""
        pairs = (pair.partition("=") for pair in self.query.split("&"))
        shown = (
            name + equals + ("VALUE" if value in self.query_secrets else value)
            for name, equals, value in pairs
        )
        return f"{self.url}?{'&'.join(shown)}" if self.query else self.url

    def keep_secret(self, values: Iterable[str]) -> None:
        self._secrets = sorted({*self._secrets, *values}, key=len, reverse=True)

    def __getstate__(self) -> dict[str, object]:
        """A TLS context cannot be sent to a worker, which makes its own. Nor does it get an unused key."""
        state = {name: value for name, value in vars(self).items() if name != "tls"}
        return state | {"_say": None, "_held_key": None}

    @cached_property
    def tls(self) -> ssl.SSLContext | None:
        return ssl.create_default_context(cadata=self._authority_pem) if self.secure else None

    def redact(self, text: str) -> str:
        """Servers echo wrong credentials. Very short ones are placeholders, and would match any text."""
        for secret in self._secrets:
            if len(secret) >= 4:
                text = text.replace(secret, "<secret>")
            # A long message is cut, perhaps within the secret.
            start = text.rfind(secret[:8])
            if len(secret) > 8 and start >= 0 and secret.startswith(text[start:]):
                text = f"{text[:start]}<secret>"
        return text

    def _sent_headers(self) -> dict[str, str]:
        usual = {"Content-Type": "application/json", "User-Agent": "paircard", "Accept-Encoding": "identity"}
        return _merged({"Host": self._authority} | usual, self.headers)

    def post_head(self, route: str) -> bytes:
        """A timed POST's head, up to where the body's length goes."""
        absolute_url = self._with_query(route)
        target = self.prefix + absolute_url.removeprefix(self.url)
        headers = self._sent_headers()
        if self.proxy and not self.secure:  # Inside a tunnel the proxy's credentials would reach the server.
            target = absolute_url
            headers |= self.proxy.headers
        return f"POST {target} HTTP/1.1\r\n{_lines(headers)}Content-Length: ".encode()

    def tunnel_request(self) -> bytes:
        assert self.proxy
        target = f"{bracketed(self.host)}:{self.port}"
        return f"CONNECT {target} HTTP/1.1\r\n{_lines({'Host': target} | self.proxy.headers)}\r\n".encode()

    def get(self, route: str, timeout: float = 10) -> tuple[int, bytes]:
        """Makes one blocking, untimed request. Gives the status and the body."""
        return self._call("GET", route, None, timeout)

    def post(self, route: str, value: object, timeout: float = 10) -> tuple[int, bytes]:
        return self._call("POST", route, msgspec.json.encode(value), timeout)

    def _call(self, method: str, route: str, body: bytes | None, timeout: float) -> tuple[int, bytes]:
        status, reply = self._call_once(method, route, body, timeout)
        if status >= 400 and self.unlock_key(status, reply[:4096].decode(errors="replace")):
            return self._call_once(method, route, body, timeout)
        return status, reply

    def _call_once(self, method: str, route: str, body: bytes | None, timeout: float) -> tuple[int, bytes]:
        import urllib3

        options: dict[str, Any] = {"retries": False, "timeout": timeout, "ssl_context": self.tls}
        pool = (
            urllib3.ProxyManager(self.proxy.url, proxy_headers=self.proxy.headers, **options)
            if self.proxy
            else urllib3.PoolManager(**options)
        )
        deadline = time.monotonic() + timeout
        reply = bytearray()
        try:
            with (
                pool,
                pool.request(
                    method, self._with_query(route), body, headers=self._sent_headers(), preload_content=False
                ) as response,
            ):
                while piece := response.read1(1 << 16):
                    reply += piece
                    if len(reply) > MAX_UNTIMED_BYTES or time.monotonic() > deadline:
                        raise MeasureError(
                            f"{self.address(route)} answered with more than {MAX_UNTIMED_BYTES >> 20} MiB, "
                            f"or for more than {timeout:g} s. Check that the URL is the API's."
                        )
                return response.status, bytes(reply)
        except urllib3.exceptions.HTTPError as error:
            cause = error.__cause__ or next((arg for arg in error.args if isinstance(arg, Exception)), error)
            raise MeasureError(self.explain(cause)) from None

    def explain(self, error: BaseException | str) -> str:
        """The message for a failure to reach the server, with its remedy."""
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"The certificate of {self.url} is not trusted ({error.verify_message}). For a private "
                "authority, give its PEM file as --ca-file, as ca_file in a plan, or in SSL_CERT_FILE."
            )
        cause = self.redact(str(error) or type(error).__name__)[:300]
        if self.proxy:
            return (
                f"Cannot reach {self.url} through the proxy {self.proxy.url}: {cause}. "
                "Check both addresses, and the proxy's user and password."
            )
        hint = ""
        if isinstance(error, ssl.SSLError):
            hint = " If the port is not for TLS, write http://."
        elif not self.secure and isinstance(error, str | ConnectionResetError | http.client.HTTPException):
            hint = " If the port is for TLS, write https://."
        return (
            f"Cannot reach {self.url}: {cause}. "
            f"Check the scheme, host and port, and that the server is running.{hint}"
        )


def _parsed(url: str) -> tuple[SplitResult, str]:
    """The parts of a valid URL, and its host in ASCII."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        _ = parts.port  # It raises ValueError if the port is no number.
        if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:%-]+", host):
            raise ValueError
    except ValueError:
        # The URL is not echoed: it may hold a password.
        raise InputError(
            "The server's URL must start with http:// or https:// and name a host, "
            "for example http://127.0.0.1:8000."
        ) from None
    return parts, host


def _split_path(path: str) -> tuple[str, bool, bool]:
    """Gives what stands before the API in a path, whether /v1 follows, and whether an API's route does."""
    routes = "|".join(re.escape(codec.route.removeprefix("/v1")) for codec in CODECS.values())
    match = re.fullmatch(rf"(?P<prefix>.*?)(?P<v1>/v1)?(?P<route>{routes})?/*", path)
    assert match is not None
    return match["prefix"], bool(match["v1"]), bool(match["route"])


def _merged(headers: dict[str, str], overrides: dict[str, str]) -> dict[str, str]:
    """Header names have no case."""
    replaced = {name.lower() for name in overrides}
    return {name: value for name, value in headers.items() if name.lower() not in replaced} | overrides


def _lines(headers: dict[str, str]) -> str:
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items())
