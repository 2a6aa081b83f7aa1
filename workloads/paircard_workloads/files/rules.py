"""What a prompt file may hold: which fields under which names, and how much."""

import functools
import re

from paircard_loadgen import InputError
from paircard_workloads.files.notes import Notes, quoted

FILE_BYTES = 2 * 2**30
ROWS, TRACE_ROWS, TURNS = 2_000_000, 50_000_000, 2_000
ROW_CHARACTERS = 32_000_000
# Blank lines, empty lists and nulls compress to nothing, yet each takes time and memory to read.
LINES = VALUES = 50_000_000
NESTING = 64

PROMPT = ("prompt", "prompts", "user_prompt", "prompt_text", "text", "text_input", "question", "query")
CONVERSATION = ("messages", "conversations", "conversation")
# Alpaca and Dolly keep the task in `instruction` and its material in `input` or `context`.
SOURCES = (*PROMPT, "instruction", "input", *CONVERSATION, "turns")
SYSTEM = ("system", "system_prompt")
MAX_TOKENS = ("max_tokens", "max_completion_tokens", "max_new_tokens", "max_output_tokens")
STOP = ("stop", "stop_sequences")
# These are sent as they are. They differ in how a table's cell spells them.
FLAGS = ("parallel_tool_calls", "add_generation_prompt", "continue_final_message")
WORDS = ("tool_choice", "function_call", "reasoning_effort")
NESTED = ("tools", "functions", "response_format", "structured_outputs", "documents", "chat_template_kwargs")
EXTRA = (*NESTED, *WORDS, *FLAGS, "suffix")
SETTINGS = (*SYSTEM, *MAX_TOKENS, *STOP, *EXTRA)
NAMES = (*SOURCES, *SETTINGS, "kind", "category", "context", "body", "url")
_OTHER_USES = {
    **dict.fromkeys(("conversation_id", "session_id", "prompt_0"), "To play conversations, set sessions."),
    "input_length": "To play its arrival times and lengths, name it as a trace.",
}
# How a data set marks a text that it may not hand out.
PLACEHOLDER = "FULL BENCHMARK DATA SHOULD BE FETCHED"
_BY_LETTERS = {name.replace("_", ""): name for name in NAMES}


@functools.lru_cache(maxsize=256)
def field(name: str) -> str | None:
    """The field that a column or key stands for, whatever its case, spaces and dashes."""
    return _BY_LETTERS.get(re.sub(r"[\s_\ufeff\u200b-]", "", name).lower()) if len(name) < 200 else None


@functools.lru_cache(maxsize=256)
def plain_name(name: str) -> str:
    """'Session Id' and 'sessionId' are both 'session_id'."""
    return re.sub(r"[\s-]+|(?<=[a-z])(?=[A-Z])", "_", name[:200].strip()).lower()


def known_fields(keys: list[str], notes: Notes, subject: str = "it") -> dict[str, str]:
    """The field of each column or key that has one. The others are noted as ignored."""
    names = [name for key in keys if (name := field(key))]
    if len(set(names)) < len(names):
        raise InputError(f"{subject} has the field '{max(NAMES, key=names.count)}' twice. Remove one.")
    plain = {key: plain_name(key) for key in keys} if notes.wanted else {}
    known = {key: name for key, name in plain.items() if name and re.fullmatch(notes.wanted, name)}
    if keys and set(names).isdisjoint((*SOURCES, "body")) and not set(known.values()) - {"temperature"}:
        other = next((remedy for key, remedy in _OTHER_USES.items() if key in keys), "")
        remedy = other or "Name one 'prompt' or 'messages'."
        raise InputError(f"{subject} has no prompt among {quoted(*keys)}. {remedy}")
    known |= {key: name for key in keys if (name := field(key))}
    notes.ignored.update(key for key in keys if key not in known)
    return {key: known[key] for key in keys if key in known}


def check_limit(count: int, limit: int, unit: str, subject: str = "it") -> None:
    if count > limit:
        raise InputError(f"{subject} has more than {limit:,} {unit}. Reduce it, or use a sample.")
