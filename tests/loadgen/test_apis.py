"""What the codecs have in common."""

import msgspec
import pytest
from loads import record_of

from paircard_loadgen import CODECS, Api, Capabilities, ExtraFields, Request, Settings


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("chat", {"messages": [{"role": "user", "content": "p"}], "logprobs": True, "top_logprobs": 5}),
        ("completions", {"prompt": "p", "logprobs": 5}),
    ],
)
def test_each_api_words_the_prompt_and_the_logprobs_in_its_way(api, fields):
    capabilities = Capabilities(extra_fields=ExtraFields(logprobs_by_id="by_id"))
    body = Settings("m", api, capabilities=capabilities, top_logprobs=5).body(
        Request(0, "short", "copy", "p", 9)
    )
    names = body.keys() & {"messages", "prompt", "logprobs", "top_logprobs"}
    assert {name: body[name] for name in names} == fields


@pytest.mark.parametrize(
    ("api", "logprobs"),
    [
        ("chat", b'{"content": [{"top_logprobs": [{"token": "token_id:7", "logprob": -0.25}]}]}'),
        ("completions", b'{"top_logprobs": [{"token_id:7": -0.25}]}'),
    ],
)
def test_each_api_has_its_layout_of_logprobs(api, logprobs):
    data = b'data: {"choices": [{"text": "a", "token_ids": [7], "logprobs": %b}]}\n\n' % logprobs
    record = record_of((1, data), api=api)
    assert record.token_ids == [7]
    assert record.logprobs == [{7: -0.25}]


def test_a_setting_of_the_type_api_takes_the_registered_names_only():
    assert [msgspec.convert(name, Api) for name in CODECS] == list(CODECS)
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert("chats", Api)
