"""The chat completions API."""

from typing import Any

from paircard_loadgen.apis.choices import ChoicesCodec
from paircard_loadgen.apis.codec import Fields
from paircard_loadgen.request import Request


class ChatCodec(ChoicesCodec):
    route = "/v1/chat/completions"
    takes_conversations = True
    prompt_field = "messages"
    sdk_method = "chat.completions.create"

    def prompt(self, request: Request) -> list[Fields]:
        return request.messages or [{"role": "user", "content": request.prompt}]

    def logprobs_fields(self, count: int) -> Fields:
        return {"logprobs": True, "top_logprobs": count}

    def top_logprobs(self, logprobs: Any) -> list[dict[str, float]]:
        return [
            {alternative["token"]: alternative["logprob"] for alternative in position["top_logprobs"]}
            for position in logprobs["content"]
        ]
