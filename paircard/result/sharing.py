"""`share`: a copy of a result with none of the user's text, paths or logs, which still verifies."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli_w
from msgspec.structs import replace

from paircard.evidence import (
    HEADER,
    JOURNALS,
    METHOD,
    PLAN,
    RECORDS,
    REQUESTS,
    WITHHELD,
    Folder,
    Mask,
    MinimalFile,
    Place,
    PublicView,
    RunHeader,
    require_apart,
    staged,
    upgraded_request,
    write_file,
    write_json,
)
from paircard.plan import parse_tables
from paircard.result.analysis import Derived
from paircard.result.differences import as_json
from paircard.result.sealing import require_intact, seal
from paircard_loadgen import InputError, Record, Request

_Result = TypeVar("_Result", bound=Derived)


def share(source: Folder, kind: type[_Result], out: Path) -> _Result:
    """Makes the copy. It is judged anew, by today's method, since that is what lets anyone recompute it."""
    original = require_intact(source, kind)
    require_apart(out, "--out", [source.path])
    with staged(out) as copy:
        for result in (source, *kind.inner_results(source)):
            _copy_result(result, copy.path / result.path.relative_to(source.path))
        shared = seal(copy, kind)
        if original.method == METHOD and shared.outcome() != original.outcome():
            raise InputError(
                f"Without its text and paths, {source.path} would give '{shared.outcome()}' in place of "
                f"'{original.outcome()}', so no copy was made. Pass on its card.md alone."
            )
        return shared


def _copy_result(source: Folder, target: Path) -> None:
    """Copies only files that are known to be safe once they are rewritten. Logs and commands stay behind."""
    recorded = source.recorded
    header = recorded.header()
    public = PublicView(header)
    for name in source.names():
        if name.endswith(".toml") and "/" not in name:
            write_file(target / name, tomli_w.dumps(public.of(parse_tables(source.read(name)))).encode())
    public_header = public.of(as_json(header)) | {"shared_from": recorded.evidence_sha256()}
    if header.pair:
        public_header["plan_sha256"] = hashlib.sha256((target / PLAN).read_bytes()).hexdigest()
    else:
        public_header["study"]["traffic"]["load"]["private"] = True
    evidence_target = target / recorded.path.relative_to(source.path)
    write_json(evidence_target / HEADER, public_header)
    _copy_evidence(recorded, header, public, evidence_target)


def _copy_evidence(source: Folder, header: RunHeader, public: PublicView, target: Path) -> None:
    mask = Mask(header.traffic.sampling, header.traffic.load.body)
    if source.has(REQUESTS):  # The mask has to see the requests before it sees their replies.
        _write_lines(target / REQUESTS, _masked_requests(source, header, mask))
    for name in source.names((RECORDS, "evidence/", "trials.json")):
        if name.startswith(RECORDS):
            _write_lines(target / name, _masked_records(source, name, header, mask, public))
        elif name.startswith(JOURNALS):
            _write_lines(target / name, _public_journal(source, name, public))
        elif name.endswith("/minimal.json"):
            exchanges = source.json(name, MinimalFile).exchanges
            public_exchanges = {key: public.exchange(exchange) for key, exchange in exchanges.items()}
            write_json(target / name, MinimalFile(public_exchanges))
        elif name.endswith(("/config.json", "trials.json")):
            write_json(target / name, public.of(source.json(name, dict[str, Any])))


def _write_lines(path: Path, values: Iterable[object]) -> None:
    write_file(path, (msgspec.json.encode(value) + b"\n" for value in values))


def _masked_requests(folder: Folder, header: RunHeader, mask: Mask) -> Iterator[Request]:
    workloads = header.traffic.workloads_by_name
    kind_numbers: dict[str, int] = {}
    for line in folder.whole_lines(REQUESTS):
        request = upgraded_request(folder.decode(line, Request, REQUESTS), line)
        if header.traffic.load.private:
            yield request
            continue
        workload = workloads[request.workload]
        kind = request.kind
        # The kinds in a file are the user's own words. Those of a mix or a built-in workload are names.
        if workload.has_rows and not workload.public_kinds and kind != "file":
            kind = f"kind {kind_numbers.setdefault(kind, len(kind_numbers) + 1)}"
        yield mask.request(request, kind)


def _masked_records(
    folder: Folder, name: str, header: RunHeader, mask: Mask, public: PublicView
) -> Iterator[object]:
    for line in folder.whole_lines(name):
        record = folder.decode(line, Record, name)
        if not header.traffic.load.private:
            record = mask.comparable(record) if header.pair else mask.blank(record)
        record = replace(record, message=public.of(record.message))
        yield msgspec.to_builtins(folder.decode(line, Place, name)) | msgspec.to_builtins(record)


def _public_journal(folder: Folder, name: str, public: PublicView) -> Iterator[object]:
    for line in folder.whole_lines(name):
        entry = folder.decode(line, dict[str, Any], name)
        if entry.get("message"):  # Why a run failed is told in the words of a log.
            entry["message"] = WITHHELD
        yield public.of(entry)
