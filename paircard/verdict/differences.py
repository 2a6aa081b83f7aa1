"""How the two arms' servers differ, and which of those differences nobody stated."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from paircard.evidence import ArmLaunch, Evidence
from paircard_servers import DRAFT_LENGTH, Config, SettingRules, model_identity, same_model

# These two are no part of a server's configuration, and are compared beside it.
ENGINE_VERSION = "engine.version"
MODEL_RUNNER = "engine.model_runner"
ASYNC_SCHEDULING = "scheduler.async_scheduling"
_LABELS = {ENGINE_VERSION: "engine version", MODEL_RUNNER: "model runner"}
# One server may name these where the other does not.
_MAY_BE_HIDDEN = (
    ENGINE_VERSION, "model.revision", "model.tokenizer_revision", "model.code_revision", "system.gpus",
)  # fmt: skip
# Two servers may keep one model in different places.
_MODEL_NAMES = ("model.model", "model.tokenizer")


class Difference(msgspec.Struct, frozen=True):
    setting: str
    baseline: Any
    candidate: Any

    @property
    def label(self) -> str:
        return _LABELS.get(self.setting, self.setting)

    @property
    def changes_mode(self) -> bool:
        """Whether the engine runs its steps in another way."""
        return self.setting in (MODEL_RUNNER, ASYNC_SCHEDULING)


def differences(evidence: Evidence) -> list[Difference]:
    """All that the servers showed to differ in any launch, but for the speculation itself."""
    by_setting: dict[str, Difference] = {}
    for baseline, candidate in evidence.paired_launches():
        for difference in _shown_differences(baseline, candidate):
            by_setting.setdefault(difference.setting, difference)
    return list(by_setting.values())


def unstated_differences(evidence: Evidence, baseline: ArmLaunch, candidate: ArmLaunch) -> list[Difference]:
    """Those that are neither harmless nor follow from what the arms state differently. They block a card."""
    if not evidence.pair.attached:
        return []  # A launched server gets only what its arm states, so all else is the engine's reaction.
    rules = candidate.engine.settings
    baseline_config = baseline.config or {}
    candidate_config = candidate.config or {}
    return [
        difference
        for difference in _shown_differences(baseline, candidate)
        if not _is_in_name_only(difference)
        and not is_incidental(difference.setting, rules, baseline_config, candidate_config)
    ]


def is_incidental(setting: str, rules: SettingRules, baseline: Config, candidate: Config) -> bool:
    """Whether a difference in this setting is harmless, or the engine's reaction to speculation."""
    if _matches(setting, rules.harmless) and not _matches(setting, rules.never_harmless):
        return True
    return bool(candidate.get("speculative.method")) and _follows_speculation(
        setting, rules, baseline, candidate
    )


def _shown_differences(baseline: ArmLaunch, candidate: ArmLaunch) -> Iterator[Difference]:
    def shown(arm: ArmLaunch) -> Config:
        settings: Config = {ENGINE_VERSION: arm.ready.engine_version}
        if arm.ready.log:
            settings[MODEL_RUNNER] = arm.ready.log.runner
        if baseline.config and candidate.config and arm.config:
            settings |= {
                key: value for key, value in arm.config.items() if not key.startswith("speculative.")
            }
        elif baseline.ready.settings_in_metrics and candidate.ready.settings_in_metrics:
            settings |= arm.ready.settings_in_metrics
        return settings

    before = shown(baseline)
    after = shown(candidate)
    for setting in before | after:
        if before.get(setting) != after.get(setting):
            yield Difference(setting, before.get(setting), after.get(setting))


def _is_in_name_only(difference: Difference) -> bool:
    values = (difference.baseline, difference.candidate)
    if difference.setting in _MAY_BE_HIDDEN and not all(values):
        return True
    if difference.setting == "system.gpus":  # A server lists every GPU of its machine, used or not.
        return set(difference.baseline) == set(difference.candidate)
    if difference.setting in _MODEL_NAMES:
        commits = {model_identity(str(name))[1] for name in values} - {None}
        return same_model(*map(str, values)) and len(commits) < 2
    return False


def _follows_speculation(setting: str, rules: SettingRules, baseline: Config, candidate: Config) -> bool:
    before = baseline.get(setting)
    after = candidate.get(setting)
    if slowest_first := rules.given_up.get(setting):
        return before in slowest_first and after in slowest_first[: slowest_first.index(before)]
    if setting == "model.max_model_len":  # A draft with a shorter context may lower the server's.
        has_separate_draft = candidate.get("speculative.draft.model") != candidate.get("model.model")
        draft_context = candidate.get("speculative.draft.max_model_len")
        return has_separate_draft and after == draft_context and not _exceeds(after, before)
    if _matches(setting, rules.grow_with_draft):
        # Parallel drafting has up to twice as many tokens in a step as the draft length suggests.
        length = candidate.get(f"speculative.{DRAFT_LENGTH}")
        return isinstance(length, int) and not _exceeds(after, before, factor=2 * (1 + length))
    for pattern, chosen_by in rules.follow_unless_set.items():
        if fnmatchcase(setting, pattern):
            return not (baseline.get(chosen_by) or candidate.get(chosen_by))
    return _matches(setting, rules.follow_speculation)


def _matches(setting: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(setting, pattern) for pattern in patterns)


def _exceeds(value: object, limit: object, factor: int = 1) -> bool:
    return isinstance(value, int) and isinstance(limit, int) and value > factor * limit
