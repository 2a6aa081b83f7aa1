"""The tables of a first plan: one deployment against a change that is worth trying, or against another."""

import json
import re
from typing import Any, NamedTuple

from paircard.plan import NO_SPECULATION
from paircard_loadgen import InputError
from paircard_servers import DRAFT_LENGTH, SCHEDULE
from paircard_servers.engines import Deployment

# Up to this many draft tokens, more are tried. Beyond it few are accepted, and fewer may be faster.
_SHORT_DRAFT = 4
_OWN_INSTALLATION = "paircard launches the engine that is installed beside it"


class Proposal(NamedTuple):
    """A plan's tables, and what its user should know about them."""

    tables: dict[str, dict[str, Any]]
    notes: list[str]


def change_to(deployment: Deployment) -> Proposal:
    """The deployment is the baseline, and the candidate speculates otherwise."""
    speculation, reason = _next_speculation(deployment)
    tables = {
        "target": _stated(model=deployment.model, revision=deployment.revision),
        "baseline": _stated(speculation=deployment.speculation),
        "speculation": speculation,
        "engine": {**_stated(name=deployment.engine), "args": deployment.args, **_stated(env=deployment.env)},
    }
    return Proposal(_stated(**tables), [*_shared_build_notes("It runs", deployment), reason])


def _next_speculation(deployment: Deployment) -> tuple[dict[str, Any], str]:
    today = deployment.speculation
    if not today:
        reason = "It has no flag for speculation, so the plan tries n-gram. Its comments show others."
        return dict(deployment.first_try), reason
    opening = f"It speculates already, by {today.get('method')}, so that is the baseline. The candidate"
    closing = "Change [speculation] to try another, or let `paircard tune` search."
    tokens = today.get(DRAFT_LENGTH)
    if type(tokens) is not int or SCHEDULE in today:
        return {"method": NO_SPECULATION}, f"{opening} does not, which shows whether it pays. {closing}"
    tried = tokens + 2 if tokens <= _SHORT_DRAFT else (tokens + 1) // 2
    return {**today, DRAFT_LENGTH: tried}, f"{opening} drafts {tried} tokens in place of {tokens}. {closing}"


def pair_of(baseline: Deployment, candidate: Deployment) -> Proposal:
    """What both have goes under [target] and [engine], and the rest to the arm that has it."""
    target = {"model": baseline.model}
    engine: dict[str, Any] = {}
    arms: tuple[dict[str, Any], dict[str, Any]] = ({}, {})

    def place(key: str, values: tuple[Any, Any], shared: dict[str, Any], shared_key: str) -> bool:
        """Gives whether the two values differ."""
        if values[0] == values[1]:
            shared |= _stated(**{shared_key: values[0]})
            return False
        for arm, value in zip(arms, values, strict=True):
            arm |= _stated(**{key: value})
        return True

    if baseline.model == candidate.model:
        place("revision", (baseline.revision, candidate.revision), target, "revision")
    else:
        target |= _stated(revision=baseline.revision)
        arms[1].update(_stated(model=candidate.model, revision=candidate.revision))
    changes_engine = place("engine", (baseline.engine, candidate.engine), engine, "name")
    shared_flags = set() if changes_engine else _shared_flags(baseline, candidate)
    shared_env = dict(item for item in baseline.env.items() if item in candidate.env.items())
    engine["args"] = _words(baseline, shared_flags, are_shared=True)
    engine |= _stated(env=shared_env)
    changes_build = bool(baseline.build and candidate.build and baseline.build != candidate.build)
    for arm, deployment in zip(arms, (baseline, candidate), strict=True):
        arm |= _stated(
            args=_words(deployment, shared_flags, are_shared=False),
            env={name: value for name, value in deployment.env.items() if name not in shared_env},
            python=changes_build and (deployment.python or _python_to_fill_in(deployment)),
        )
    changes_speculation = baseline.speculation != candidate.speculation
    if not (changes_speculation or any(arms)):
        raise InputError(_no_difference(baseline, candidate))
    changed = [
        *(["speculation"] if changes_speculation else []),
        *_changed_names(baseline, candidate, arms, shared_flags),
    ]
    is_upgrade = changes_build and not (changes_engine or changes_speculation or "model" in arms[1])
    tables = _stated(
        target=target,
        engine=engine,
        baseline=arms[0] | _stated(speculation=baseline.speculation),
        candidate=arms[1],
        speculation=changes_speculation and (candidate.speculation or {"method": NO_SPECULATION}),
        criteria=is_upgrade and {"goal": "no-worse"},
    )
    notes = [f"The two differ in: {', '.join(changed)}.", *_build_notes(baseline, candidate, changes_engine)]
    if is_upgrade:
        notes.append('That is an upgrade, so the goal is "no-worse". Remove criteria.goal to ask for a gain.')
    if names := _differences_left_out(baseline, candidate):
        notes.append(
            f"They also differ in what the plan leaves out: {names}. Give an arm what it needs of that."
        )
    return Proposal(tables, notes)


def _stated(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _setting(flag: str) -> str:
    """`--x`, `--no-x` and `--x.key` are one setting: in a plan, an arm's would replace the shared one."""
    return re.sub("^--no-", "--", flag.partition(".")[0])


def _meanings(deployment: Deployment) -> dict[str, dict[str, list[Any]]]:
    """By setting, its flags' values as JSON has them, so that `0.9` equals `0.90` and spaces do not count."""
    meanings: dict[str, dict[str, list[Any]]] = {}
    for name, words in deployment.flags.items():
        meanings.setdefault(_setting(name), {})[name] = list(map(_json_or_text, words[1:]))
    return meanings


def _json_or_text(word: str) -> Any:
    try:
        return json.loads(word, parse_constant=str)
    except ValueError:
        return word


def _shared_flags(baseline: Deployment, candidate: Deployment) -> set[str]:
    of_candidate = _meanings(candidate)
    return {setting for setting, flags in _meanings(baseline).items() if of_candidate.get(setting) == flags}


def _words(deployment: Deployment, shared_flags: set[str], are_shared: bool) -> list[str]:
    flags = (
        words for name, words in deployment.flags.items() if (_setting(name) in shared_flags) == are_shared
    )
    return [word for words in flags for word in words]


def _changed_names(
    baseline: Deployment, candidate: Deployment, arms: tuple[dict[str, Any], ...], shared_flags: set[str]
) -> list[str]:
    labels = {"model": "model", "revision": "revision", "engine": "engine", "python": "version"}
    names = [label for key, label in labels.items() if any(key in arm for arm in arms)]
    names += (
        _setting(name) for name in (*baseline.flags, *candidate.flags) if _setting(name) not in shared_flags
    )
    names += (name for arm in arms for name in arm.get("env", {}))
    return list(dict.fromkeys(names))


def _python_to_fill_in(deployment: Deployment) -> str:
    """No such interpreter exists, so the plan cannot run with one version in both arms by oversight."""
    version = re.sub(r"[^\w.]+", "-", deployment.build.rpartition(" ")[2].rpartition("/")[2])
    return f"/path/to/{version}/bin/python"


def _shared_build_notes(subject: str, deployment: Deployment) -> list[str]:
    if not deployment.build:
        return []
    remedy = (
        f'set engine.python = "{deployment.python}"'
        if deployment.python
        else ("install the same version, or set engine.python to an interpreter that has it")
    )
    return [f"{subject} in {deployment.build}. {_OWN_INSTALLATION}, so {remedy}."]


def _build_notes(baseline: Deployment, candidate: Deployment, changes_engine: bool) -> list[str]:
    if baseline.build == candidate.build and (baseline.build or not changes_engine):
        return _shared_build_notes("Both run", baseline)
    builds = [each.build or "an installation that its file does not name" for each in (baseline, candidate)]
    opening = f"The baseline runs in {builds[0]}, and the candidate in {builds[1]}."
    if baseline.python and candidate.python:
        return [f"{opening} Each arm has that interpreter as its `python`."]
    if baseline.build and candidate.build:
        return [
            f"{opening} paircard launches an engine from an interpreter, and starts no image. Install each "
            "version in an environment of its own, and correct the `python` of [baseline] and [candidate]. "
            "Or start both servers yourself, and attach to them."
        ]
    return [f"{opening} {_OWN_INSTALLATION}. If the two need different ones, give each arm a `python`."]


def _differences_left_out(baseline: Deployment, candidate: Deployment) -> str:
    names = dict.fromkeys([*baseline.left_out, *candidate.left_out])
    return ", ".join(name for name in names if baseline.left_out.get(name) != candidate.left_out.get(name))


def _no_difference(baseline: Deployment, candidate: Deployment) -> str:
    sentences = ["in a plan they are the same server, so there is nothing to compare."]
    if names := _differences_left_out(baseline, candidate):
        sentences.append(f"They differ in what a plan leaves out: {names}.")
    if baseline.build != candidate.build:
        sentences.append(f"Only one names its version, by {baseline.build or candidate.build}.")
    if len(sentences) > 1:
        sentences.append("If that is your change, use --from alone, and write it under [candidate].")
    else:
        sentences.append("Replicas and resources are not read. To try a change of one, use --from alone.")
    return " ".join(sentences)
