"""The fields that a prompt file may have, and the names under which other programs write them."""

import dataclasses
import functools
import re
from typing import Any

from paircard_loadgen import NEUTRAL_SAMPLING, InputError
from paircard_workloads.files.notes import Notes, quoted

PROMPT = ("prompt", "prompts", "user_prompt", "prompt_text", "text", "text_input", "question", "query")
CONVERSATION = ("messages", "conversations", "conversation")
# Alpaca and Dolly keep the task in `instruction`, and its material in `input` or `context`.
PROMPT_SOURCES = (*PROMPT, "instruction", "input", *CONVERSATION, "turns")
SYSTEM = ("system", "system_prompt")
MAX_TOKENS = ("max_tokens", "max_completion_tokens", "max_new_tokens", "max_output_tokens")
# The first name is AIPerf's, the second is that of `vllm bench`, and the others are GuideLLM's.
OUTPUT_LENGTH = ("output_length", "output_tokens", "output_tokens_count", "completion_tokens_count")
SAMPLING = (*NEUTRAL_SAMPLING, "seed")
STOP = ("stop", "stop_sequences")

# These fields are sent as they are. They differ in how a table's cell spells them.
BOOLEANS = ("parallel_tool_calls", "add_generation_prompt", "continue_final_message")
WORD_OR_JSON = ("tool_choice", "function_call", "reasoning_effort")
_JSON = ("tools", "functions", "response_format", "structured_outputs", "documents", "chat_template_kwargs")
PASSED_THROUGH = (*_JSON, *WORD_OR_JSON, *BOOLEANS, "suffix")

REQUEST_SETTINGS = (*MAX_TOKENS, *OUTPUT_LENGTH, *SAMPLING, *STOP, *PASSED_THROUGH)
# AIPerf, the OpenAI SDK and SGLang each keep further settings in an object with one of these names.
SETTINGS_OBJECTS = ("extra", "extra_body", "sampling_params")
SETTINGS = (*SYSTEM, *REQUEST_SETTINGS, *SETTINGS_OBJECTS)
NAMES = (*PROMPT_SOURCES, *SETTINGS, "model", "kind", "category", "context", "body", "url")

# These keys of a message are sent beside its role and content.
MESSAGE_EXTRAS = ("name", "tool_calls", "tool_call_id", "function_call", "reasoning", "reasoning_content")
MESSAGE_KEYS = ("role", "from", "content", "value", *MESSAGE_EXTRAS)

# The remaining fields are read only with `sessions`.
CONVERSATION_IDS = ("session_id", "conversation_id")
ORDERING = ("turn", "turn_index", "turn_idx", "turn_number", "timestamp")
SECONDS_PER_DELAY_UNIT = {"delay": 1e-3, "delay_seconds": 1.0}
# GuideLLM numbers its columns: `prompt_0`, `output_tokens_count_0`, `prompt_1` and so on.
NUMBERED_PROMPT = r"prompt_(\d{1,4})"
NUMBERED_LENGTHS = ("output_tokens_count", "completion_tokens_count")
_TURN_SOURCE_PATTERN = "|".join(["content", "value", "input_length", NUMBERED_PROMPT])
_SESSION_FIELD_PATTERN = "|".join(
    [
        *CONVERSATION_IDS,
        *ORDERING,
        *SECONDS_PER_DELAY_UNIT,
        *MESSAGE_KEYS,
        _TURN_SOURCE_PATTERN,
        *(rf"{name}_\d+" for name in NUMBERED_LENGTHS),
        "tool_results",
        "prefix",
    ]
)

# A file with no prompt but with one of these keys is meant to be played in another way.
_REMEDY_BY_KEY = {
    **dict.fromkeys(("conversation_id", "session_id", "prompt_0"), "To play conversations, set sessions."),
    "input_length": "To play its arrival times and lengths, name it as a trace.",
}
_NAME_BY_LETTERS = {name.replace("_", ""): name for name in NAMES}
_LONGEST_KEY = 200


@dataclasses.dataclass(frozen=True)
class ReadContext:
    """Which fields are read from a file, and the notes that are taken meanwhile."""

    sessions: bool = False
    row_sampling: bool = True
    # Whether the row is a logged body, all of which a server was sent.
    is_exact: bool = False
    notes: Notes = dataclasses.field(default_factory=Notes)

    def skips(self, name: str) -> bool:
        return not self.row_sampling and name in SAMPLING

    def holds_prompts(self, column: str) -> bool:
        if self.sessions and re.fullmatch(_TURN_SOURCE_PATTERN, _snake_case(column)):
            return True
        return field_of(column) in PROMPT_SOURCES

    def select_fields(self, keys: list[str], subject: str = "it") -> dict[str, str]:
        """Maps each column or key that is read to its field. The others are noted as ignored."""
        refuse_repeated_fields(keys, subject)
        selected = {}
        for key in keys:
            name = field_of(key)
            if not name and self.sessions:
                name = session_field_of(key)
            if name and not self.skips(name):
                selected[key] = name
            else:
                self.notes.ignored_fields.add(key)
        has_session_field = self.sessions and any(map(session_field_of, keys))
        if keys and not has_session_field and set(selected.values()).isdisjoint((*PROMPT_SOURCES, "body")):
            remedies = (remedy for key, remedy in _REMEDY_BY_KEY.items() if key in keys)
            remedy = next(remedies, "Name one 'prompt' or 'messages', or map it with fields or --field.")
            raise InputError(f"{subject} has no prompt among {quoted(*keys)}. {remedy}")
        return selected


@functools.lru_cache(maxsize=256)
def field_of(key: str) -> str | None:
    """The member of NAMES that a column or key stands for, whatever its case, spaces and dashes."""
    if len(key) >= _LONGEST_KEY:
        return None
    return _NAME_BY_LETTERS.get(re.sub(r"[\s_\ufeff\u200b-]", "", key).lower())


@functools.lru_cache(maxsize=256)
def session_field_of(key: str) -> str | None:
    """The field of a conversation that a column or key stands for."""
    name = _snake_case(key)
    return name if re.fullmatch(_SESSION_FIELD_PATTERN, name) else None


def _snake_case(key: str) -> str:
    """Both 'Session Id' and 'sessionId' become 'session_id'."""
    return re.sub(r"[\s-]+|(?<=[a-z])(?=[A-Z])", "_", key[:_LONGEST_KEY].strip()).lower()


def refuse_repeated_fields(keys: list[str], subject: str = "it") -> None:
    names = [name for name in map(field_of, keys) if name]
    if len(set(names)) < len(names):
        raise InputError(f"{subject} has the field '{max(NAMES, key=names.count)}' twice. Remove one.")


def is_filled(value: Any) -> bool:
    """Python writes a table's missing value into JSON as NaN, which alone does not equal itself."""
    return value not in (None, "", [], {}) and value == value


def items_with_body(row: dict[str, Any]) -> list[tuple[str, Any]]:
    """The row's keys and values. A batch request's `body` is replaced by the keys and values in it."""
    body = row.get("body")
    if not isinstance(body, dict):
        return list(row.items())
    if not str(row.get("url", "/completions")).rstrip("/").endswith("/completions"):
        raise InputError(f"it is a request to {quoted(row['url'])}. Keep only chat and completions.")
    outer = [(key, value) for key, value in row.items() if key not in ("body", "url", "method", "custom_id")]
    return [*outer, *body.items()]


def pop_aliases(row: dict[str, Any], aliases: tuple[str, ...]) -> Any:
    """Removes a field that has several names, and returns its value or None."""
    stated = {name: row.pop(name) for name in aliases if name in row}
    first, *others = stated.values() or [None]
    if any(other != first for other in others):
        raise InputError(f"its values for {quoted(*stated)} differ. Keep one.")
    return first
