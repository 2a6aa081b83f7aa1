"""ASGI middleware that refuses every caller who lacks the launch's secret.

An engine's own interpreter imports it, so it uses only the standard library. It is alone in its folder,
because that folder goes on the server's import path.
"""

import hmac
import os
from collections.abc import Awaitable, Callable
from typing import Any

_Message = dict[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]
_App = Callable[[_Message, _Receive, _Send], Awaitable[None]]


class RequireSecret:
    def __init__(self, app: _App) -> None:
        self._app = app
        self._authorization = f"Bearer {os.environ['PAIRCARD_SERVER_SECRET']}".encode()

    def __call__(self, scope: _Message, receive: _Receive, send: _Send) -> Awaitable[None]:
        """An admitted request gets the server's own `send`, so no code here runs while a reply streams."""
        if scope["type"] == "lifespan" or self._has_secret(scope):
            return self._app(scope, receive, send)
        return _refuse(scope, send)

    def _has_secret(self, scope: _Message) -> bool:
        given = dict(scope["headers"]).get(b"authorization", b"")
        return hmac.compare_digest(given, self._authorization)


async def _refuse(scope: _Message, send: _Send) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
        return
    await send({"type": "http.response.start", "status": 401, "headers": [(b"content-length", b"0")]})
    await send({"type": "http.response.body"})
