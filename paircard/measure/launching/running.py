"""A server that paircard started, and the placement `swap`, in which such servers have the GPU in turn."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from msgspec.structs import replace

from paircard.measure.launching.placement import Footprint
from paircard_loadgen import MeasureError
from paircard_servers import Gpu, ServerProcess, StartupFacts
from paircard_servers.engines import LaunchableEngine

# A server tells its clients that its engine has died a few seconds before its process exits.
DYING_S = 10


@dataclass(eq=False)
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
    # With a cache of a fixed size: the footprint from which the withheld tokens were reckoned.
    reckoned_from: Footprint | None = None
    start_s: float | None = None

    def startup_facts(self) -> StartupFacts:
        facts = self.engine.startup_facts(self.process.log())
        withheld = self.withheld_kv_tokens
        size = self.reckoned_from
        if withheld is not None and size and size.weights_gib and size.token_gib and facts.weights_gib:
            # Weights that are quantised as they load are smaller than their files, which leaves more cache.
            withheld = max(0, withheld + round((size.weights_gib - facts.weights_gib) / size.token_gib))
        return replace(facts, withheld_kv_tokens=withheld, start_s=self.start_s)

    def take_turn(self) -> bool:
        """Gives it the GPU, and tells whether it had to be woken for that."""
        return bool(self.turns and self.turns.give_to(self))

    def wake(self) -> None:
        """For a few small requests. They need no turn of its own if it is awake."""
        if self.turns and self not in self.turns.awake:
            self.take_turn()


class Turns:
    """A server has the GPU to itself once it has been woken for its turn.

    A first sleep takes many seconds, so a server falls asleep in a thread. Servers that started at once are
    all awake, and the first of them to take its turn, which is a warm-up, does not wait for the others.
    """

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self.awake: list[Running] = []
        self._threads = ThreadPoolExecutor()
        self._falling_asleep: list[Future[None]] = []

    def dissolve(self) -> None:
        """The servers, which are all awake, have room to stay so."""
        for server in self.awake:
            server.turns = None

    def begin_sleep(self, server: Running) -> None:
        self.awake.remove(server)
        self._falling_asleep.append(self._threads.submit(self._set, server, asleep=True))

    def wait_for_sleepers(self) -> None:
        while self._falling_asleep:
            self._falling_asleep.pop().result()

    def wake(self, server: Running) -> None:
        self.wait_for_sleepers()
        self._set(server, asleep=False)
        self.awake.append(server)

    def give_to(self, server: Running) -> bool:
        """Whether it had to be woken."""
        for other in [other for other in self.awake if other is not server]:
            self.begin_sleep(other)
        if server in self.awake:
            return False
        self.wake(server)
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
