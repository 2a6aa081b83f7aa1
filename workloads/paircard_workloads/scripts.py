"""Which slot plays which turns of a draw of conversations."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from paircard_loadgen import Chain, Request, Turn, WorkerShare
from paircard_workloads.mixes import fraction
from paircard_workloads.prompts import MOST_PADDING, Draw, Padding, Prompts

# Steps before the judged ones: one of uneven length, and a whole one.
_LEAD_IN = 2
# With fewer turns than this for each slot, two slots may meet in a conversation. Their caches are kept apart.
_ROOM = 200


def _turn(draw: Draw, part: Prompts, index: int, request_id: int, cache: str = "", reuse: int = 0) -> Request:
    """A conversation that comes round again must not find itself in the cache."""
    request = draw.prompts.as_own(part, part.request(index, request_id))
    lap = int((index + part.skip - request.turn + 1) // part.source.distinct)
    seed = request.seed if draw.seed is None else draw.seed + abs(request_id - draw.first_id)
    if not request.turn:
        return draw.apart_from_repeats(replace(request, seed=seed), part, index, reuse)
    return replace(request, seed=seed, cache=f"{cache}.{lap}" if cache or lap else None)


@dataclass(frozen=True, kw_only=True)
class WholeSessions(Draw):
    """Conversations from their first turn. A slot that has ended one takes the next."""

    slots: int

    @functools.cached_property
    def _begun(self) -> dict[str, int]:
        """For each part, how many turns of its first conversation lie before the draw."""
        firsts = map(self.prompts.locate, reversed(range(self.first_index, self.first_index + self.period)))
        return {part.name: max(0, part.request(index, 0).turn - 1) for part, index in firsts}

    def __getitem__(self, at: int) -> Request:
        part, index = self.prompts.locate(self.first_index + at)
        return _turn(self, part, index - self._begun[part.name], self.first_id + at)

    def chains(self, share: WorkerShare) -> Iterator[Chain]:
        openings = (at for at in range(self.count) if self[at].turn <= 1)
        return (self._chain(at) for nth, at in enumerate(openings) if share.owns(nth, self.slots))

    def _chain(self, opening: int) -> Chain:
        part, _ = self.prompts.locate(self.first_index + opening)
        for at in range(opening, self.count):
            if self.prompts.locate(self.first_index + at)[0] is part:
                if (request := self[at]).turn <= 1 and at > opening:
                    return
                yield Turn(request, request.think_s)


@dataclass(frozen=True, kw_only=True)
class OngoingSessions(Draw):
    """Each slot joins the conversations at a turn that chance picks, as one finds them on a busy server.

    So a round of any size meets early and late turns as often as the service does. In a mix, a slot takes
    the parts in turn, and keeps one conversation of each going.
    """

    slots: int

    def __iter__(self) -> Iterator[Request]:
        for slot in range(self.slots):
            judged = itertools.takewhile(lambda turn: turn.part == "judged", self._steps(slot, 0))
            yield from (turn.request for turn in judged)

    def chains(
        self, share: WorkerShare, steady: bool = False, answer_tokens: int | None = None
    ) -> Iterator[Chain]:
        slots = [slot for slot in range(self.slots) if share.owns(slot, self.slots)]
        return (self._chain(slot, steady, answer_tokens) for slot in slots[:: -1 if self.backwards else 1])

    def _chain(self, slot: int, steady: bool, answer_tokens: int | None) -> Chain:
        first = -_LEAD_IN if steady and self.slots > 1 else 0
        if steady:
            yield from self._primers(slot, first)
            yield None
        for step, turn in enumerate(self._steps(slot, first), first):
            if step == -_LEAD_IN:
                usual = min(turn.request.max_tokens, answer_tokens or turn.request.max_tokens)
                cut = max(1, round(usual * (slot + self._chance(slot, "length")) / self.slots))
                turn = Turn(replace(turn.request, max_tokens=cut), 0.0, "lead-in")
            if turn.part == "tail" and not first:
                return
            yield turn

    def _primers(self, slot: int, first_step: int) -> Iterator[Turn]:
        """The turn before the slot's first of each part, which puts its history in the server's cache."""
        cursors = self._cursors(slot, first_step)
        for number, part in enumerate(self.prompts.parts):
            if part.name in cursors:
                request_id = self._padding_id(MOST_PADDING - 1 - slot - number * self.slots)
                request = _turn(self, part, cursors[part.name] - 1, request_id, self._cache(slot, part))
                yield Turn(replace(request, max_tokens=1), 0.0, "lead-in")

    def _steps(self, slot: int, first_step: int) -> Iterator[Turn]:
        cursors = self._cursors(slot, first_step)
        for at in (self._position(slot, step) for step in itertools.count(first_step)):
            part, index = self.prompts.locate(self.first_index + at)
            judged, padding_at = 0 <= at < self.count, at + _LEAD_IN * self.slots
            request_id = self.first_id + at if judged else self._padding_id(padding_at)
            reuse = 0
            if part.name in cursors:
                index, cursors[part.name] = cursors[part.name], cursors[part.name] + 1
            elif not judged:
                padding = Padding(self.of_part(part))
                index, reuse = padding.index(padding_at), padding.reuse(padding_at)
            request = _turn(self, part, index, request_id, self._cache(slot, part), reuse)
            yield Turn(request, request.think_s, "judged" if judged else "lead-in" if at < 0 else "tail")

    def _position(self, slot: int, step: int) -> int:
        """Each step's requests are dealt from another slot on, if a slot would otherwise miss a part."""
        shift = next(n for n in itertools.count() if math.gcd(self.slots + n, self.period) == 1)
        return step * self.slots + (slot + step * shift) % self.slots

    def _cursors(self, slot: int, step: int) -> dict[str, int]:
        """For each part that has conversations: the turn that the slot sends next, from that step on."""
        earlier = (self.first_index + self._position(slot, own) for own in range(step, 0))
        taken = Counter(self.prompts.locate(index)[0].name for index in earlier)
        return {
            part.name: int((slot + self._chance(slot, part.name)) * part.source.distinct / self.slots)
            - taken[part.name]
            for part in self.prompts.parts
            if part.source.turns_each > 1
        }

    def _chance(self, slot: int, key: str) -> float:
        return fraction(f"{self.prompts.seed}/{self.prompts.skip}/{self.first_index}/{slot}/{key}")

    def _cache(self, slot: int, part: Prompts) -> str:
        return str(slot) if part.source.distinct < _ROOM * self.slots else ""

    def _padding_id(self, at: int) -> int:
        return -1 - self.first_id * MOST_PADDING - at
