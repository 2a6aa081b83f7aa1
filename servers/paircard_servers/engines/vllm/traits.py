"""Where versions of vLLM behave differently. It is read from the installed source, so forks are right too."""

import contextlib
from typing import NamedTuple, Self

from paircard_servers.engines.interface import Installation


class Traits(NamedTuple):
    """The defaults are those of the newest version that is recorded."""

    # A head's positions are raised to the target's.
    stretches_heads: bool = True
    # A draft with a shorter context lowers the server's. Otherwise it just stops drafting there.
    cuts_context: bool = True
    reports_acceptance_per_request: bool = True
    # Only some methods take parallel_drafting, and P-EAGLE heads are refused.
    limits_parallel_drafting: bool = True
    reads_method_from_name: bool = False
    refuses_min_p: bool = False
    has_two_runners: bool = False
    # Unless it is given a share, it takes all of a GPU's memory.
    fills_the_gpu: bool = True
    # VLLM_API_KEY is written into its compilation cache, which a new key also makes it fill again.
    saves_api_key: bool = False

    @classmethod
    def of(cls, installation: Installation | None) -> Self:
        def has(file: str, text: str) -> bool:
            with contextlib.suppress(OSError):
                return installation is not None and text in (installation.package / file).read_text("utf-8")
            return False

        if installation is None:
            return cls()
        leaves_key_out = has("envs.py", '"VLLM_API_KEY",\n')
        return cls(
            **{name: has(*sign) for name, sign in _SIGNS.items()},
            saves_api_key=has("envs.py", "def compile_factors") and not leaves_key_out,
        )


# For each trait: a file of the package, and text that it holds only in a version with that trait.
_SIGNS = {
    "stretches_heads": ("config/speculative.py", "_maybe_override_draft_max_position_embeddings"),
    "cuts_context": ("config/vllm.py", "_limit_max_model_len_to_draft"),
    "reports_acceptance_per_request": ("engine/arg_utils.py", "--per-request-spec-decode-metrics"),
    "limits_parallel_drafting": ("config/speculative.py", "parallel_drafting is not supported by method"),
    "reads_method_from_name": ("config/speculative.py", '"eagle-" in self.draft_model_config'),
    "refuses_min_p": ("sampling_params.py", "not yet supported with speculative decoding"),
    "has_two_runners": ("envs.py", "VLLM_USE_V2_MODEL_RUNNER"),
    "fills_the_gpu": ("config/cache.py", "enable_extensible_kv_cache"),
}
