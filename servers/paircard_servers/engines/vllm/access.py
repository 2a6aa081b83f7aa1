"""Closing a launched vLLM to everyone but this run.

Development mode, which shows the configuration, also opens routes that write files as the server's user.
vLLM's own key guards only the API's routes, so a middleware guards them all.
"""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

from paircard_loadgen import Endpoint, SettingError
from paircard_servers.engines.interface import Installation
from paircard_servers.engines.vllm.flags import flag_name
from paircard_servers.engines.vllm.profile import Profile
from paircard_servers.process import SECRET_VARIABLE, Lock

ARGUMENTS = ("--middleware", "paircard_secret.RequireSecret")
_RUST = "VLLM_USE_RUST_FRONTEND"
ENVIRONMENT = {
    # That front end runs no middleware.
    _RUST: "0",
    # The server's processes talk to each other through further ports. These keep them on loopback.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
# Each serves or publishes on a port that the middleware does not see.
_OPEN_A_PORT = ("--grpc", "--grpc-port", "--data-parallel-multi-port-external-lb", "--kv-events-config")
_ATTACH = "Remove it, or start the servers yourself and attach to them."
_API_KEY = "VLLM_API_KEY"


def lock(saves_api_key: bool) -> Lock:
    """The secret is vLLM's own key too, unless vLLM would save that key where others can read it."""
    variables = [SECRET_VARIABLE]
    if not saves_api_key:
        variables.append(_API_KEY)
    return Lock(variables, removed_variables=[_API_KEY])


def saves_api_key(installation: Installation, profile: Profile | None) -> bool:
    """An installation that could not be asked is judged by the file that lists its variables.

    `compile_factors` there puts every variable into the compilation cache, but for those in a list.
    """
    if profile:
        return profile.traits.saves_api_key
    variables_file = installation.package / "envs.py"
    if not variables_file.exists():
        return True
    source = variables_file.read_text(encoding="utf-8")
    return "def compile_factors" in source and f'"{_API_KEY}",\n' not in source


def refuse_open_ports(args: Sequence[str]) -> None:
    for flag in map(flag_name, args):
        if flag in _OPEN_A_PORT:
            raise SettingError("engine.args", f": {flag} opens a port that any user could call. {_ATTACH}")


def refuse_rust_front_end(env: Mapping[str, str]) -> None:
    """To measure the Python front end in its place would be to measure what the user does not serve."""
    if env.get(_RUST, "0") != "0":
        raise SettingError(
            "engine.env", f": {_RUST} selects a front end that cannot be closed to other users. {_ATTACH}"
        )


def open_route(anonymous: Endpoint) -> str | None:
    """Neither request does anything on a server that is open: one has no prompt, and one the wrong method."""
    if anonymous.post("/v1/completions", {})[0] != HTTPStatus.UNAUTHORIZED:
        return "/v1/completions"
    if anonymous.get("/collective_rpc")[0] not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND):
        return "/collective_rpc"
    return None
