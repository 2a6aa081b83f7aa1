"""The checks of a plan's servers: how attached ones are reached, and what launched ones are given."""

import re
from collections.abc import Iterator

from paircard.plan.study import Address
from paircard.plan.tables import Plan
from paircard_loadgen import Endpoint, InputError, Proxy, SettingError, check_header


def server_problems(plan: Plan) -> Iterator[SettingError]:
    for name, server in {"baseline": plan.baseline, "candidate": plan.candidate}.items():
        if server:
            yield from _access_problems(name, server)
        elif plan.baseline or plan.candidate:
            yield SettingError(f"{name}.url", " is missing. Give both URLs to attach, or neither to launch.")
    if plan.baseline and (plan.diagnosis.control or plan.diagnosis.draft_alone):
        yield SettingError("[diagnosis]", " launches further servers, so it cannot go with attached ones.")
    for name, value in plan.engine.env.items():
        key = f"engine.env.{name}"
        if name == "CUDA_VISIBLE_DEVICES":
            yield SettingError(key, ": paircard shares out the GPUs it sees. Export it.")
        if re.search(r"\$\{\w+\}", value):
            yield SettingError(key, f": a variable is not filled in here. Remove it, and export {name}.")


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
