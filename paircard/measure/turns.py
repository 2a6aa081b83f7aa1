"""The placement `swap`: servers have the GPU in turn, and sleep in between."""

from paircard_loadgen import MeasureError
from paircard_servers import LAUNCHED, ServerProcess

# A server tells its clients that its engine has died a few seconds before its process exits.
DYING_S = 10


class Turns:
    """At most one server is awake."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._awake: ServerProcess | None = None

    def put_to_sleep(self, server: ServerProcess) -> None:
        self._set(server, asleep=True)
        self._awake = None

    def give_to(self, server: ServerProcess) -> bool:
        """Whether it had to be woken."""
        if self._awake is server:
            return False
        if self._awake:
            self.put_to_sleep(self._awake)
        self._set(server, asleep=False)
        self._awake = server
        return True

    def _set(self, server: ServerProcess, asleep: bool) -> None:
        try:
            LAUNCHED.set_asleep(server.endpoint, asleep, self._timeout_s)
        except MeasureError as error:
            deed = "fall asleep" if asleep else "wake"
            server.check_alive(f"died when it was to {deed}", DYING_S)
            raise MeasureError(
                f"The {server.name} server did not {deed}. {error} Set engine.placement = 'alternate'. "
                f"Full log: {server.log_path}"
            ) from None
