"""Records the speculation keys of a vLLM: `record_schema.py VERSION path/to/vllm/config/speculative.py`."""

import sys
from pathlib import Path

import msgspec

from paircard_servers.engines.vllm.schema import RECORDED, Schema, recorded_schemas

version, source = sys.argv[1:]
schemas = {**recorded_schemas(), version: Schema.from_source(Path(source).read_text("utf-8"))}
versions = sorted(schemas, key=lambda name: [int(part) for part in name.split(".")])
lines = [f'"{name}": {msgspec.json.encode(schemas[name]).decode()}' for name in versions]
RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
