"""What a prompt file may hold: which fields under which names, and how much."""

import functools
import re
from typing import Any

from paircard_loadgen import NEUTRAL_SAMPLING, InputError
from paircard_workloads.files.notes import Notes, quoted

FILE_BYTES = 2 * 2**30
ROWS, TRACE_ROWS, TURNS = 2_000_000, 50_000_000, 2_000
ROW_CHARACTERS = 32_000_000
# Blank lines, empty lists and nulls compress to nothing, yet each takes time and memory to read.
LINES = VALUES = 50_000_000
# Of what is sent, and of any JSON: Python cannot even print or compare what lies far deeper.
NESTING, JSON_NESTING = 64, 128
# A few bytes of a file of conversations can ask for any amount of text, and each turn repeats its history.
MADE_UP_TOKENS, HISTORY_CHARACTERS = 100_000_000, 10_000_000_000

PROMPT = ("prompt", "prompts", "user_prompt", "prompt_text", "text", "text_input", "question", "query")
CONVERSATION = ("messages", "conversations", "conversation")
# Alpaca and Dolly keep the task in `instruction` and its material in `input` or `context`.
SOURCES = (*PROMPT, "instruction", "input", *CONVERSATION, "turns")
SYSTEM = ("system", "system_prompt")
MAX_TOKENS = ("max_tokens", "max_completion_tokens", "max_new_tokens", "max_output_tokens")
# AIPerf's, that of `vllm bench`, and GuideLLM's two.
OUTPUT_LENGTH = ("output_length", "output_tokens", "output_tokens_count", "completion_tokens_count")
SAMPLING = (*NEUTRAL_SAMPLING, "seed")
STOP = ("stop", "stop_sequences")
# These are sent as they are. They differ in how a table's cell spells them.
FLAGS = ("parallel_tool_calls", "add_generation_prompt", "continue_final_message")
WORDS = ("tool_choice", "function_call", "reasoning_effort")
NESTED = ("tools", "functions", "response_format", "structured_outputs", "documents", "chat_template_kwargs")
EXTRA = (*NESTED, *WORDS, *FLAGS, "suffix")
OF_A_REQUEST = (*MAX_TOKENS, *OUTPUT_LENGTH, *SAMPLING, *STOP, *EXTRA)
# Objects that hold more of those: AIPerf's, the OpenAI SDK's and SGLang's.
HOLDERS = ("extra", "extra_body", "sampling_params")
SETTINGS = (*SYSTEM, *OF_A_REQUEST, *HOLDERS)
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


def is_filled(value: Any) -> bool:
    """Python writes a table's missing value into JSON as NaN, which alone does not equal itself."""
    return value not in (None, "", [], {}) and value == value


def unwrapped_body(row: dict[str, Any]) -> list[tuple[str, Any]]:
    """The row's keys and values, with those of a batch request's `body` in its place."""
    if not isinstance(body := row.get("body"), dict):
        return list(row.items())
    if not str(row.get("url", "/completions")).rstrip("/").endswith("/completions"):
        raise InputError(f"it is a request to {quoted(row['url'])}. Keep only chat and completions.")
    outer = [pair for pair in row.items() if pair[0] not in ("body", "url", "method", "custom_id")]
    return [*outer, *body.items()]


def require_once(keys: list[str], subject: str = "it") -> None:
    names = [name for key in keys if (name := field(key))]
    if len(set(names)) < len(names):
        raise InputError(f"{subject} has the field '{max(NAMES, key=names.count)}' twice. Remove one.")


def known_fields(keys: list[str], notes: Notes, subject: str = "it") -> dict[str, str]:
    """The field of each column or key that has one. The others are noted as ignored."""
    require_once(keys, subject)
    usual = {key: name for key in keys if (name := field(key)) and name not in notes.unread}
    plain = {key: plain_name(key) for key in keys} if notes.wanted else {}
    known = {key: name for key, name in plain.items() if name and re.fullmatch(notes.wanted, name)}
    if keys and not known and set(usual.values()).isdisjoint((*SOURCES, "body")):
        other = next((remedy for key, remedy in _OTHER_USES.items() if key in keys), "")
        remedy = other or "Name one 'prompt' or 'messages'."
        raise InputError(f"{subject} has no prompt among {quoted(*keys)}. {remedy}")
    known |= usual
    notes.ignored.update(key for key in keys if key not in known)
    return {key: known[key] for key in keys if key in known}


def check_limit(count: int, limit: int, unit: str, subject: str = "it") -> None:
    if count > limit:
        raise InputError(f"{subject} has more than {limit:,} {unit}. Reduce it, or use a sample.")
