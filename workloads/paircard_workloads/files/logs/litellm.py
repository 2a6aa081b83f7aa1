"""LiteLLM's rows: the standard logging payload of its callbacks, and its proxy's spend logs."""

from paircard_workloads.files.logs.call import (
    Call,
    Outcome,
    Row,
    by_letters,
    decoded_prompt,
    first_filled,
    label,
    object_in,
    parameters_in,
    required_object,
)
from paircard_workloads.files.logs.gateway import has_prompt, status_outcome
from paircard_workloads.files.notes import Notes

# An asynchronous call's type has an `a` in front.
_GENERATING_CALLS = ("completion", "textcompletion", "responses")
_CALLS_OF_OTHER_APIS = ("messages", "generatecontent", "generatecontentstream")


def is_litellm_row(values: Row) -> bool:
    return "calltype" in values and "starttime" in values


def litellm_call(row: Row) -> Call:
    values = by_letters(row)
    call_type = label(values["calltype"]).removeprefix("a")
    outcome = status_outcome(values.get("status"))
    if not outcome and call_type not in _GENERATING_CALLS:
        outcome = Outcome.OTHER_API if call_type.endswith(_CALLS_OF_OTHER_APIS) else Outcome.OTHER_ROUTE
    if not outcome and label(values.get("cachehit")) in ("true", "t", "1", "yes"):
        outcome = Outcome.CACHED

    def request(notes: Notes) -> Row:
        # A spend log has the client's body here, and no messages.
        body = required_object(values.get("proxyserverrequest"), "proxy_server_request")
        if has_prompt(body):
            return {"model": values.get("model")} | body
        prompt = decoded_prompt(values.get("messages"), "messages")
        if isinstance(prompt, dict):
            return {}
        parameters = parameters_in(values, notes)
        if call_type == "textcompletion" and isinstance(prompt, list) and len(prompt) == 1:
            prompt = object_in(prompt[0], "messages").get("content", prompt[0])
        prompt_field = "messages" if isinstance(prompt, list) else "prompt"
        if call_type == "responses":
            prompt_field = "input"
        settings = {key: value for key, value in parameters.items() if key not in ("prompt", "input")}
        model = first_filled(values, "model", "modelgroup")
        return settings | {prompt_field: prompt, "model": model}

    return Call(
        body=request,
        time=values["starttime"],
        outcome=outcome,
        answer_tokens=values.get("completiontokens"),
        is_completion=call_type == "textcompletion",
    )
