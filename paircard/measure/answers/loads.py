"""Which greedy answers a pair needs beside its timed ones, and how those are asked for."""

import functools
from collections.abc import Mapping, Set
from typing import Any, Literal

from msgspec.structs import replace

from paircard.evidence import Evidence, Phase
from paircard.plan import PairTraffic
from paircard.verdict import drift_is_undecided, replayed_workloads, scored_workloads, unscorable_workloads
from paircard_loadgen import NEUTRAL_SAMPLING, Settings
from paircard_workloads import Prompts

_NO_PENALTIES = {name: value for name, value in NEUTRAL_SAMPLING.items() if name.endswith("_penalty")}


def _has_penalty(fields: Mapping[str, Any]) -> bool:
    return any(fields.get(name, neutral) != neutral for name, neutral in _NO_PENALTIES.items())


class AnswerLoads:
    def __init__(self, traffic: PairTraffic, prompts: Mapping[str, Prompts]) -> None:
        self._traffic = traffic
        self._prompts = prompts

    @functools.cached_property
    def _freely_greedy(self) -> set[str]:
        """The workloads in whose timed answers each token is the model's own best choice."""
        sampling = self._traffic.sampling
        if not self._traffic.is_freely_greedy or _has_penalty(self._traffic.load.body | sampling.fields()):
            return set()
        return {
            name
            for name, prompts in self._prompts.items()
            if not any(sampling.samples(row) or _has_penalty(sampling.fields(row)) for row in prompts.rows())
        }

    def is_scored(self, phase: Phase, workload: str) -> bool:
        return phase == "greedy" or (phase == "timed" and workload in self._freely_greedy)

    def needed(self, evidence: Evidence, waiting: Set[str]) -> dict[Literal["greedy", "answers"], set[str]]:
        """By phase, the workloads that need an untimed load now. `waiting` have answers yet to be scored."""
        unscorable = unscorable_workloads(evidence).keys()
        settled = set() if drift_is_undecided(evidence) else scored_workloads(evidence)
        return {
            "greedy": self._prompts.keys() - self._freely_greedy - unscorable - settled - waiting,
            "answers": unscorable - replayed_workloads(evidence),
        }

    def settings(self, settings: Settings, phase: Phase, workload: str) -> Settings:
        """An arm's settings for a load of that phase."""
        if phase not in ("greedy", "answers", "repeat"):
            return replace(settings, token_ids=True) if self.is_scored(phase, workload) else settings
        # A penalty would move the choice of a token away from the log-probabilities by which it is judged.
        sampling = settings.sampling
        takes_all = settings.capabilities.extra_fields.penalties
        penalties: dict[str, Any] = {
            name: neutral for name, neutral in _NO_PENALTIES.items() if takes_all or name in sampling.fields()
        }
        sampling = replace(sampling, temperature=0.0, row_temperature=False, **penalties)
        if phase == "greedy":  # Nor is what follows an end token the model's own choice.
            sampling = replace(sampling, ignore_eos=False)
        return replace(settings, sampling=sampling, token_ids=True)
