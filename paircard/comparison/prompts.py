"""What tells whether two cells were sent the same prompts."""

import hashlib
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from paircard.evidence import RunHeader
from paircard.plan import Cell
from paircard_loadgen import Request
from paircard_workloads import WORKLOADS, saved_image_url, with_image_urls


def prompt_hash(request: Request) -> bytes:
    request = with_image_urls(request, saved_image_url)  # An older result has the images themselves.
    return _hash([request.prompt, request.messages, request.extra, request.stop, request.max_tokens])


def is_seeded(header: RunHeader, cell: Cell, requests: Sequence[Request]) -> bool:
    """Whether the prompts were generated from the seed, and not read from a user's file."""
    workload = header.traffic.workload_named(cell.workload)
    has_files = header.prompts_sha256 or (header.bench and header.bench.prompts_sha256)
    if not (workload.is_plain or has_files):
        return True
    # A user's file may bear a built-in workload's name, so the kinds of its requests decide.
    tasks = WORKLOADS[cell.workload].tasks if cell.workload in WORKLOADS else ()
    built_in = {"prose"} if workload.prompt_tokens else {task.kind for task in tasks}
    return {request.kind for request in requests} <= built_in


def rows_drawn(header: RunHeader, cell: Cell, requests: Sequence[Request]) -> bytes | None:
    """A hash of all that chose these requests from a user's files. It needs none of their text.

    Rounds and cells take rows in turn, so a request's number stands for its row.
    """
    files = header.bench.prompts_sha256 if header.bench else header.prompts_sha256.get(cell.workload)
    if not files:
        return None
    traffic = header.traffic
    workloads = [replace(each, file=None, trace=None, public_kinds=False) for each in traffic.workload]
    numbers = sorted((request.id, request.max_tokens) for request in requests)
    return _hash([header.method, files, traffic.sampling.seed, workloads, numbers])


def _hash(value: object) -> bytes:
    return hashlib.sha256(msgspec.json.encode(value)).digest()
