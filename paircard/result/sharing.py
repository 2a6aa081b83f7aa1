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
    METHOD,
    PLAN,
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

_D = TypeVar("_D", bound=Derived)


def share(source: Folder, kind: type[_D], out: Path) -> _D:
    """The copy is judged anew, by today's method, since that is what lets anyone recompute it."""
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
    """Only files that are known to be safe once they are rewritten. Logs and commands stay behind."""
    recorded = source.recorded
    header = recorded.header()
    public, home = PublicView(header), target / recorded.path.relative_to(source.path)
    for name in (name for name in source.names() if name.endswith(".toml") and "/" not in name):
        write_file(target / name, tomli_w.dumps(public.of(parse_tables(source.read(name)))).encode())
    saved = public.of(as_json(header)) | {"shared_from": recorded.evidence_sha256()}
    if header.pair:
        saved["plan_sha256"] = hashlib.sha256((target / PLAN).read_bytes()).hexdigest()
    else:
        saved["study"]["traffic"]["load"]["private"] = True
    write_json(home / HEADER, saved)
    mask = Mask(header.traffic.sampling, header.traffic.load.body)
    if recorded.has(REQUESTS):  # The mask has to see them before it sees their replies.
        write_file(home / REQUESTS, _lines(_requests(recorded, header, mask)))
    for name in recorded.names(("records/", "evidence/", "trials.json")):
        if name.startswith("records/"):
            write_file(home / name, _lines(_records(recorded, name, header, mask, public)))
        elif name.startswith("evidence/journal-"):
            write_file(home / name, _lines(_journal(recorded, name, public)))
        elif name.endswith("/minimal.json"):
            exchanges = recorded.json(name, MinimalFile).exchanges
            write_json(
                home / name, MinimalFile({key: public.exchange(one) for key, one in exchanges.items()})
            )
        elif name.endswith(("/config.json", "trials.json")):
            write_json(home / name, public.of(recorded.json(name, dict[str, Any])))


def _lines(values: Iterable[object]) -> Iterator[bytes]:
    return (msgspec.json.encode(value) + b"\n" for value in values)


def _whole_lines(folder: Folder, name: str) -> Iterator[bytes]:
    with folder.seekable(name) as file:
        yield from (line for line in file if line.endswith(b"\n"))


def _requests(folder: Folder, header: RunHeader, mask: Mask) -> Iterator[Request]:
    """The kinds in a file are the user's own words. Those of a mix or a built-in workload are names."""
    played, numbers = header.traffic.played, dict[str, int]()
    for line in _whole_lines(folder, REQUESTS):
        request = upgraded_request(folder.decode(line, Request, REQUESTS), line)
        kind, workload = request.kind, played[request.workload]
        if header.traffic.load.private:
            yield request
            continue
        if workload.file and not workload.public_kinds and kind != "file":
            kind = f"kind {numbers.setdefault(kind, len(numbers) + 1)}"
        yield mask.request(request, kind)


def _records(
    folder: Folder, name: str, header: RunHeader, mask: Mask, public: PublicView
) -> Iterator[object]:
    for line in _whole_lines(folder, name):
        record = folder.decode(line, Record, name)
        if not header.traffic.load.private:
            record = mask.comparable(record) if header.pair else mask.blank(record)
        record = replace(record, message=public.of(record.message))
        yield msgspec.to_builtins(folder.decode(line, Place, name)) | msgspec.to_builtins(record)


def _journal(folder: Folder, name: str, public: PublicView) -> Iterator[object]:
    for line in _whole_lines(folder, name):
        entry = folder.decode(line, dict[str, Any], name)
        if entry.get("message"):  # Why a run failed is told in the words of a log.
            entry["message"] = WITHHELD
        yield public.of(entry)
