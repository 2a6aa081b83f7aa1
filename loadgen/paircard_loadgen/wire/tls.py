"""TLS apart from any socket, so that what is decrypted keeps the time at which its bytes arrived."""

import asyncio
import socket
import ssl

_PIECE_BYTES = 65536


class Tls:
    def __init__(self, context: ssl.SSLContext, host: str) -> None:
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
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
                data = await loop.sock_recv(sock, _PIECE_BYTES)
                if not data:
                    raise ConnectionResetError("the connection closed during the TLS handshake") from None
                self._incoming.write(data)
            else:
                await loop.sock_sendall(sock, self._outgoing.read())
                return

    def encrypted(self, data: bytes) -> bytes:
        """The bytes to send. There are none if the session has failed, which its reader finds out."""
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
                piece = self._session.read(_PIECE_BYTES)
                pieces.append(piece)
                self.over = not piece
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self.over = True
        except ssl.SSLError as error:
            self.over = True
            self.error = error
        return b"".join(pieces)
