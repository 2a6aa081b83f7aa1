"""Whether SGLang takes a plan's flags and speculation, and what it would change without being asked."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from paircard_loadgen import SettingError, valid_instead
from paircard_servers.checkpoint import Checkpoint
from paircard_servers.engines.arguments import grouped, no_such_flag
from paircard_servers.engines.draft_fit import MtpLayersMissing, draft_fit, mtp_layer_counts
from paircard_servers.engines.interface import Installation, Serving
from paircard_servers.engines.observation import CheckFacts, Observation, Severity
from paircard_servers.engines.opinions import (
    EngineApproves,
    EngineDoubt,
    EngineRefuses,
    FlagsUnknown,
    KeyNotInRecording,
    KeysFit,
    KeysFitRecording,
    KeyUnsupported,
)
from paircard_servers.engines.sglang import launch
from paircard_servers.engines.sglang.asking import SglangKnowledge
from paircard_servers.engines.sglang.flags import SPECULATION_PREFIX, option
from paircard_servers.engines.sglang.profile import OLDEST_VERSION, is_before, recorded_profile
from paircard_servers.engines.sglang.speculation import (
    COMMON_KEYS,
    SEPARATE,
    family,
    flag_of,
    is_tree,
    lossy_keys,
    method_of,
)
from paircard_servers.speculation import Speculation

_SIMULATING_VARIABLES = ("SGLANG_SIMULATE_ACC_LEN", "SGL_SIMULATE_ACC_LEN")
_BACKEND_FLAGS = ("--attention-backend", "--decode-attention-backend")


class RunningLimitKept(CheckFacts):
    code = "limit_kept"
    lowered_to: int
    kept_at: int

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"Under speculation SGLang would run only {self.lowered_to} requests at once. So the candidate "
            f"gets {launch.RUNNING_FLAG} {self.kept_at}, the least that SGLang runs without it.",
            f"To choose the limit, give {launch.RUNNING_FLAG} in engine.args.",
        )


class LossyThreshold(CheckFacts):
    code = "lossy_sampling"
    way: str
    case: Literal["threshold"] = "threshold"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return f"{self.way} below 1 does not preserve the target's output.", "Remove the key."


def require_version(installation: Installation | None) -> None:
    if installation and installation.version and is_before(installation.version, OLDEST_VERSION):
        raise SettingError(
            "engine.python",
            f": it has SGLang {installation.version}, and paircard reads the acceptance and the token ids "
            f"of {OLDEST_VERSION} and later. Upgrade it, or name another interpreter.",
        )


def refuse_simulated_acceptance(env: Mapping[str, str]) -> None:
    for name in _SIMULATING_VARIABLES:
        if env.get(name, "-").lstrip()[:1] not in ("-", ""):  # A negative value turns it off.
            complaint = f": {name} makes SGLang accept drafts unchecked, so its speed would be made up."
            raise SettingError("engine.env", f"{complaint} Unset it, in the plan and in your shell.")


def check_serving(serving: Serving, knowledge: SglangKnowledge) -> Iterator[Observation]:
    """A wrong plan raises. What only this SGLang refuses, or only these checkpoints, is a finding."""
    yield from _check_flags(serving.args, knowledge)
    if knowledge.opinion.doubt:
        name = "SGLang" if knowledge.is_guessed else knowledge.name
        yield EngineDoubt(name, knowledge.opinion.doubt).observation("note")
    table = serving.speculation
    if not table:
        return
    yield from _check_table(table, knowledge)
    yield from (LossyThreshold(key).observation("reject") for key in lossy_keys(table))
    if target := serving.checkpoints.get("target"):
        yield from _check_checkpoints(table, target, serving.drafter, knowledge)
        if serving.begins_to_speculate:
            yield from _check_silent_changes(table, serving, target)


def _check_flags(args: Sequence[str], knowledge: SglangKnowledge) -> Iterator[Observation]:
    flags = knowledge.profile.flags
    complaints = []
    for word, *_ in grouped(args):
        name = word.partition("=")[0]
        # As in argparse, the beginning of a flag stands for it.
        if name.startswith("-") and not any(flag.startswith(name) for flag in flags):
            complaints.append(no_such_flag(name, flags))
        elif word in knowledge.opinion.faults:
            complaints.append(knowledge.opinion.faults[word].rstrip("."))
    if complaints and not knowledge.is_guessed:
        listed = "".join(f"\n- {complaint}." for complaint in complaints)
        raise SettingError("engine.args", f": {knowledge.name} refuses these. Correct them.{listed}")
    if complaints:
        yield FlagsUnknown(knowledge.name, complaints).observation("note")


def _check_table(table: Speculation, knowledge: SglangKnowledge) -> Iterator[Observation]:
    misfits = list(_misfits(table, knowledge))
    yield from misfits
    if misfits:
        return
    if knowledge.opinion.refusal:
        yield EngineRefuses(knowledge.name, knowledge.opinion.refusal).observation("reject")
    elif knowledge.opinion.approves:
        yield EngineApproves(knowledge.name).observation("pass")
    elif knowledge.is_guessed:
        yield KeysFitRecording(knowledge.name).observation("pass")
    else:
        yield KeysFit(knowledge.name).observation("pass")


def _misfits(table: Speculation, knowledge: SglangKnowledge) -> Iterator[Observation]:
    """With an installed SGLang, a typo raises. What another version takes is no typo, so it is a finding."""
    recording = SglangKnowledge(recorded_profile(), is_guessed=True)
    for key, value in table.items():
        error = _error(key, value, knowledge)
        if error and knowledge.is_guessed:
            yield KeyNotInRecording(knowledge.name, key, value, fault=str(error)).observation("note")
        elif error and _error(key, value, recording):
            raise error
        elif error:
            yield KeyUnsupported(knowledge.name, key, value).observation("reject")
        elif fault := knowledge.opinion.faults.get(flag_of(key)):
            raise SettingError(f"speculation.{key}", f": {knowledge.name} refuses it: {fault}. Correct it.")


def _error(key: str, value: object, knowledge: SglangKnowledge) -> SettingError | None:
    name = f"speculation.{key}"
    profile = knowledge.profile
    if key == "method":
        methods = sorted({"mtp", *map(method_of, profile.algorithms)})
        # A plug-in's algorithm is in no profile, but SGLang approves a server with it.
        is_plugin = knowledge.opinion.approves and method_of(str(value)) == value
        if family(str(value)) in methods or is_plugin:
            return None
        listed = ", ".join(method for method in methods if method != "none")
        return SettingError(name, f": SGLang has no method '{value}'. Use one of {listed}.")
    if key in COMMON_KEYS or flag_of(key) in profile.flags:
        return None
    own_flags = (flag for flag in profile.flags if flag.startswith(SPECULATION_PREFIX))
    keys = [*COMMON_KEYS, *(flag.removeprefix(SPECULATION_PREFIX).replace("-", "_") for flag in own_flags)]
    return SettingError(name, f" is not a key of SGLang. {valid_instead(key, keys, 'speculation.')}")


def _check_checkpoints(
    table: Speculation, target: Checkpoint, draft: Checkpoint | None, knowledge: SglangKnowledge
) -> Iterator[Observation]:
    method = family(table["method"])
    if method in SEPARATE and "model" not in table:
        raise SettingError("speculation.model", f" is missing, and {method} needs a checkpoint. Add it.")
    if draft:
        # SGLang approves any checkpoint until it loads the weights.
        yield draft_fit(table, target, draft, reads_method_from_name=False, engine_approves=False)
    elif method == "mtp" and "model" not in table and not any(mtp_layer_counts(target.config())):
        yield MtpLayersMissing(target.pin.model).observation("reject")


def _check_silent_changes(table: Speculation, serving: Serving, target: Checkpoint) -> Iterator[Observation]:
    """Either of these would be measured as if it were the speculation's own effect."""
    if is_tree(table) and not any(option(serving.args, flag) for flag in _BACKEND_FLAGS):
        raise SettingError(
            "engine.args",
            ": for a tree of drafts SGLang may choose another attention back end than for the baseline. Add "
            "--attention-backend with the one that your service logs, such as fa3 on an H100.",
        )
    if not launch.restoring_args(serving):
        return
    if target.is_hybrid():
        raise SettingError(
            "engine.args",
            f": under speculation SGLang runs only {launch.RUNNING_UNDER_SPECULATION} requests at once, and "
            f"in this model each further one takes memory. Add {launch.RUNNING_FLAG} with the number that "
            "your service needs.",
        )
    kept = RunningLimitKept(launch.RUNNING_UNDER_SPECULATION, launch.RUNNING_WITHOUT_SPECULATION)
    yield kept.observation("note")
