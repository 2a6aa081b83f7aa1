"""Every method by which a result can have been judged, by the number in its folder."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from paircard.frozen import KEYS_2, OPTIONAL_1, OPTIONAL_2, RULES_1, RULES_2, worded_2
from paircard.report import worded_card
from paircard.verdict import RULES, Card, Rules


class Method(NamedTuple):
    rules: Rules
    word: Callable[[Card], Card]
    # By the name of a type: which of its fields are saved. Other types are saved whole.
    keys: Mapping[str, str]
    # Keys that its files may lack, because they came later. They are compared where they are present.
    optional: str = ""
    # Keys that hold sentences made from facts. They are never compared, so they may be reworded.
    sentences: str = "failure"

    def saved(self, value: Any) -> Any:
        """As this method writes it to JSON."""
        if isinstance(value, msgspec.Struct):
            names = self.keys.get(type(value).__name__, "").split() or value.__struct_fields__
            return {name: self.saved(getattr(value, name)) for name in names}
        if isinstance(value, dict):
            return {str(key): self.saved(member) for key, member in value.items()}
        return list(map(self.saved, value)) if isinstance(value, list | tuple) else value


_ADDED_IN_3 = {
    "Finding": "facts",
    "BenchSetup": "steady workloads kinds_cycle server_metrics",
    "CellSummary": """steady overloaded silent flaws hidden_tokens cached_share mean_output_tokens kinds turns
        intervals""",
    "Criteria": "min_part_speedup",
    "Workload": """name max_tokens requests prompt_tokens length_spread prefix_tokens prefixes file weight
        sessions think_time instruction public_kinds trace speed trace_start trace_seconds trace_rate""",
    "Sampling": "unseeded row_temperature",
    "Settings": "omitted",
    "Card": "advice deploy_command error_rate rejudged_with",
    "CellResult": "cause latency_ms ttft_ms missable_stall_share mixed prompt_tokens",
    "ClientLoad": "reader",
    "KindResult": "acceptance_rate",
    "Tuning": "by_load",
}
_KEYS_3 = {name: f"{KEYS_2.get(name, '')} {_ADDED_IN_3.get(name, '')}" for name in KEYS_2 | _ADDED_IN_3}
METHODS = {
    1: Method(RULES_1, worded_2, KEYS_2, OPTIONAL_1),
    2: Method(RULES_2, worded_2, KEYS_2, OPTIONAL_2),
    3: Method(
        RULES,
        worded_card,
        _KEYS_3,
        sentences="failure message remedy headline diagnosis gain advice deploy_command",
    ),
}
