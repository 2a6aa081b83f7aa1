"""How the two arms' servers differ, and which of those differences nobody stated."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from paircard.evidence import ArmLaunch, Evidence
from paircard.plan import Change, PairStudy
from paircard_servers import DRAFT_LENGTH, Config, SettingRules, model_identity, same_model

# These are no part of a server's configuration, and are compared beside it.
ENGINE_NAME = "engine.name"
ENGINE_VERSION = "engine.version"
MODEL_RUNNER = "engine.model_runner"
ASYNC_SCHEDULING = "scheduler.async_scheduling"
_LABELS = {ENGINE_NAME: "engine", ENGINE_VERSION: "engine version", MODEL_RUNNER: "model runner"}
# One server may name these where the other does not.
_MAY_BE_HIDDEN = (
    ENGINE_NAME, ENGINE_VERSION, "model.revision", "model.tokenizer_revision", "model.code_revision",
    "system.gpus",
)  # fmt: skip
# Two servers may keep one model in different places.
MODEL = "model.model"
_MODEL_NAMES = (MODEL, "model.tokenizer")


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


def meant_changes(evidence: Evidence) -> list[Change]:
    """What the plan changes, with the values that the servers showed for its version and for `differs`."""
    study = evidence.pair
    named = [*(study.differs or []), *([ENGINE_VERSION] if _may_change_version(study) else [])]
    shown = [difference for difference in differences(evidence) if _is_named(difference.setting, named)]
    hidden = [
        name for name in study.differs or [] if not any(_is_named(each.setting, [name]) for each in shown)
    ]
    return [
        *study.changes,
        *(Change(each.label, each.baseline, each.candidate) for each in shown),
        *(Change(name, None, None) for name in hidden),
    ]


def may_serve_other_model(study: PairStudy) -> bool:
    """Whether an attached candidate is declared to serve another checkpoint than the plan's target."""
    return any(_is_named(setting, study.differs or []) for setting in (MODEL, "model.revision"))


def same_numerics(evidence: Evidence) -> bool:
    """Whether both arms have the same weights, number formats, engine and version."""
    study = evidence.pair
    if evidence.header.pin_of("baseline", "target") != evidence.header.pin_of("candidate", "target"):
        return False
    numerics = [ENGINE_NAME, ENGINE_VERSION, MODEL, "model.revision"]
    numerics += evidence.engine_of("candidate").settings.number_formats
    # Servers that hide a setting may still be declared to differ in it.
    declared = [_setting_named(name) for name in study.differs or []]
    shown = [each.setting for each in differences(evidence) if not _is_in_name_only(each)]
    return not any(_matches(setting, numerics) for setting in (*declared, *shown))


def unstated_differences(evidence: Evidence, baseline: ArmLaunch, candidate: ArmLaunch) -> list[Difference]:
    """Those that are neither harmless nor follow from what the arms state differently. They block a card."""
    study = evidence.pair
    shown = [each for each in _shown_differences(baseline, candidate) if not _is_in_name_only(each)]
    if not study.attached and study.changes:
        # A launched server gets only what its arm states, so all else is the engine's reaction to that.
        return [each for each in shown if each.setting == ENGINE_VERSION and not _may_change_version(study)]
    rules = candidate.engine.settings
    baseline_config = baseline.config or {}
    candidate_config = candidate.config or {}
    meant = _meant_settings(study, rules)
    if _matches(ENGINE_VERSION, meant):  # Each version has settings that the other lacks.
        in_one_only = baseline_config.keys() ^ candidate_config.keys()
        shown = [each for each in shown if each.setting not in in_one_only]
    return [
        difference
        for difference in shown
        if not _matches(difference.setting, meant)
        and not is_incidental(difference.setting, rules, baseline_config, candidate_config)
    ]


def unmet_differences(evidence: Evidence, baseline: ArmLaunch, candidate: ArmLaunch) -> list[str]:
    """The names in `differs` for which both servers show the same value."""
    before, after = _comparable_settings(baseline, candidate)
    differing = [difference.setting for difference in _shown_differences(baseline, candidate)]
    shown_by_both = [key for key in before.keys() & after.keys() if before[key] or key not in _MAY_BE_HIDDEN]
    return [
        name
        for name in evidence.pair.differs or []
        if any(_is_named(setting, [name]) for setting in shown_by_both)
        and not any(_is_named(setting, [name]) for setting in differing)
    ]


def _may_change_version(study: PairStudy) -> bool:
    """Another interpreter may have another version, and so may a variable such as PYTHONPATH."""
    settings = [change.setting for change in study.changes]
    return any(setting in ("python", "engine") or setting.startswith("$") for setting in settings)


def _setting_named(name: str) -> str:
    """`differs` names a setting as a card does, which may be by its label."""
    return next((setting for setting, label in _LABELS.items() if label == name), name)


def _is_named(setting: str, names: list[str]) -> bool:
    return _matches(setting, list(map(_setting_named, names)))


def _meant_settings(study: PairStudy, rules: SettingRules) -> list[str]:
    """The patterns of the settings that are meant to differ, and of those that follow from them."""
    meant = list(map(_setting_named, study.differs or []))
    if ENGINE_NAME in meant or any(change.setting == "engine" for change in study.changes):
        meant += [ENGINE_NAME, ENGINE_VERSION]
    for source, derived in rules.derived_from.items():
        if any(fnmatchcase(setting, source) for setting in meant):
            meant += derived
    return meant


def is_incidental(setting: str, rules: SettingRules, baseline: Config, candidate: Config) -> bool:
    """Whether a difference in this setting is harmless, or the engine's reaction to speculation."""
    if _matches(setting, rules.harmless) and not _matches(setting, rules.never_harmless):
        return True
    if _speculation_in(baseline) == _speculation_in(candidate):
        return False
    return any(
        speculating.get("speculative.method") and _follows_speculation(setting, rules, other, speculating)
        for other, speculating in ((baseline, candidate), (candidate, baseline))
    )


def _speculation_in(config: Config) -> Config:
    return {key: value for key, value in config.items() if key.startswith("speculative.")}


def _comparable_settings(baseline: ArmLaunch, candidate: ArmLaunch) -> tuple[Config, Config]:
    """What each server shows, but for its speculation. Two engines have only the model in common."""
    is_one_engine = baseline.engine.name == candidate.engine.name

    def shown(arm: ArmLaunch) -> Config:
        settings: Config = {ENGINE_NAME: arm.engine.name, ENGINE_VERSION: arm.ready.engine_version}
        if arm.ready.log and is_one_engine:
            settings[MODEL_RUNNER] = arm.ready.log.runner
        if baseline.config and candidate.config and arm.config:
            keys = arm.config.keys() - _speculation_in(arm.config) if is_one_engine else {MODEL}
            settings |= {key: value for key, value in arm.config.items() if key in keys}
        elif baseline.ready.settings_in_metrics and candidate.ready.settings_in_metrics and is_one_engine:
            settings |= arm.ready.settings_in_metrics
        return settings

    return shown(baseline), shown(candidate)


def _shown_differences(baseline: ArmLaunch, candidate: ArmLaunch) -> Iterator[Difference]:
    before, after = _comparable_settings(baseline, candidate)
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
