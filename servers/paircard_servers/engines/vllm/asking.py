"""Asking an installed vLLM what it takes, and what it makes of one plan. probe.py is the other side."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from paircard_servers.engines.arguments import grouped
from paircard_servers.engines.interface import Installation
from paircard_servers.engines.probing import quotable, run_probe
from paircard_servers.engines.vllm.flags import without_speculation
from paircard_servers.engines.vllm.profile import Profile, recorded_profile
from paircard_servers.scrubbing import scrub
from paircard_servers.speculation import Speculation
from paircard_servers.variables import fill_variables

_PROBE = Path(__file__).with_name("probe.py")
# Words of an error that tells of the machine on which it was asked, and not of the plan.
_ABOUT_THE_MACHINE = re.compile(r"(?i)\bcpus?\b|failed to be inspected|connect|available GPUs")
# vLLM takes tens of seconds to load, so each installation's profile is kept. None: it gave none.
_profiles: dict[Installation, Profile | None] = {}


class ServerPlan(NamedTuple):
    """The candidate's server, for vLLM to judge. The baseline is the same without the speculation."""

    model: str
    args: Sequence[str]
    speculation: Speculation | None


class Opinion(msgspec.Struct, frozen=True):
    """What vLLM makes of one plan. If it was not asked about any, all fields have their defaults."""

    # Its complaints about the arguments, by flag.
    faults: dict[str, str] = {}
    # Whether it built the speculation's configuration. It may still refuse the whole.
    takes_speculation: bool = False
    # For MTP, whether it has a drafter for this target.
    finds_mtp: bool | None = None
    # Why it refuses the speculation.
    refusal: str | None = None
    # What stopped it, for a reason that may not be the plan's.
    doubt: str | None = None

    @property
    def approves(self) -> bool:
        return self.takes_speculation and not self.refusal


class Knowledge(NamedTuple):
    """All that is known of the vLLM that is to serve a plan."""

    # None for an attached arm, and where vLLM is not installed.
    installation: Installation | None
    # The installation's own profile, if it gave one.
    installed_profile: Profile | None
    opinion: Opinion = Opinion()
    was_given_plan: bool = False

    @property
    def is_guessed(self) -> bool:
        """Whether the recording stands in. The real version may differ, so a recording refuses nothing."""
        return self.installed_profile is None

    @property
    def is_unconsulted(self) -> bool:
        """Whether there is a vLLM that answers, and it was not given this plan."""
        return not self.is_guessed and not self.was_given_plan

    @property
    def profile(self) -> Profile:
        return self.installed_profile or recorded_profile()

    @property
    def name(self) -> str:
        """The name and version of the vLLM that the profile describes."""
        return f"vLLM {self.profile.version}"


def knowledge_of(
    installation: Installation | None, env: Mapping[str, str], plan: ServerPlan | None = None
) -> Knowledge:
    """vLLM is started only if there is a plan to judge, or if this process has not asked it before."""
    if installation is None:
        return Knowledge(None, None)
    opinion = Opinion()
    if plan or installation not in _profiles:
        profile, opinion = ask(installation, env, plan)
        _profiles[installation] = profile or _profiles.get(installation)
    return Knowledge(installation, _profiles[installation], opinion, was_given_plan=plan is not None)


def ask(
    installation: Installation, env: Mapping[str, str], plan: ServerPlan | None
) -> tuple[Profile | None, Opinion]:
    """Runs the probe. If its answer is incomplete, the opinion's doubt gives the cause."""
    answer = run_probe(installation.python, _PROBE, _question(plan) if plan else None, env)
    profile = answer.part("profile", Profile)
    opinion = answer.part("opinion", Opinion) if plan else Opinion()
    if profile is None or opinion is None:
        return profile, Opinion(doubt=quotable(answer.last_words))
    return profile, _without_machine_refusal(_scrubbed(opinion))


def _question(plan: ServerPlan) -> dict[str, Any]:
    """The probe's input. It holds the values of the plan's variables, so it must not be saved or shown."""
    (speculation,) = fill_variables([json.dumps(plan.speculation)])
    return {
        "model": plan.model,
        "flags": [fill_variables(group) for group in grouped(plan.args)],
        "baseline": fill_variables(without_speculation(plan.args)),
        "speculation": json.loads(speculation),
    }


def _scrubbed(opinion: Opinion) -> Opinion:
    return replace(
        opinion,
        faults={flag: scrub(fault) for flag, fault in opinion.faults.items()},
        refusal=quotable(opinion.refusal),
        doubt=quotable(opinion.doubt),
    )


def _without_machine_refusal(opinion: Opinion) -> Opinion:
    """An error about this machine refuses nothing, since the plan may be meant for another one."""
    message = opinion.refusal or opinion.doubt
    if message and _ABOUT_THE_MACHINE.search(message):
        return replace(opinion, refusal=None, doubt=None if opinion.takes_speculation else message)
    return opinion
