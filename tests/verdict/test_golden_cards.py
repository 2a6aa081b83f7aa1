"""Whole cards, compared with those in tests/data/golden.

After a change that is meant to alter them, renew them with this command and read the diff:

    RENEW_GOLDEN=1 pytest tests/verdict/test_golden_cards.py
"""

import json
import os
import random

import msgspec
import pytest
from helpers import DATA
from studies import ATTACHED, MadeUpPair

from paircard.evidence import Evidence, Folder
from paircard.plan import Criteria, LoadTable, Workload
from paircard.plan.tables import DiagnosisTable
from paircard.preflight.context import TargetTooShort
from paircard.report import to_markdown
from paircard.result import Analysis
from paircard.result.differences import as_json, json_differences
from paircard_loadgen import Sampling

GOLDEN = DATA / "golden"
# Versions of numpy and scipy differ in the last digits, so figures are compared with verify's tolerance.
SIGNIFICANT_DIGITS = 9


def with_noise(pair, latency_ms, noise=0.02):
    """`latency_ms` gives the candidate's usual latency at a place. Each round departs from it a little."""

    def latency(place):
        luck = random.Random(f"{place.round}/{place.cell}").uniform(-noise, noise)
        return latency_ms(place) * (1 + luck)

    pair.candidate.latency = latency
    return pair


def accepted():
    pair = MadeUpPair(
        load=LoadTable([1, 8], 6, 6),
        criteria=Criteria(min_kv_capacity_ratio=0.5, max_p99_latency_ms=900),
        diagnosis=DiagnosisTable(control=True),
    )
    pair.candidate.kv_tokens = 840
    pair.candidate.runner = "V1"
    pair.control.runner = "V1"
    pair.candidate.config["model.max_model_len"] = 90
    return with_noise(pair, lambda place: 500 + 20 * place.concurrency)


def rejected():
    def fail_some(record, place):
        if place.workload == "long" and place.phase == "timed" and record.request % 32 == 8:
            record.error = "http_500"
            record.message = "boom"

    pair = MadeUpPair(workload=[Workload("short", 48), Workload("long", 48)])
    pair.candidate.on_record = fail_some
    return with_noise(pair, lambda place: 1400 if place.workload == "short" else 700)


def inconclusive():
    return with_noise(MadeUpPair(), lambda _: 940, noise=0.08)


def pays_up_to_a_load():
    pair = MadeUpPair(load=LoadTable([1, 64], 6, 6))
    return with_noise(pair, lambda place: 1300 if place.concurrency == 64 else 600)


def attached():
    pair = MadeUpPair(sampling=Sampling(0.7), **ATTACHED)
    pair.candidate.config["model.quantization"] = "fp8"
    return with_noise(pair, lambda _: 700)


def rounded(value):
    if isinstance(value, float):
        return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
    if isinstance(value, dict):
        return {key: rounded(member) for key, member in value.items()}
    if isinstance(value, list):
        return [rounded(member) for member in value]
    return value


def assert_golden(name, result):
    card = as_json(result.card)
    markdown = to_markdown(result.document())
    if os.environ.get("RENEW_GOLDEN"):
        text = json.dumps(rounded(card), indent=1, sort_keys=True)
        (GOLDEN / f"{name}.json").write_text(f"{text}\n", "utf-8")
        (GOLDEN / f"{name}.md").write_text(markdown, "utf-8")
    assert list(json_differences(json.loads((GOLDEN / f"{name}.json").read_bytes()), card)) == []
    assert markdown == (GOLDEN / f"{name}.md").read_text("utf-8")


@pytest.mark.parametrize("make_pair", [accepted, rejected, inconclusive, pays_up_to_a_load, attached])
def test_the_card_of_a_made_up_pair(make_pair):
    result = Analysis.of_evidence(make_pair().evidence(), digest="")
    assert_golden(make_pair.__name__, result)


def test_the_card_of_a_pair_that_its_checks_refuse():
    refusal = TargetTooShort(workload="long", needs=320, limit=100).finding("reject")
    header = msgspec.structs.replace(MadeUpPair().evidence().header, checks=[refusal])
    evidence = Evidence(header, requests={}, journal=[], records={}, arms=[])
    assert_golden("refused", Analysis.of_evidence(evidence, digest=""))


def test_the_card_of_a_result_of_format_1_that_is_judged_again():
    assert_golden("rejudged", Analysis.of(Folder(DATA / "format-1" / "pair-method-3")))
