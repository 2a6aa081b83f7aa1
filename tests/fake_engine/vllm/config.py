from dataclasses import dataclass
from typing import Literal, get_args

Method = Literal["ngram", "draft_model", "eagle", "eagle3", "medusa", "mtp"]


@dataclass
class SpeculativeConfig:
    method: Method | None = None
    model: str | None = None
    revision: str | None = None
    enforce_eager: bool | None = None
    num_speculative_tokens: int = 0
    num_speculative_tokens_per_batch_size: list[tuple[int, int, int]] | None = None
    prompt_lookup_max: int | None = None
    prompt_lookup_min: int | None = None
    parallel_drafting: bool = False

    def __post_init__(self):
        if self.method not in get_args(Method):
            raise ValueError(f"Unknown speculative method {self.method!r}.")


class VllmConfig:
    pass


class CacheConfig:
    __dataclass_fields__ = ("gpu_memory_utilization",)
