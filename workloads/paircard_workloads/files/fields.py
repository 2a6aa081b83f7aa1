"""The names that a prompt file may give its fields."""

import functools
import re

PROMPT = ("prompt", "prompts", "user_prompt", "prompt_text", "text", "text_input", "question", "query")
# Alpaca and Dolly keep the task in `instruction` and its material in `input` or `context`.
INSTRUCTION = ("instruction", "input")
CONVERSATION = ("messages", "conversations", "conversation")
SOURCES = (*PROMPT, *INSTRUCTION, *CONVERSATION, "turns")
SYSTEM = ("system", "system_prompt")
MAX_TOKENS = ("max_tokens", "max_completion_tokens", "max_new_tokens", "max_output_tokens")
STOP = ("stop", "stop_sequences")
KIND = ("kind", "category")
EXTRA = (
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "functions",
    "function_call",
    "response_format",
    "structured_outputs",
    "documents",
    "chat_template_kwargs",
    "add_generation_prompt",
    "continue_final_message",
    "reasoning_effort",
    "suffix",
)
NAMES = (*SOURCES, *SYSTEM, *MAX_TOKENS, *STOP, *KIND, *EXTRA, "context", "body", "url")
_BY_LETTERS = {name.replace("_", ""): name for name in NAMES}


def field(name: str) -> str | None:
    """The field that a column or key stands for, whatever its case, spaces and dashes."""
    return _field(name) if len(name) < 200 else None


@functools.lru_cache(maxsize=1024)
def _field(name: str) -> str | None:
    return _BY_LETTERS.get(re.sub(r"[\s_\ufeff\u200b-]", "", name).lower())
