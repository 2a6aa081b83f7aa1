"""Records what the newest vLLM takes: `record_vllm.py path/to/its/python`. It needs no GPU."""

import sys

import msgspec

from paircard_servers.engines.vllm.asking import ask
from paircard_servers.engines.vllm.installation import find_installation
from paircard_servers.engines.vllm.profile import RECORDING

installation = find_installation(sys.argv[1])
if installation is None:
    sys.exit(f"{sys.argv[1]} has no vLLM.")
profile, opinion = ask(installation, env={}, plan=None)
if profile is None:
    sys.exit(f"vLLM gave no answer: {opinion.doubt}")
RECORDING.write_bytes(msgspec.json.format(msgspec.json.encode(profile), indent=1) + b"\n")
