"""Records the flags of the newest vLLM: `record_flags.py path/to/its/python`. It needs no GPU."""

import sys

import msgspec

from paircard_servers.engines import engine_named
from paircard_servers.engines.vllm.opinion import RECORDED_FLAGS, Opinion, ask

installation = engine_named("vllm").find(sys.argv[1])
opinion = ask(installation, "none", ["--no-such-flag"], None, {})
known = Opinion(opinion.flags, opinion.parsers)
RECORDED_FLAGS.write_bytes(msgspec.json.encode([installation.version, known]) + b"\n")
