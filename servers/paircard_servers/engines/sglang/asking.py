"""Asking an installed SGLang what it takes, and what it makes of one server. probe.py is the other side."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from paircard_servers.engines.arguments import grouped
from paircard_servers.engines.interface import Installation, Serving
from paircard_servers.engines.probing import quotable, run_probe
from paircard_servers.engines.sglang import launch
from paircard_servers.engines.sglang.profile import SglangProfile, recorded_profile
from paircard_servers.variables import fill_variables

_PROBE = Path(__file__).with_name("probe.py")
# SGLang takes many seconds to load, so each installation's profile is kept. None: it gave none.
_profiles: dict[Installation, SglangProfile | None] = {}


class SglangOpinion(msgspec.Struct, frozen=True):
    """What SGLang makes of one server. If it was not asked about any, all fields have their defaults."""

    # Its complaints about single arguments, by flag.
    faults: dict[str, str] = {}
    approves: bool = False
    # Why it refuses the speculation.
    refusal: str | None = None
    # What stopped it, for a reason that may not be the plan's.
    doubt: str | None = None


class SglangKnowledge(NamedTuple):
    """All that is known of the SGLang that is to serve a plan."""

    profile: SglangProfile
    # Whether the recording stands in. The real version may differ, so a recording refuses nothing.
    is_guessed: bool
    opinion: SglangOpinion = SglangOpinion()

    @property
    def name(self) -> str:
        return f"SGLang {self.profile.version}"


def knowledge_of(
    installation: Installation | None, env: Mapping[str, str], serving: Serving | None
) -> SglangKnowledge:
    """SGLang is started only if there is a server to judge, or if this process has not asked it before."""
    opinion = SglangOpinion()
    if installation and (serving or installation not in _profiles):
        profile, opinion = ask(installation, env, serving)
        _profiles[installation] = profile or _profiles.get(installation)
    profile = _profiles[installation] if installation else None
    return SglangKnowledge(profile or recorded_profile(), is_guessed=profile is None, opinion=opinion)


def ask(
    installation: Installation, env: Mapping[str, str], serving: Serving | None
) -> tuple[SglangProfile | None, SglangOpinion]:
    """Runs the probe. If its answer is incomplete, the opinion's doubt gives the cause."""
    answer = run_probe(installation.python, _PROBE, _question(serving) if serving else None, env)
    profile = answer.part("profile", SglangProfile)
    opinion = answer.part("opinion", SglangOpinion) if serving else SglangOpinion()
    if profile is None or opinion is None:
        return profile, SglangOpinion(doubt=quotable(answer.last_words))
    faults = {flag: quotable(fault) or "" for flag, fault in opinion.faults.items()}
    return profile, SglangOpinion(
        faults, opinion.approves, quotable(opinion.refusal), quotable(opinion.doubt)
    )


def _question(serving: Serving) -> dict[str, Any]:
    """The probe's input. It holds the values of the plan's variables, so it must not be saved or shown."""
    if head := serving.checkpoints.get("head"):  # SGLang would fetch the head's weights to find it.
        serving = serving._replace(speculation={**(serving.speculation or {}), "model": str(head.folder)})
    return {
        "model": serving.checkpoints["target"].source,
        "flags": [fill_variables(group) for group in grouped(launch.server_args(serving))],
        "speculation": [fill_variables(group) for group in launch.pinned_speculation_flags(serving)],
    }
