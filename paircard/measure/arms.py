"""An arm whose server is up, and what is observed of it during a load."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from paircard.evidence import WITHHELD, Place, Played
from paircard.measure.launching.running import DYING_S, Running
from paircard_loadgen import (
    DEFAULT_TIMEOUT_S,
    Endpoint,
    Load,
    MeasureError,
    Record,
    Request,
    Settings,
    Timing,
    records_of,
)
from paircard_servers import GpuUse, GpuWatch, ServerState, Snapshot
from paircard_servers.engines import Engine, ServerWatch, snapshot

# The first request after a sleep finds the caches cold, and the first after an overload meets a long step.
_UNMEASURED = Request(0, "", "", "Count from one to twenty.", 8)
# After a load with failures, a server has so many tries at this request, and at least so long for each.
_SIGN_OF_LIFE = Request(-1, "probe", "probe", "Name one colour.", 2)
_TRIES = 3
_PATIENCE_S = 60.0
# How often, and how far apart, the counters are read until they stand still.
_IDLE_POLLS = 30
_IDLE_POLL_S = 0.03


@dataclass
class Observed:
    """What a server's counters, log and GPUs showed during a load."""

    before: Snapshot | None = None
    after: Snapshot | None = None
    gpu: GpuUse | None = None
    compilations: list[str] | None = None
    # Their times are on the monotonic clock.
    states: list[ServerState] = field(default_factory=list)

    def as_played(self, place: Place, timing: Timing, began: float) -> Played:
        """`began` is the load's start on the monotonic clock. It is infinite if no request ended."""
        states = [
            replace(state, at_s=round(state.at_s - began, 3)) for state in self.states if began < math.inf
        ]
        return Played(place, timing, self.before, self.after, self.gpu, self.compilations, states)


@dataclass
class LiveArm:
    name: str
    endpoint: Endpoint
    settings: Settings
    # None for a server that paircard did not start.
    running: Running | None = None
    # A pair's arms are watched and must keep serving. A bench's endpoint only gets its load.
    watched: bool = True
    # Whether its queue and its KV use are read during a load, and its counters around it.
    gauged: bool = False
    engine: Engine = field(default_factory=Engine)
    # Whether its drafter is to forget its earlier answers before each load.
    forgets: bool = False

    @property
    def sleeps(self) -> bool:
        """Whether it is put to sleep while another arm plays."""
        return bool(self.running and self.running.turns)

    def take_turn(self) -> None:
        """Where the arms have the GPU in turn, it is this one's from now on."""
        if self.running and self.running.take_turn():
            self.settle()

    def _forget(self) -> None:
        """Otherwise each load would be drafted better than the one before."""
        if not self.forgets:
            return
        try:
            self.engine.forget(self.endpoint, _PATIENCE_S)
        except MeasureError as error:
            if self.running:
                self.running.process.check_alive("died", DYING_S)
            raise MeasureError(
                f"The {self.name} drafts from its earlier answers, and could not be made to forget them. "
                f"{error} Reach it with no gateway, no admin key and no other traffic, or launch it."
            ) from None
        self.settle()

    def settle(self, timeout_s: float = DEFAULT_TIMEOUT_S) -> None:
        """Waits for one unmeasured reply, which comes only after what the server was still busy with."""
        records_of(Load(self.endpoint, self.settings, [_UNMEASURED], timeout_s=timeout_s))

    @contextlib.contextmanager
    def watching(self, hangs_up: bool) -> Iterator[Observed]:
        """Readies the server for a load. What it gives is complete once the block has ended.

        `hangs_up`: the load cuts its last replies.
        """
        self._forget()
        is_counted = self.watched or self.gauged
        observed = Observed(before=snapshot(self.endpoint) if is_counted else None)
        if running := self.running:
            log_start = running.process.log_path.stat().st_size
            with GpuWatch(running.gpus, running.own_pids, running.launch_pids) as gpus:
                yield observed
            observed.gpu = gpus.use
            observed.compilations = running.engine.compilations(running.process.log(log_start))
        elif self.gauged:
            with ServerWatch(self.endpoint) as gauges:
                yield observed
            observed.states = gauges.states
        else:
            yield observed
        if hangs_up:
            self.engine.wait_until_idle(self.endpoint)
        if is_counted:
            observed.after = self._once_idle() if hangs_up else snapshot(self.endpoint)

    def _once_idle(self) -> Snapshot | None:
        """The counters when they stand still. A server takes a moment to notice that the client hung up."""
        earlier = snapshot(self.endpoint)
        for _ in range(_IDLE_POLLS if earlier else 0):
            time.sleep(_IDLE_POLL_S)
            if (later := snapshot(self.endpoint)) in (None, earlier):
                break
            earlier = later
        return earlier

    def require_serving(self, fatal: Record | None, private: bool) -> None:
        """A dead server's failures are no measurement. `fatal` is from a warm-up that failed altogether."""
        try:
            healthy = self.endpoint.get("/health")[0] < 500
        except MeasureError:
            healthy = False
        try:
            if self.running:
                self.running.process.check_alive("died", 0 if healthy else DYING_S)
        except MeasureError as error:
            withheld = f"The {self.name} server died. To see its last words, run without load.private."
            raise MeasureError(withheld) if private else error from None
        if not healthy:
            raise MeasureError(
                f"The {self.name} at {self.endpoint.url} stopped answering. Restart it and --resume."
            )
        if fatal:
            raise MeasureError(
                f"The {self.name} failed every request of a warm-up ({fatal.error}: "
                f"{WITHHELD if private else fatal.message}). Check its context length, and load.timeout."
            )

    def require_reply(self, timeout_s: float, private: bool) -> None:
        """Failures are a measurement only if the server still serves. A gateway's /health would not tell."""
        load = Load(self.endpoint, self.settings, [_SIGN_OF_LIFE], timeout_s=max(timeout_s, _PATIENCE_S))
        for _ in range(_TRIES):
            (record,) = records_of(load)
            if record.error == "timeout":
                break
            if not record.server_failed:
                return
        raise MeasureError(
            f"{self.endpoint.url} stopped serving: requests failed during the load, and still did after it "
            f"({record.failure(private)}). See the server's log, and start it again."
        )
