"""TLS apart from any socket, so that what is decrypted keeps the time at which its bytes arrived."""

import asyncio
import socket
import ssl

_PIECE_BYTES = 65536


class Tls:
    def __init__(self, context: ssl.SSLContext, host: str) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        # The server has closed the session, or has sent what cannot be decrypted.
        self.over = False
        self.error: ssl.SSLError | None = None

    async def shake_hands(self, sock: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                self._session.do_handshake()
            except ssl.SSLWantReadError:
                await loop.sock_sendall(sock, self._outgoing.read())
                if not (data := await loop.sock_recv(sock, _PIECE_BYTES)):
                    raise ConnectionResetError("the connection closed during the TLS handshake") from None
                self._incoming.write(data)
            else:
                await loop.sock_sendall(sock, self._outgoing.read())
                return

    def encrypted(self, data: bytes) -> bytes:
        """Empty if the session has failed, which its reader finds out."""
        try:
            self._session.write(data)
        except ssl.SSLError:
            return b""
        return self._outgoing.read()

    def decrypted(self, data: bytes) -> bytes:
        """The text of all records that these bytes complete."""
        self._incoming.write(data)
        pieces = []
        try:
            while not self.over and (self._incoming.pending or self._session.pending()):
                pieces.append(piece := self._session.read(_PIECE_BYTES))
                self.over = not piece
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            self.over, self.error = True, None if isinstance(error, ssl.SSLZeroReturnError) else error
        return b"".join(pieces)
