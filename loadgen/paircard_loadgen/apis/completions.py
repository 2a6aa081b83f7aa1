"""The text completions API, for a model with no chat template."""

from typing import Any

from paircard_loadgen.apis.choices import ChoicesCodec
from paircard_loadgen.apis.codec import Fields
from paircard_loadgen.request import Request


class CompletionsCodec(ChoicesCodec):
    route = "/v1/completions"
    takes_conversations = False
    prompt_field = "prompt"
    sdk_method = "completions.create"
    # Without a chat template, a model may take a whole sentence for its end.
    minimal_prompt = "The sea is"

    def prompt(self, request: Request) -> str:
        return request.prompt

    def logprobs_fields(self, count: int) -> Fields:
        return {"logprobs": count}

    def top_logprobs(self, logprobs: Any) -> list[dict[str, float]]:
        return list(logprobs["top_logprobs"])
