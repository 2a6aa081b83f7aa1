"""What a server and its engine show of themselves, as plain data that is saved with a result.

Code that reads a result uses these types, and never an engine.
"""

from typing import Any, Self

import msgspec

# A server's effective settings, flat and under neutral names such as `scheduler.max_num_seqs`.
Config = dict[str, Any]
# In `EngineFacts.scheduled_deploy_words`, this stands for the schedule's ranges as JSON.
SCHEDULE_PLACEHOLDER = "<schedule>"
# A configuration's `speculative.` setting of this name lists the sampling fields that verification ignores.
IGNORED_SAMPLING = "ignored_sampling"


class SettingRules(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which settings may differ between two servers of one engine, although nobody stated that they do.

    In a setting's name, `*` stands for any text.
    """

    # These change neither what is computed nor how fast.
    harmless: list[str] = []
    # These are exceptions to that list.
    never_harmless: list[str] = []
    # The engine derives these from the speculation.
    follow_speculation: list[str] = []
    # So it does with these, unless a server shows the setting that is named beside them.
    follow_unless_set: dict[str, str] = {}
    # These grow in proportion to the tokens that a request has in one step.
    grow_with_draft: list[str] = []
    # By exact name: settings that a method may have to give up, with their values from slowest to fastest.
    given_up: dict[str, list[Any]] = {}
    # By setting: those that the engine derives from it, which may differ wherever that one is meant to.
    derived_from: dict[str, list[str]] = {}
    # These choose the formats of weights, activations and the KV cache, and so change the answers a little.
    number_formats: list[str] = []


class EngineFacts(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that a verdict needs to know about one arm's engine. The defaults are those of an unknown one."""

    name: str | None = None
    # Whether its configuration names the draft, the method and the draft length.
    shows_speculation: bool = False
    # The ways of verifying drafts that change the answers.
    lossy_samplers: list[str] = []
    # By reason code: advice in this engine's own terms, in place of the general remedy.
    remedies: dict[str, str] = {}
    settings: SettingRules = SettingRules()
    # Whether the arm drafts from its answers to earlier requests, which no cache salt hides from it.
    remembers: bool = False
    # Whether it is made to forget those answers before each load.
    forgets: bool = False
    # Whether a reply tells its drafts whenever there were any, and no counter does.
    reports_drafts_in_replies: bool = False
    # What a user adds to their own command to speculate as the arm does.
    deploy_words: list[str] = []
    # The same with a draft length for each batch size. Empty if the engine takes no such schedule.
    scheduled_deploy_words: list[str] = []


class StartupFacts(msgspec.Struct, frozen=True):
    """What the log of a launched server told."""

    runner: str | None
    weights_gib: float | None
    warnings: list[str]
    # About how much more KV cache it has in service than its placement left it. None: an unknown amount.
    withheld_kv_tokens: int | None = 0
    # From the start of its process until it answered.
    start_s: float | None = None


class Snapshot(msgspec.Struct, frozen=True):
    """A server's Prometheus counters at one moment."""

    # Whether a count of no drafts means that there were none.
    counts_drafts: bool
    # By neutral name, then by the engine's process. Kept apart so that one's reset cannot hide in a sum.
    counters: dict[str, dict[str, float]]
    kv_tokens: int | None = None
    # Whether a counter had a value that no count can have, such as NaN. It is left out above.
    absurd: bool = False

    def since(self, before: Self) -> dict[str, int] | None:
        """Each counter's rise, summed over processes. None if any fell or vanished, as after a restart."""
        for name, series in before.counters.items():
            now = self.counters.get(name, {})
            if any(now.get(process, -1) < value for process, value in series.items()):
                return None
        return {
            name: round(sum(series.values()) - sum(before.counters.get(name, {}).values()))
            for name, series in self.counters.items()
        }


class ServerState(msgspec.Struct, frozen=True, omit_defaults=True):
    """A server's queue and KV cache at one moment. What the server does not show is None.

    The figures of several engine processes are summed, or for the KV cache averaged.
    """

    at_s: float
    waiting: float | None = None
    kv_share: float | None = None
    # Since the server started.
    preemptions: float | None = None
