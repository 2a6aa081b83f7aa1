"""The built-in conversations, and the text that stands in for an answer that a file did not record."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from paircard_loadgen import Request
from paircard_workloads.builtin import words as w
from paircard_workloads.builtin.synthetic import permutation
from paircard_workloads.builtin.tasks import pick

Message = dict[str, Any]
_TURNS, _NUMBERS = 4, 9000
_SETTINGS = len(w.PLACES) * len(w.THINGS) * _NUMBERS


def sentences(key: str, count: int, place: object = "office", skip: int = 0) -> str:
    """None comes twice until all have come, so there is little for a draft to copy."""
    order = permutation(key, len(w.SENTENCES))
    return " ".join(
        w.SENTENCES[order(at % len(w.SENTENCES))].format(
            role=pick(w.ROLES, key, at),
            thing=pick(w.THINGS, key, at, 1),
            month=pick(w.MONTHS, key, at, 2),
            count=pick(range(3, 90), key, at, 3),
            place=place,
        )
        for at in range(skip, skip + count)
    )


def _chat(place: str, thing: str, number: int) -> list[Message]:
    key = f"{place}/{thing}/{number}"
    role, month = pick(w.ROLES, key), pick(w.MONTHS, key)
    texts = [
        f"I run the {place}, and this is note {number} on our {thing} project. {sentences(key, 7, place)} "
        "What should worry me most, and why?",
        f"Time worries me most. Small delays add up, and nobody seems to own the {thing} project as a whole. "
        f"Ask the {role} to list every open task with a date, then go through that list together each week. "
        "Money comes second: keep a tenth of the budget back until the work is half done.",
        f"There is more. {sentences(key, 6, place, 7)} Does that change your advice?",
        f"It does, a little. I would now settle the budget first and aim to finish in {month}. Tell "
        "the staff early what will change for them, since rumours do more harm than bad news. Write down "
        "each decision and who made it, so that nothing is argued twice.",
        f"Draft a friendly letter to the {role} that sets out the plan and asks for help.",
        f"Dear colleague, thank you for all you have done for the {place} this year. We hope to finish the "
        f"{thing} project by {month}, and I cannot manage that without you. Could you draw up the open tasks "
        "by Friday? I will bring the figures, and we can decide together what comes first. Warm regards.",
        f"Thanks. Something else: explain {pick(w.TOPICS, key)} to {pick(w.AUDIENCES, key)}.",
    ]
    system = {"role": "system", "content": "You advise people who run small organisations. Be practical."}
    return [system, *({"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts))]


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
    role, month, wanted = pick(w.ROLES, key), pick(w.MONTHS, key), int(str(pick(range(60, 99), key)))
    counts = {colour: int(str(pick(range(9), key, colour))) for colour in w.COLOURS[:6]}
    held, site = sum(counts.values()), {"site": place, "item": thing}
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
    for at, (name, arguments, result) in enumerate(steps):
        function, call = {"name": name, "arguments": json.dumps(arguments)}, f"call{number}{at}"
        calls = [{"id": call, "type": "function", "function": function}]
        messages.append({"role": "assistant", "content": "", "tool_calls": calls})
        messages.append({"role": "tool", "tool_call_id": call, "content": json.dumps(result)})
    return messages


@dataclass(frozen=True)
class Dialogue:
    """Its requests are the turns of one conversation after another."""

    name: str
    write: Callable[[str, str, int], list[Message]]
    extra: dict[str, Any] | None
    longest_tokens: int
    distinct = _SETTINGS * _TURNS
    turns_each = _TURNS
    kinds_cycle = 1

    def request(self, seed: int, index: int) -> Request:
        session, turn = divmod(index, _TURNS)
        number, place = divmod(
            permutation(f"{seed}/{self.name}", _SETTINGS)(session % _SETTINGS), len(w.PLACES)
        )
        number, thing = divmod(number, len(w.THINGS))
        messages = self.write(w.PLACES[place], w.THINGS[thing], 1000 + number)[: 2 * turn + 2]
        return Request(0, "", self.name, "", 0, messages, extra=self.extra, turn=turn + 1)


DIALOGUES = {
    "chat": Dialogue("chat", _chat, None, 700),
    "agent": Dialogue("agent", _agent, {"tools": _TOOLS}, 1100),
}
