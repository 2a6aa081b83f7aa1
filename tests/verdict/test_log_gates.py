"""What a replayed log changes for the gates."""

import pytest
from msgspec.structs import replace
from studies import MadeUpPair

from paircard.plan import Workload
from paircard.verdict import make_card


@pytest.mark.parametrize(("prompt_repeats", "is_stale"), [(True, False), (False, True)])
def test_a_prompt_that_the_log_itself_repeats_may_be_in_the_cache(prompt_repeats, is_stale):
    pair = MadeUpPair(
        workload=[Workload("log", trace="log.jsonl", trace_rate=2, requests=8, log_requests=80)]
    )
    evidence = pair.evidence()
    for records in evidence.records.values():
        for record in records[1:]:
            record.cached_tokens = record.prompt_tokens
    if not prompt_repeats:
        for number, request in evidence.requests.items():
            evidence.requests[number] = replace(request, prompt=str(number))
    codes = [finding.code for finding in make_card(evidence, "").cells[0].findings]
    assert ("stale_cache" in codes) == is_stale
