"""Appending to a result folder, so that whatever had finished survives a kill."""

import contextlib
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from paircard.evidence.files import CARD, JOURNALS, MANIFEST, RECORDS, RENDERED, REQUESTS, SUMMARY, arm_folder
from paircard.evidence.folder import Folder
from paircard.evidence.header import now
from paircard.evidence.private import Mask
from paircard.evidence.reader import EvidenceReader
from paircard.evidence.types import Evidence, JournalEntry, Launched, Place
from paircard.evidence.writing import close_to_others, write_file
from paircard_loadgen import MOST_TOKEN_IDS, Record, Request
from paircard_servers import Hardware, scrub
from paircard_workloads import SAVED_IMAGES, Draw, Prompts, image_bytes, saved_image_url, with_image_urls

_SaveRecord = Callable[[Record], None]


class Store:
    """Appends to a locked folder. Each launch has its own files, so none is written after a cut line."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        header = folder.header()
        traffic = header.traffic
        close_to_others(folder.path, traffic)
        self._reopen()
        self._is_pair = header.pair is not None
        self._mask = Mask(traffic.sampling, traffic.load.body) if traffic.load.private else None
        self._reader = EvidenceReader(folder, header)
        requests = self.evidence().requests
        # A request that pads a steady load has a negative id, and is not drawn from its workload's turn.
        self._saved_padding_ids = {request_id for request_id in requests if request_id < 0}
        self._drawn_by_workload = Counter(
            request.workload for request in requests.values() if request.id >= 0
        )
        launches = (name.removeprefix(JOURNALS).removesuffix(".jsonl") for name in folder.names(JOURNALS))
        self.launch = max(map(int, launches), default=0)
        self._last_closed_launch = self.launch

    def _reopen(self) -> None:
        """Removes what was derived from the evidence, and leaves the requests unpacked and in whole lines."""
        path = self.folder.path
        for name in (MANIFEST, SUMMARY, CARD, *RENDERED):
            (path / name).unlink(missing_ok=True)
        if self.folder.has(REQUESTS):
            write_file(path / REQUESTS, self.folder.whole_lines(REQUESTS))
            (path / f"{REQUESTS}.gz").unlink(missing_ok=True)

    def folder_of(self, arm: str) -> Path:
        """Where the arm's files of this launch go."""
        return self.folder.path / arm_folder(arm, self.launch)

    def evidence(self) -> Evidence:
        """All that the folder holds. Only what was appended since the last call is read."""
        return self._reader.read()

    def next_draw(self, prompts: Prompts, count: int, seed: int | None = None) -> Draw:
        """The workload's next requests. Each is saved when it is sent, so any number will do."""
        first_index = self._drawn_by_workload[prompts.name]
        first_id = self._drawn_by_workload.total()
        return Draw(prompts, first_index, first_id, count, seed)

    def saved(self, draw: Draw) -> Draw:
        """Saves requests that several arms will play. Those that the folder holds are not saved twice."""
        with self.saving(draw) as save:
            for request in draw:
                save(request)
        return draw

    @contextlib.contextmanager
    def saving(self, draw: Draw) -> Iterator[Callable[[Request], None]]:
        """Gives the function to call before a request of the draw, or of its padding, is sent."""
        workload = draw.prompts.name
        first_unsaved_id = self._drawn_by_workload.total()
        with self._appending(REQUESTS) as append:

            def save(request: Request) -> None:
                if 0 <= request.id < first_unsaved_id or request.id in self._saved_padding_ids:
                    return
                if request.id < 0:
                    self._saved_padding_ids.add(request.id)
                else:
                    index = draw.first_index + request.id - draw.first_id
                    self._drawn_by_workload[workload] = max(self._drawn_by_workload[workload], index + 1)
                if self._mask:
                    request = self._mask.request(request, draw.prompts.public_kind(request.kind))
                append(msgspec.json.encode(with_image_urls(request, self._save_image)))

            yield save

    def _save_image(self, url: str) -> str:
        """Saves an image once, however many requests hold it. Gives what stands for it in them."""
        saved_url = saved_image_url(url)
        if saved_url != url and saved_url.startswith(SAVED_IMAGES) and not self.folder.has(saved_url):
            if (image := image_bytes(url)) is None:
                return url
            write_file(self.folder.path / saved_url, image)
        return saved_url

    def portable(self, message: str, home: str = "") -> str:
        """An error's text for saving: paths in this folder become relative, or begin with `home`."""
        return scrub(message.replace(f"{self.folder.path}/evidence", f"{home}evidence"))

    def begin_launch(self, hardware: Hardware) -> None:
        self.launch += 1
        self.note(Launched(self.launch, now(), hardware))

    def note(self, entry: JournalEntry) -> None:
        """Appends the entry to this launch's journal."""
        if self.launch == self._last_closed_launch > 0:  # That journal may be packed, or end in a cut line.
            self.launch += 1
        with self._appending(f"{JOURNALS}{self.launch:02}.jsonl") as append:
            append(msgspec.json.encode(entry))

    @contextlib.contextmanager
    def recorder(self, place: Place) -> Iterator[_SaveRecord]:
        """Gives the function that saves each record as it ends, as one flat object with its place."""
        places = {
            "judged": place,
            "lead-in": replace(place, phase="lead-in"),
            "tail": replace(place, phase="tail"),
        }
        # A line is the place's JSON without its closing brace, and the record's without its opening one.
        line_starts = {part: msgspec.json.encode(part_place)[:-1] for part, part_place in places.items()}
        mask = self._mask
        with self._appending(f"{RECORDS}{place.arm}-{place.launch:02}.jsonl") as append:

            def save(record: Record) -> None:
                if record.message:
                    record.message = scrub(record.message)
                append(b"%b,%b" % (line_starts[record.part], msgspec.json.encode(record)[1:]))

            if mask is None:
                yield lambda record: save(_with_fewer_ids(record))
            elif self._is_pair:
                # Masking takes time, and a pair's cut load never counts, so it waits for the load's end.
                with _deferred(lambda record: save(mask.comparable(record))) as hold:
                    yield lambda record: hold(_with_fewer_ids(record))
            else:
                yield lambda record: save(mask.blank(record))

    @contextlib.contextmanager
    def _appending(self, name: str) -> Iterator[Callable[[bytes], None]]:
        """Each line goes to the kernel at once, and to the disk when the block ends."""
        path = self.folder.path / name
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:

            def append(line: bytes) -> None:
                file.write(line + b"\n")
                file.flush()

            yield append
            os.fsync(file.fileno())


def _with_fewer_ids(record: Record) -> Record:
    """The record as it is saved. The original stays whole, since it may yet be scored."""
    if not (record.token_ids or record.prompt_token_ids or record.logprobs):
        return record
    kept = MOST_TOKEN_IDS if record.part == "judged" else 0
    return replace(
        record, prompt_token_ids=[], token_ids=record.token_ids[:kept], logprobs=record.logprobs[:kept]
    )


@contextlib.contextmanager
def _deferred(save: _SaveRecord) -> Iterator[_SaveRecord]:
    """Gives a function that holds records in a temporary file, from which they are saved at the end."""
    with tempfile.TemporaryFile() as held:
        try:
            yield lambda record: held.writelines([msgspec.json.encode(record), b"\n"])
        finally:
            held.seek(0)
            for line in held:
                save(msgspec.json.decode(line, type=Record))
