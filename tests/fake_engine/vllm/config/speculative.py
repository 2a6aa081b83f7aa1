from typing import Literal

Method = Literal["ngram", "draft_model", "eagle", "eagle3", "medusa", "mtp"]


class SpeculativeConfig:
    method: Method | None = None
    model: str | None = None
    revision: str | None = None
    num_speculative_tokens: int = 0
    prompt_lookup_max: int | None = None
    prompt_lookup_min: int | None = None
