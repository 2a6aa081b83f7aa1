"""Closing a launched SGLang to everyone but this run. Its routes replace weights and write files."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from pathlib import Path

from paircard_loadgen import Endpoint, SettingError
from paircard_servers.engines.sglang.flags import count, full_name, has_data_parallel_attention
from paircard_servers.process import SECRET_VARIABLE, Lock

# SGLang takes its key only as an argument, which any user could read. This module passes it on unseen.
ENTRY_MODULE = "paircard_sglang"
LOCK = Lock([SECRET_VARIABLE], import_paths=[Path(__file__).with_name("importable")])
# The server's processes talk to each other through further ports. These keep them on loopback.
ENVIRONMENT = {"SGLANG_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
# Each serves or publishes on a port that asks for no secret.
_OPEN_A_PORT = (
    "--grpc-mode", "--grpc-port", "--smg-grpc-mode", "--smg-http-sidecar-port", "--sidecar", "--use-ray",
    "--kv-events-config", "--load-publish-endpoint", "--gated-launch-port",
    "--remote-instance-weight-loader-start-seed-via-transfer-engine",
)  # fmt: skip
_OPENING_VARIABLES = ("SGLANG_RUST_SERVER", "SGLANG_GRPC_PORT")
_ATTACH = "Remove it, or start the servers yourself and attach to them."


def refuse_open_flags(args: Sequence[str]) -> None:
    opening = [flag for flag in map(full_name, args) if flag in _OPEN_A_PORT]
    if has_data_parallel_attention(args):  # Its processes then take pickled messages over TCP.
        opening.append("data-parallel attention")
    if opening:
        raise SettingError("engine.args", f": {opening[0]} opens a port that any user could call. {_ATTACH}")
    if count(args, "--tokenizer-worker-num") > 1:
        complaint = ": a server with --tokenizer-worker-num above 1 cannot be closed to other users."
        raise SettingError("engine.args", f"{complaint} {_ATTACH}")


def refuse_open_variables(env: Mapping[str, str]) -> None:
    for name in _OPENING_VARIABLES:
        if env.get(name, "").lower() not in ("", "0", "false", "no", "n"):
            complaint = f": {name} selects a front end that cannot be closed to other users."
            raise SettingError("engine.env", f"{complaint} {_ATTACH}")


def open_route(anonymous: Endpoint) -> str | None:
    """SGLang's own key would guard only the first of these. Neither changes anything."""
    for route in ("/model_info", "/ready"):
        if anonymous.get(route)[0] != HTTPStatus.UNAUTHORIZED:
            return route
    return None
