"""What one version of vLLM takes and how it behaves, whatever the plan. probe.py finds it out."""

import functools
from pathlib import Path
from typing import Any

import msgspec

# The profile of the newest release, made by .ci/record_vllm.py.
RECORDING = Path(__file__).with_name("recording.json")


class SpeculationKey(msgspec.Struct, frozen=True, omit_defaults=True):
    """The values of one key of `--speculative-config`. With neither types nor choices, any may do."""

    # Python's names of JSON's types, such as "int".
    types: list[str] = []
    choices: list[str] = []

    def takes_type_of(self, value: Any) -> bool:
        if not self.types and not self.choices:
            return True
        if isinstance(value, str) and self.choices:
            return True
        return type(value).__name__ in self.types or (type(value) is int and "float" in self.types)


class Traits(msgspec.Struct, frozen=True):
    """The ways in which versions of vLLM behave differently."""

    # A head's positions are raised to the target's.
    stretches_heads: bool
    # A draft with a shorter context lowers the server's. Otherwise it just stops drafting there.
    cuts_context: bool
    # Only some methods take parallel_drafting, and P-EAGLE heads are refused.
    limits_parallel_drafting: bool
    # A draft's name, such as "eagle-7b", overrules the method draft_model.
    reads_method_from_name: bool
    # Under speculation it refuses requests with min_p or logit_bias.
    refuses_min_p: bool
    # It has a second, plainer model runner, to which speculation may fall back.
    has_two_runners: bool
    # Unless it is given a share, it takes all of a GPU's memory.
    fills_the_gpu: bool
    # VLLM_API_KEY is written into its compilation cache, which a new key also makes it fill again.
    saves_api_key: bool


class Profile(msgspec.Struct, frozen=True):
    version: str
    flags: list[str]
    # For each flag that names a parser, the parsers that it has.
    parsers: dict[str, list[str]]
    speculation_keys: dict[str, SpeculationKey]
    # The model types and architectures for which it has a drafter by multi-token prediction (MTP).
    mtp_families: list[str]
    traits: Traits


@functools.cache
def recorded_profile() -> Profile:
    return msgspec.json.decode(RECORDING.read_bytes(), type=Profile)
