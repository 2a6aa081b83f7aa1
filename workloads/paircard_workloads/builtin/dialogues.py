"""The built-in conversations, and the text that stands in for an answer that a file did not record."""

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from paircard_loadgen import Request
from paircard_workloads.builtin import words
from paircard_workloads.seeded import permutation, pick

Message = dict[str, Any]
_TURNS = 4
# A conversation's scenario is a place, a thing and a four-digit number.
_NUMBERS = range(1000, 10_000)
_SCENARIOS = len(words.PLACES) * len(words.THINGS) * len(_NUMBERS)


def sentences(key: str, count: int, place: str = "office", skip: int = 0) -> str:
    """No sentence comes twice until all have come, so there is little for a draft to copy."""
    shuffle = permutation(key, len(words.SENTENCES))
    return " ".join(
        words.SENTENCES[shuffle(index % len(words.SENTENCES))].format(
            role=pick(words.ROLES, key, index),
            thing=pick(words.THINGS, key, index, 1),
            month=pick(words.MONTHS, key, index, 2),
            count=pick(range(3, 90), key, index, 3),
            place=place,
        )
        for index in range(skip, skip + count)
    )


def _chat(place: str, thing: str, number: int) -> list[Message]:
    key = f"{place}/{thing}/{number}"
    role = pick(words.ROLES, key)
    month = pick(words.MONTHS, key)
    texts = [
        f"I run the {place}, and this is note {number} on our {thing} project. {sentences(key, 7, place)} "
        "What should worry me most, and why?",
        f"Time worries me most. Small delays add up, and nobody seems to own the {thing} project as a whole. "
        f"Ask the {role} to list every open task with a date, then go through that list together each week. "
        "Money comes second: keep a tenth of the budget back until the work is half done.",
        f"There is more. {sentences(key, 6, place, skip=7)} Does that change your advice?",
        f"It does, a little. I would now settle the budget first and aim to finish in {month}. Tell "
        "the staff early what will change for them, since rumours do more harm than bad news. Write down "
        "each decision and who made it, so that nothing is argued twice.",
        f"Draft a friendly letter to the {role} that sets out the plan and asks for help.",
        f"Dear colleague, thank you for all you have done for the {place} this year. We hope to finish the "
        f"{thing} project by {month}, and I cannot manage that without you. Could you draw up the open tasks "
        "by Friday? I will bring the figures, and we can decide together what comes first. Warm regards.",
        f"Thanks. Something else: explain {pick(words.TOPICS, key)} to {pick(words.AUDIENCES, key)}.",
    ]
    system = {"role": "system", "content": "You advise people who run small organisations. Be practical."}
    speakers = itertools.cycle(("user", "assistant"))
    return [system, *({"role": next(speakers), "content": text} for text in texts)]


def _tool(name: str, description: str, **parameters: str) -> dict[str, Any]:
    properties = {key: {"type": kind} for key, kind in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


_TOOLS = [
    _tool("find_stock", "List what a site holds of an item.", site="string", item="string"),
    _tool("place_order", "Order an item for a site.", site="string", item="string", quantity="integer"),
    _tool("send_message", "Write to a member of staff.", recipient="string", text="string"),
]


def _agent(place: str, thing: str, number: int) -> list[Message]:
    key = f"{place}/{thing}/{number}"
    role = pick(words.ROLES, key)
    month = pick(words.MONTHS, key)
    wanted = pick(range(60, 99), key)
    counts = {colour: pick(range(9), key, colour) for colour in words.COLOURS[:6]}
    held = sum(counts.values())
    site = {"site": place, "item": thing}
    shelves = [{"colour": colour, "count": count} for colour, count in counts.items()]
    order = {
        "order": number + 7,
        "state": "confirmed",
        "delivery": month,
        "remarks": sentences(key, 3, place),
    }
    text = f"Order {number + 7} for {wanted - held} more arrives in {month}."
    steps = [
        ("find_stock", site, site | {"total": held, "shelves": shelves}),
        ("place_order", site | {"quantity": wanted - held}, order),
        ("send_message", {"recipient": role, "text": text}, {"sent": True}),
    ]
    task = (
        f"Ticket {number}: the {place} needs {wanted} of the item '{thing}'. Look up its stock, order what "
        f"is missing, tell the {role} when it will come, and then report to me."
    )
    messages: list[Message] = [
        {"role": "system", "content": "You keep the stores of several sites. Use one tool at a time."},
        {"role": "user", "content": task},
    ]
    for step, (name, arguments, result) in enumerate(steps):
        call_id = f"call{number}{step}"
        function = {"name": name, "arguments": json.dumps(arguments)}
        calls = [{"id": call_id, "type": "function", "function": function}]
        messages.append({"role": "assistant", "content": "", "tool_calls": calls})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": json.dumps(result)})
    return messages


@dataclass(frozen=True)
class Dialogue:
    """A built-in workload whose requests are the turns of one conversation after another."""

    name: str
    # Writes all messages of the conversation about a place, a thing and a number.
    write: Callable[[str, str, int], list[Message]]
    extra: dict[str, Any] | None
    longest_tokens: int
    distinct = _SCENARIOS * _TURNS
    mean_turns = _TURNS
    kinds_cycle = 1

    def request(self, seed: int, index: int) -> Request:
        conversation, earlier_turns = divmod(index, _TURNS)
        scenario = permutation(f"{seed}/{self.name}", _SCENARIOS)(conversation % _SCENARIOS)
        rest, place = divmod(scenario, len(words.PLACES))
        number, thing = divmod(rest, len(words.THINGS))
        messages = self.write(words.PLACES[place], words.THINGS[thing], _NUMBERS[number])
        turn = earlier_turns + 1
        # The system message and the first prompt are two messages, and each later turn adds two.
        return Request(
            id=0,
            workload="",
            kind=self.name,
            prompt="",
            max_tokens=0,
            messages=messages[: 2 * turn],
            extra=self.extra,
            turn=turn,
        )


DIALOGUES = {
    "chat": Dialogue(name="chat", write=_chat, extra=None, longest_tokens=700),
    "agent": Dialogue(name="agent", write=_agent, extra={"tools": _TOOLS}, longest_tokens=1100),
}
