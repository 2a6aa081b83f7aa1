"""Whether vLLM takes a plan's flags and speculation: by its own word, or else by the recording."""

from collections.abc import Iterator, Sequence

from paircard_loadgen import SettingError, nearest
from paircard_servers.checkpoint import Checkpoint
from paircard_servers.engines.interface import Observation, Serving, Severity
from paircard_servers.engines.vllm.asking import Knowledge
from paircard_servers.engines.vllm.drafts import SEPARATE, draft_fit, is_parallel_head
from paircard_servers.engines.vllm.flags import flag_name, grouped, missing_files, option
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


def check_serving(serving: Serving, knowledge: Knowledge) -> Iterator[Observation]:
    """A wrong plan raises. What only this vLLM refuses, or only these checkpoints, is a finding."""
    yield from _check_flags(serving.args, knowledge)
    target = serving.checkpoints.get("target")
    if target and "speculators_config" in target.config():
        yield "reject", "target_speculates", {}
    if knowledge.installation and knowledge.opinion.doubt:
        name = f"vLLM {knowledge.installation.version or '(installed)'}"
        yield "note", "engine_doubt", {"engine": name, "said": knowledge.opinion.doubt}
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
        yield "note", "flags_unknown", {"engine": knowledge.name, "faults": complaints}


def _flag_complaints(args: Sequence[str], knowledge: Knowledge) -> Iterator[str]:
    """Each wrong flag or parser, with the nearest right one."""
    profile = knowledge.profile
    unknown_words = set()
    for word, *_ in grouped(args):
        name = flag_name(word)
        # As in argparse, the beginning of a flag stands for it.
        if name.startswith("--") and not any(flag.startswith(name) for flag in profile.flags):
            unknown_words.add(word)
            yield f"there is no flag {name}; the nearest is {nearest(name, profile.flags)}"
    for word, fault in knowledge.opinion.faults.items():
        if word not in unknown_words:
            yield fault.rstrip(".")
    for flag, parsers in profile.parsers.items():
        parser = option(args, flag)
        if parser and parser not in parsers and not option(args, _PLUGIN_FLAGS[flag]):
            yield f"{flag} has no '{parser}'; the nearest is '{nearest(parser, parsers)}'"


def _check_table(table: Speculation, knowledge: Knowledge) -> Iterator[Observation]:
    misfits = list(check_keys(table, knowledge))
    facts = {"engine": knowledge.name}
    if knowledge.opinion.refusal:
        yield "reject", "speculation_unsupported", facts | {"case": "said", "said": knowledge.opinion.refusal}
    if misfits:
        yield from misfits
    elif knowledge.opinion.approves:
        yield "pass", "schema", facts | {"case": "asked"}
    elif knowledge.is_guessed:
        yield "pass", "schema", facts | {"case": "recorded"}
    elif not knowledge.opinion.refusal:
        yield "pass", "schema", facts


def _check_checkpoints(
    table: Speculation, target: Checkpoint, draft: Checkpoint | None, knowledge: Knowledge
) -> Iterator[Observation]:
    method = table["method"]
    opinion = knowledge.opinion
    traits = knowledge.profile.traits
    facts = {"engine": knowledge.name, "method": method}
    if method in SEPARATE and not draft and "model" not in table:
        raise SettingError("speculation.model", f" is missing, and {method} needs a checkpoint. Add it.")
    if traits.limits_parallel_drafting and not opinion.approves:
        if draft and is_parallel_head(draft):
            head_facts = {"case": "parallel_head", "model": draft.pin.model}
            yield _severity(knowledge), "speculation_unsupported", facts | head_facts
            if not knowledge.is_guessed:
                return
        elif table.get("parallel_drafting") and method not in _PARALLEL_METHODS:
            yield _severity(knowledge), "speculation_unsupported", facts | {"case": "parallel"}
    if draft:
        yield draft_fit(table, target, draft, traits, engine_approves=opinion.approves)
        has_length = DRAFT_LENGTH in table or _LENGTH_KEYS & draft.config().keys()
        engine_has_judged = opinion.takes_speculation or opinion.refusal
        if method in _NEED_A_LENGTH and not has_length and not engine_has_judged:
            yield "reject", "speculation_unsupported", facts | {"case": "length"}
    elif method.endswith("mtp") and "model" not in table:
        yield from _check_mtp(target, knowledge)


def _check_mtp(target: Checkpoint, knowledge: Knowledge) -> Iterator[Observation]:
    """Whether the target has layers for multi-token prediction, and vLLM a drafter that uses them."""
    config = target.config()
    facts = {"model": target.pin.model}
    layer_counts = [value for key, value in config.items() if "mtp" in key or "nextn" in key]
    names = [name for name in (config.get("model_type"), *(config.get("architectures") or [])) if name]
    has_drafter = knowledge.opinion.finds_mtp
    if has_drafter is None and config.get("model_type"):
        has_drafter = "num_mtp_layers" in config or any(
            name in knowledge.profile.mtp_families for name in names
        )
    if layer_counts and not any(layer_counts):
        yield "reject", "mtp_missing", facts
    elif has_drafter is False and knowledge.is_guessed:
        yield "note", "mtp_missing", facts | {"engine": knowledge.name, "family": names[0]}
    elif not layer_counts and not has_drafter:
        yield "reject", "mtp_missing", facts
    elif has_drafter is False:
        yield "reject", "mtp_missing", facts | {"case": "family", "family": names[0]}
    elif not layer_counts:
        yield "note", "method_unchecked", facts | {"case": "mtp"}


def _check_draft_sampling(table: Speculation) -> Iterator[Observation]:
    if table.get(HETEROGENEOUS_VOCAB):
        if table["method"] != "draft_model":
            yield "reject", "heterogeneous_vocab_unsupported", {"case": "method", "method": table["method"]}
        draft_sampler = table.get("draft_sample_method", "greedy")
        if draft_sampler != "greedy":
            yield "reject", "heterogeneous_vocab_sampling", {"way": draft_sampler}
    rejection_sampler = table.get("rejection_sample_method")
    if rejection_sampler in LOSSY_SAMPLERS:
        yield "reject", "lossy_sampling", {"way": rejection_sampler}


def _check_default_sampling(args: Sequence[str], knowledge: Knowledge) -> Iterator[Observation]:
    """Some versions refuse min_p and logit_bias under speculation. An unknown version may be one of them."""
    if not knowledge.is_guessed and not knowledge.profile.traits.refuses_min_p:
        return
    for group in grouped(args):
        if flag_name(group[0]) == "--override-generation-config":
            for name in ("min_p", "logit_bias"):
                if name in "".join(group):
                    yield _severity(knowledge), "sampling_unsupported", {"name": name}
