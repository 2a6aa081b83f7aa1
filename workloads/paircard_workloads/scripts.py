"""Which slot plays which turns of a draw of conversations. A slot is one of a load's concurrent clients."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from paircard_loadgen import Chain, Request, Turn, WorkerShare
from paircard_workloads.draws import MOST_PADDING, Draw, Padding
from paircard_workloads.prompts import Prompts
from paircard_workloads.seeded import uniform

# Two steps come before the judged ones: one of uneven length, which staggers the slots, and a whole one.
_LEAD_IN_STEPS = 2
# With fewer turns than this for each slot, two slots may meet in a conversation. Their caches are kept apart.
_FEWEST_TURNS_PER_SLOT = 200


def _part_request(
    draw: Draw, part: Prompts, index: int, request_id: int, cache: str = "", reuse: int = 0
) -> Request:
    """The request at that index of a part. A conversation that comes round again gets a fresh cache."""
    request = draw.prompts.label_as_mix(part, part.request(index, request_id))
    if draw.seed is not None:
        request = replace(request, seed=draw.seed + abs(request_id - draw.first_id))
    if not request.turn:
        return draw.with_fresh_cache(request, part, index, reuse)
    first_turn_index = index + part.skip - (request.turn - 1)
    lap = int(first_turn_index // part.source.distinct)
    return replace(request, cache=f"{cache}.{lap}" if cache or lap else None)


@dataclass(frozen=True, kw_only=True)
class WholeSessions(Draw):
    """Conversations are played from their first turn. A slot that has ended one takes the next."""

    slots: int

    @functools.cached_property
    def _turns_before_the_draw(self) -> dict[str, int]:
        """For each part, how many turns of its first conversation lie before the draw."""
        turns: dict[str, int] = {}
        for index in range(self.first_index, self.first_index + self.period):
            part, part_index = self.prompts.locate(index)
            if part.name not in turns:
                turns[part.name] = max(0, part.request(part_index, request_id=0).turn - 1)
        return turns

    def __getitem__(self, position: int) -> Request:
        part, index = self.prompts.locate(self.first_index + position)
        index -= self._turns_before_the_draw[part.name]
        return _part_request(self, part, index, request_id=self.first_id + position)

    def chains(self, share: WorkerShare) -> Iterator[Chain]:
        """Yields the turns of each conversation that this worker plays."""
        starts = (position for position in range(self.count) if self[position].turn <= 1)
        return (self._chain(start) for number, start in enumerate(starts) if share.owns(number, self.slots))

    def _chain(self, start: int) -> Chain:
        conversation_part, _ = self.prompts.locate(self.first_index + start)
        for position in range(start, self.count):
            part, _ = self.prompts.locate(self.first_index + position)
            if part is not conversation_part:
                continue
            request = self[position]
            if request.turn <= 1 and position > start:
                return
            yield Turn(request, request.think_s)


@dataclass(frozen=True, kw_only=True)
class OngoingSessions(Draw):
    """Each slot joins the conversations at a random turn, as one finds them on a busy server.

    So a round of any size meets early and late turns as often as the service does. In a mix, a slot takes
    the parts in turn, and keeps one conversation of each going.

    In a *step*, every slot sends one request. The judged steps count from 0, and the lead-in's are negative.
    """

    slots: int

    def __iter__(self) -> Iterator[Request]:
        for slot in range(self.slots):
            judged = itertools.takewhile(lambda turn: turn.part == "judged", self._turns(slot, first_step=0))
            yield from (turn.request for turn in judged)

    def chains(
        self, share: WorkerShare, steady: bool = False, answer_tokens: int | None = None
    ) -> Iterator[Chain]:
        """Yields the turns of each slot that this worker plays."""
        slots = [slot for slot in range(self.slots) if share.owns(slot, self.slots)]
        if self.backwards:
            slots.reverse()
        return (self._chain(slot, steady, answer_tokens) for slot in slots)

    def _chain(self, slot: int, steady: bool, answer_tokens: int | None) -> Chain:
        is_padded = steady and self.slots > 1
        first_step = -_LEAD_IN_STEPS if is_padded else 0
        if steady:
            yield from self._cache_primers(slot, first_step)
            # The slot waits here until all slots have sent their primers.
            yield None
        for step, turn in enumerate(self._turns(slot, first_step), first_step):
            if step == -_LEAD_IN_STEPS:
                turn = self._staggered(turn.request, slot, answer_tokens)
            if turn.part == "tail" and not is_padded:
                return
            yield turn

    def _staggered(self, request: Request, slot: int, answer_tokens: int | None) -> Turn:
        """Cuts a slot's first answer short, so that the slots end at evenly spread times."""
        usual_tokens = min(request.max_tokens, answer_tokens or request.max_tokens)
        max_tokens = max(1, round(usual_tokens * (slot + self._uniform(slot, "length")) / self.slots))
        return Turn(replace(request, max_tokens=max_tokens), 0.0, "lead-in")

    def _cache_primers(self, slot: int, first_step: int) -> Iterator[Turn]:
        """Yields for each part the turn before the slot's first, which puts its history in the cache."""
        next_indices = self._first_turn_indices(slot, first_step)
        for number, part in enumerate(self.prompts.parts):
            if part.name in next_indices:
                request_id = self.padding_id(MOST_PADDING - 1 - slot - number * self.slots)
                index = next_indices[part.name] - 1
                request = _part_request(self, part, index, request_id, cache=self._cache_name(slot, part))
                yield Turn(replace(request, max_tokens=1), 0.0, "lead-in")

    def _turns(self, slot: int, first_step: int) -> Iterator[Turn]:
        """Yields what a slot sends at each step, without end."""
        next_indices = self._first_turn_indices(slot, first_step)
        for step in itertools.count(first_step):
            position = self._position(slot, step)
            part, index = self.prompts.locate(self.first_index + position)
            is_judged = 0 <= position < self.count
            padding_position = position + _LEAD_IN_STEPS * self.slots
            request_id = self.first_id + position if is_judged else self.padding_id(padding_position)
            reuse = 0
            if part.name in next_indices:
                index = next_indices[part.name]
                next_indices[part.name] += 1
            elif not is_judged:
                padding = Padding(self.of_part(part))
                index = padding.index(padding_position)
                reuse = padding.reuse(padding_position)
            cache = self._cache_name(slot, part)
            request = _part_request(self, part, index, request_id, cache=cache, reuse=reuse)
            if is_judged:
                yield Turn(request, request.think_s, "judged")
            else:
                yield Turn(request, request.think_s, "lead-in" if position < 0 else "tail")

    def _position(self, slot: int, step: int) -> int:
        """The position in the draw of a slot's request at that step.

        Where a slot would otherwise miss a part of a mix, each step's requests are rotated among the slots.
        """
        rotation = next(
            shift for shift in itertools.count() if math.gcd(self.slots + shift, self.period) == 1
        )
        return step * self.slots + (slot + step * rotation) % self.slots

    def _first_turn_indices(self, slot: int, first_step: int) -> dict[str, int]:
        """For each part that has conversations, the index of the first turn that the slot sends.

        The slot's judged turns begin at a random place in its stretch of the part, and its lead-in before.
        """
        lead_in = (self.first_index + self._position(slot, step) for step in range(first_step, 0))
        lead_in_turns = Counter(self.prompts.locate(index)[0].name for index in lead_in)
        indices = {}
        for part in self.prompts.parts:
            if part.source.mean_turns > 1:
                first_judged = int(
                    (slot + self._uniform(slot, part.name)) * part.source.distinct / self.slots
                )
                indices[part.name] = first_judged - lead_in_turns[part.name]
        return indices

    def _uniform(self, slot: int, key: str) -> float:
        return uniform(f"{self.prompts.seed}/{self.prompts.skip}/{self.first_index}/{slot}/{key}")

    def _cache_name(self, slot: int, part: Prompts) -> str:
        return str(slot) if part.source.distinct < _FEWEST_TURNS_PER_SLOT * self.slots else ""
