from typing import Literal

Method = Literal["ngram", "draft_model", "eagle", "eagle3", "medusa", "mtp"]


class SpeculativeConfig:
    method: Method | None = None
    model: str | None = None
    revision: str | None = None
    num_speculative_tokens: int = 0
    num_speculative_tokens_per_batch_size: list[tuple[int, int, int]] | None = None
    prompt_lookup_max: int | None = None
    prompt_lookup_min: int | None = None
