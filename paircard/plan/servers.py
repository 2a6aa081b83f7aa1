"""The checks of a plan's servers: how attached ones are reached, what launched ones get, how they differ."""

import re
from collections.abc import Iterator

from paircard.plan.study import NO_SPECULATION, SPECULATION, Address
from paircard.plan.tables import ArmTable, Plan
from paircard_loadgen import Endpoint, InputError, Proxy, SettingError, check_header

# The keys of an arm's table that need its server to be launched, and those that need it to be attached.
_OF_A_LAUNCH = ("revision", "args", "env", "python")
_OF_AN_ADDRESS = ("ca_file", "proxy", "proxy_env", "headers_env", "differs")


def server_problems(plan: Plan) -> Iterator[SettingError]:
    if plan.candidate.speculation is not None:
        yield SettingError("candidate.speculation", " is written [speculation]. Move its keys there.")
    if plan.baseline.differs is not None:
        yield SettingError("baseline.differs", " belongs under [candidate]. Move it there.")
    is_attached = bool(plan.baseline.url or plan.candidate.url)
    for name, table in {"baseline": plan.baseline, "candidate": plan.candidate}.items():
        if is_attached and not table.url:
            yield SettingError(f"{name}.url", " is missing. Give both URLs to attach, or neither to launch.")
        yield from _arm_problems(name, table)
    if is_attached and (plan.diagnosis.control or plan.diagnosis.draft_alone):
        yield SettingError("[diagnosis]", " launches further servers, so it cannot go with attached ones.")
    yield from _variable_problems("engine", plan.engine.env)
    yield from _change_problems(plan)


def _arm_problems(name: str, table: ArmTable) -> Iterator[SettingError]:
    for key in table.stated_keys:
        if table.url and key in _OF_A_LAUNCH:
            remedy = "Remove it. Name what is meant to differ in candidate.differs."
            yield SettingError(f"{name}.{key}", f" cannot reach a server that runs already. {remedy}")
        if not table.url and key in _OF_AN_ADDRESS:
            yield SettingError(f"{name}.{key}", f" is for an attached server. Add {name}.url, or remove it.")
    if table.address:
        yield from _access_problems(name, table.address)
    yield from _variable_problems(name, table.env)


def _variable_problems(table: str, env: dict[str, str]) -> Iterator[SettingError]:
    for name, value in env.items():
        key = f"{table}.env.{name}"
        if name == "CUDA_VISIBLE_DEVICES":
            yield SettingError(key, ": paircard shares out the GPUs it sees. Export it.")
        if re.search(r"\$\{\w+\}", value):
            yield SettingError(key, f": a variable is not filled in here. Remove it, and export {name}.")


def _change_problems(plan: Plan) -> Iterator[SettingError]:
    study = plan.study()
    means_no_change = plan.speculation == {"method": NO_SPECULATION} or plan.criteria.goal == "no-worse"
    if study.is_self_comparison and not means_no_change:
        change = "candidate.differs" if study.attached else "the change under [candidate]"
        remedy = f'State [speculation] or {change}, or else set criteria.goal = "no-worse".'
        if plan.speculation is not None:
            yield SettingError(
                SPECULATION, f" is the same as the baseline's, so the arms do not differ. {remedy}"
            )
        elif stated := [key for key in plan.candidate.stated_keys if not study.attached]:
            yield SettingError(
                f"candidate.{stated[0]}", f" is as in the baseline, so the arms do not differ. {remedy}"
            )
        else:
            yield SettingError("[speculation]", f" is missing, so the arms do not differ. {remedy}")
    switches_on = study.changes_only_speculation and not study.baseline.speculates
    if plan.diagnosis.control and not (switches_on or study.is_self_comparison):
        yield SettingError(
            "diagnosis.control", " explains only the switch from no speculation to some. Remove it."
        )


def _access_problems(name: str, server: Address) -> Iterator[SettingError]:
    saved = " holds credentials, which would be saved with the plan."
    try:
        if (endpoint := Endpoint(server.url)).headers or endpoint.query_secrets:
            yield SettingError(f"{name}.url", f"{saved} Use OPENAI_API_KEY.")
    except InputError as error:
        yield SettingError(f"{name}.url", f": {error}")
    if re.search(r"\$\{\w+\}", server.url):
        yield SettingError(f"{name}.url", f": a variable is not filled in here. Use {name}.headers_env.")
    try:
        if server.proxy and Proxy.at(server.proxy).headers:
            yield SettingError(f"{name}.proxy", f"{saved} Use {name}.proxy_env.")
        for header in server.headers_env:
            check_header(header, "unread")
    except InputError as error:
        yield SettingError(name, f": {error}")
    if server.proxy and server.proxy_env:
        yield SettingError(f"{name}.proxy", f" and {name}.proxy_env both name a proxy. Remove one.")
    variables = [*server.headers_env.values(), *filter(None, [server.proxy_env])]
    if not all(re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable) for variable in variables):
        yield SettingError(f"{name}.headers_env", " and proxy_env take names of variables, in capitals.")
