"""A server that paircard started, and the placement `swap`, in which such servers have the GPU in turn."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from paircard_loadgen import MeasureError
from paircard_servers import Gpu, ServerProcess, StartupFacts
from paircard_servers.engines import LaunchableEngine

# A server tells its clients that its engine has died a few seconds before its process exits.
DYING_S = 10


@dataclass
class Running:
    process: ServerProcess
    engine: LaunchableEngine
    gpus: list[Gpu]
    # As NVML numbers them: all of this launch's processes, and this server's if that can be told.
    launch_pids: set[int]
    own_pids: set[int] = field(default_factory=set)
    # Where the servers of a launch have the GPU in turn.
    turns: "Turns | None" = None
    withheld_kv_tokens: int | None = 0

    def startup_facts(self) -> StartupFacts:
        facts = self.engine.startup_facts(self.process.log())
        return replace(facts, withheld_kv_tokens=self.withheld_kv_tokens)

    def take_turn(self) -> bool:
        """Gives it the GPU, and tells whether it had to be woken for that."""
        return bool(self.turns and self.turns.give_to(self))


class Turns:
    """At most one server is awake."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._awake: Running | None = None

    def put_to_sleep(self, server: Running) -> None:
        self._set(server, asleep=True)
        self._awake = None

    def give_to(self, server: Running) -> bool:
        """Whether it had to be woken."""
        if self._awake is server:
            return False
        if self._awake:
            self.put_to_sleep(self._awake)
        self._set(server, asleep=False)
        self._awake = server
        return True

    def _set(self, server: Running, asleep: bool) -> None:
        try:
            server.engine.set_asleep(server.process.endpoint, asleep, self._timeout_s)
        except MeasureError as error:
            deed = "fall asleep" if asleep else "wake"
            server.process.check_alive(f"died when it was to {deed}", DYING_S)
            raise MeasureError(
                f"The {server.process.name} server did not {deed}. {error} "
                f"Set engine.placement = 'alternate'. Full log: {server.process.log_path}"
            ) from None
