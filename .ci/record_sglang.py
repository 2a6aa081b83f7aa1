"""Records what the newest SGLang takes: `record_sglang.py path/to/its/python`. It needs no GPU."""

import sys

import msgspec

from paircard_servers.engines import engine_named
from paircard_servers.engines.sglang.asking import ask
from paircard_servers.engines.sglang.profile import RECORDING

installation = engine_named("sglang").find(sys.argv[1], env={})
if installation is None:
    sys.exit(f"{sys.argv[1]} has no SGLang.")
profile, opinion = ask(installation, env={}, serving=None)
if profile is None:
    sys.exit(f"SGLang gave no answer: {opinion.doubt}")
RECORDING.write_bytes(msgspec.json.format(msgspec.json.encode(profile), indent=1) + b"\n")
