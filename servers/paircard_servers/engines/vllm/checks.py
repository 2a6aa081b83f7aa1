"""Whether vLLM takes a plan's flags and speculation: by its own word, or else by the recording."""

from collections.abc import Iterator, Sequence
from typing import Literal

from paircard_loadgen import SettingError, nearest
from paircard_servers.checkpoint import Checkpoint
from paircard_servers.engines.arguments import grouped, no_such_flag
from paircard_servers.engines.draft_fit import (
    OTHER_METHOD,
    SEPARATE,
    MtpLayersMissing,
    draft_fit,
    is_parallel_head,
    mtp_layer_counts,
)
from paircard_servers.engines.interface import Serving
from paircard_servers.engines.observation import CheckFacts, Observation, Severity
from paircard_servers.engines.opinions import (
    NOT_THE_DRAFT,
    EngineApproves,
    EngineDoubt,
    EngineRefuses,
    FlagsUnknown,
    KeysFit,
    KeysFitRecording,
)
from paircard_servers.engines.vllm.asking import Knowledge
from paircard_servers.engines.vllm.flags import flag_name, missing_files, option
from paircard_servers.engines.vllm.speculation_keys import HETEROGENEOUS_VOCAB, check_keys
from paircard_servers.speculation import DRAFT_LENGTH, Speculation

# Values of rejection_sample_method that do not preserve the target's output.
LOSSY_SAMPLERS = ("synthetic", "fly")
# These methods always draft in parallel.
_PARALLEL_METHODS = ("dflash", "dspark", "dfly")
# These methods need a draft length, from the plan or from one of these keys of the head's config.
_NEED_A_LENGTH = ("eagle", "eagle3", "dflash")
_LENGTH_KEYS = {"n_predict", "num_lookahead_tokens"}
# For each flag that names a parser, the flag that loads further parsers.
_PLUGIN_FLAGS = {
    "--tool-call-parser": "--tool-parser-plugin",
    "--reasoning-parser": "--reasoning-parser-plugin",
}
_REMOVE_KEY = "Remove the key."


class TargetSpeculates(CheckFacts):
    code = "target_speculates"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            "The target is in speculators format, which turns speculation on in the baseline too.",
            "Name the plain model as the target and this one under [speculation].",
        )


class HeterogeneousNeedsDraftModel(CheckFacts):
    code = "heterogeneous_vocab_unsupported"
    method: str
    case: Literal["method"] = "method"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"use_heterogeneous_vocab works with draft_model only, not {self.method}. {NOT_THE_DRAFT}",
            _REMOVE_KEY,
        )


class HeterogeneousNeedsGreedy(CheckFacts):
    code = "heterogeneous_vocab_sampling"
    way: str

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"use_heterogeneous_vocab needs greedy draft sampling, not {self.way}. {NOT_THE_DRAFT}",
            'Set draft_sample_method = "greedy".',
        )


class ParallelDraftingUnsupported(CheckFacts):
    code = "speculation_unsupported"
    engine: str
    method: str
    case: Literal["parallel"] = "parallel"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return f"{self.engine} does not take parallel_drafting with {self.method}.", _REMOVE_KEY


class ParallelHeadUnsupported(CheckFacts):
    code = "speculation_unsupported"
    engine: str
    method: str
    model: str
    case: Literal["parallel_head"] = "parallel_head"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"{self.engine} does not take P-EAGLE heads such as {self.model}.",
            "Use a plain EAGLE-3 or DFlash head, or an older version.",
        )


class DraftLengthMissing(CheckFacts):
    code = "speculation_unsupported"
    engine: str
    method: str
    case: Literal["length"] = "length"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"{self.method} needs a draft length, and its checkpoint gives none.",
            "Add num_speculative_tokens.",
        )


class LossySampling(CheckFacts):
    code = "lossy_sampling"
    way: str

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return f"rejection_sample_method '{self.way}' does not preserve the target's output.", _REMOVE_KEY


class SamplingUnsupported(CheckFacts):
    code = "sampling_unsupported"
    name: str

    def wording(self, status: Severity) -> tuple[str, str | None]:
        if status == "note":
            return (
                f"engine.args sets {self.name}, which older engines do not apply under speculation.",
                "Check again where the engine is installed.",
            )
        return (
            f"engine.args sets {self.name}, which the engine does not apply under speculation.",
            f"Remove {self.name}.",
        )


class MtpDrafterMissing(CheckFacts):
    code = "mtp_missing"
    model: str
    family: str
    case: Literal["family"] = "family"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"{self.model} has multi-token prediction layers, but the engine has no drafter for "
            f"{self.family}.",
            f"{OTHER_METHOD}.",
        )


class MtpDrafterNotInRecording(CheckFacts):
    code = "mtp_missing"
    model: str
    engine: str
    family: str

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"No engine could be asked. {self.engine}, the recorded version, has no multi-token prediction "
            f"drafter for {self.family}.",
            f"{OTHER_METHOD}, unless your version differs.",
        )


class MtpLayersAssumed(CheckFacts):
    code = "method_unchecked"
    model: str
    case: Literal["mtp"] = "mtp"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"The config of {self.model} names no multi-token prediction layers, but the engine expects "
            "them in this family of models.",
            None,
        )


def check_serving(serving: Serving, knowledge: Knowledge) -> Iterator[Observation]:
    """A wrong plan raises. What only this vLLM refuses, or only these checkpoints, is a finding."""
    yield from _check_flags(serving.args, knowledge)
    target = serving.checkpoints.get("target")
    if target and "speculators_config" in target.config():
        yield TargetSpeculates().observation("reject")
    if knowledge.installation and knowledge.opinion.doubt:
        name = f"vLLM {knowledge.installation.version or '(installed)'}"
        yield EngineDoubt(name, knowledge.opinion.doubt).observation("note")
    if serving.speculation:
        yield from _check_table(serving.speculation, knowledge)
        if target:
            yield from _check_checkpoints(serving.speculation, target, serving.drafter, knowledge)
        yield from _check_draft_sampling(serving.speculation)
        yield from _check_default_sampling(serving.args, knowledge)


def _severity(knowledge: Knowledge) -> Severity:
    """How much it weighs that the profile rules something out."""
    return "note" if knowledge.is_guessed else "reject"


def _check_flags(args: Sequence[str], knowledge: Knowledge) -> Iterator[Observation]:
    complaints = list(_flag_complaints(args, knowledge))
    faults = list(missing_files(args, knowledge.installation))
    if not knowledge.is_guessed:
        faults = complaints + faults
    elif faults:
        faults += [f"in {knowledge.name} {complaint}" for complaint in complaints]
    if faults:
        raise SettingError("engine.args", ": correct these." + "".join(f"\n- {fault}." for fault in faults))
    if complaints:
        yield FlagsUnknown(knowledge.name, complaints).observation("note")


def _flag_complaints(args: Sequence[str], knowledge: Knowledge) -> Iterator[str]:
    """Each wrong flag or parser, with the nearest right one."""
    profile = knowledge.profile
    unknown_words = set()
    for word, *_ in grouped(args):
        name = flag_name(word)
        # As in argparse, the beginning of a flag stands for it.
        if name.startswith("--") and not any(flag.startswith(name) for flag in profile.flags):
            unknown_words.add(word)
            yield no_such_flag(name, profile.flags)
    for word, fault in knowledge.opinion.faults.items():
        if word not in unknown_words:
            yield fault.rstrip(".")
    for flag, parsers in profile.parsers.items():
        parser = option(args, flag)
        if parser and parser not in parsers and not option(args, _PLUGIN_FLAGS[flag]):
            meant = nearest(parser, parsers)
            remedy = f"the nearest is '{meant}'" if meant else f"it has {', '.join(parsers)}"
            yield f"{flag} has no '{parser}'; {remedy}"


def _check_table(table: Speculation, knowledge: Knowledge) -> Iterator[Observation]:
    misfits = list(check_keys(table, knowledge))
    if knowledge.opinion.refusal:
        yield EngineRefuses(knowledge.name, knowledge.opinion.refusal).observation("reject")
    if misfits:
        yield from misfits
    elif knowledge.opinion.approves:
        yield EngineApproves(knowledge.name).observation("pass")
    elif knowledge.is_guessed:
        yield KeysFitRecording(knowledge.name).observation("pass")
    elif not knowledge.opinion.refusal:
        yield KeysFit(knowledge.name).observation("pass")


def _check_checkpoints(
    table: Speculation, target: Checkpoint, draft: Checkpoint | None, knowledge: Knowledge
) -> Iterator[Observation]:
    method = table["method"]
    opinion = knowledge.opinion
    traits = knowledge.profile.traits
    severity = _severity(knowledge)
    if method in SEPARATE and not draft and "model" not in table:
        raise SettingError("speculation.model", f" is missing, and {method} needs a checkpoint. Add it.")
    if traits.limits_parallel_drafting and not opinion.approves:
        if draft and is_parallel_head(draft):
            yield ParallelHeadUnsupported(knowledge.name, method, draft.pin.model).observation(severity)
            if not knowledge.is_guessed:
                return
        elif table.get("parallel_drafting") and method not in _PARALLEL_METHODS:
            yield ParallelDraftingUnsupported(knowledge.name, method).observation(severity)
    if draft:
        yield draft_fit(table, target, draft, traits.reads_method_from_name, engine_approves=opinion.approves)
        has_length = DRAFT_LENGTH in table or _LENGTH_KEYS & draft.config().keys()
        engine_has_judged = opinion.takes_speculation or opinion.refusal
        if method in _NEED_A_LENGTH and not has_length and not engine_has_judged:
            yield DraftLengthMissing(knowledge.name, method).observation("reject")
    elif method.endswith("mtp") and "model" not in table:
        yield from _check_mtp(target, knowledge)


def _check_mtp(target: Checkpoint, knowledge: Knowledge) -> Iterator[Observation]:
    """Whether the target has layers for multi-token prediction, and vLLM a drafter that uses them."""
    config = target.config()
    model = target.pin.model
    layer_counts = mtp_layer_counts(config)
    names = [name for name in (config.get("model_type"), *(config.get("architectures") or [])) if name]
    has_drafter = knowledge.opinion.finds_mtp
    if has_drafter is None and config.get("model_type"):
        has_drafter = "num_mtp_layers" in config or any(
            name in knowledge.profile.mtp_families for name in names
        )
    if layer_counts and not any(layer_counts):
        yield MtpLayersMissing(model).observation("reject")
    elif has_drafter is False and knowledge.is_guessed:
        yield MtpDrafterNotInRecording(model, knowledge.name, family=names[0]).observation("note")
    elif not layer_counts and not has_drafter:
        yield MtpLayersMissing(model).observation("reject")
    elif has_drafter is False:
        yield MtpDrafterMissing(model, family=names[0]).observation("reject")
    elif not layer_counts:
        yield MtpLayersAssumed(model).observation("note")


def _check_draft_sampling(table: Speculation) -> Iterator[Observation]:
    if table.get(HETEROGENEOUS_VOCAB):
        if table["method"] != "draft_model":
            yield HeterogeneousNeedsDraftModel(table["method"]).observation("reject")
        draft_sampler = table.get("draft_sample_method", "greedy")
        if draft_sampler != "greedy":
            yield HeterogeneousNeedsGreedy(draft_sampler).observation("reject")
    rejection_sampler = table.get("rejection_sample_method")
    if rejection_sampler in LOSSY_SAMPLERS:
        yield LossySampling(rejection_sampler).observation("reject")


def _check_default_sampling(args: Sequence[str], knowledge: Knowledge) -> Iterator[Observation]:
    """Some versions refuse min_p and logit_bias under speculation. An unknown version may be one of them."""
    if not knowledge.is_guessed and not knowledge.profile.traits.refuses_min_p:
        return
    for group in grouped(args):
        if flag_name(group[0]) == "--override-generation-config":
            for name in ("min_p", "logit_bias"):
                if name in "".join(group):
                    yield SamplingUnsupported(name).observation(_severity(knowledge))
