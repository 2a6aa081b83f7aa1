"""Draft lengths by load, from made-up trials."""

import pytest
from msgspec.structs import replace
from studies import PLAN, SPECULATION, MadeUpPair

from paircard.plan import LoadTable, Workload
from paircard.tuning.by_load import choice, lengths_by_load, next_for_a_load, proposed_schedule
from paircard.tuning.model import Outlook, outlooks, scored
from paircard.tuning.trials import CellTrial, Trial, Trials

LEVELS = [1, 8, 32, 64]
LOADS = replace(PLAN, load=LoadTable(LEVELS)).study()
SCHEDULE = "num_speculative_tokens_per_batch_size"


def outlook(length, speedups, status="measured", **more):
    cells = [
        CellTrial(
            "short", concurrency, None, speedup, speedup, gain_by_position=[1], step_cost=1, decoding_share=1
        )
        for concurrency, speedup in zip(LEVELS, speedups, strict=True)
    ]
    setting = {"method": "a", "num_speculative_tokens": length} | more
    return scored(LOADS, Outlook(setting, status, cells=cells))


LONG = outlook(6, [2.4, 2.0, 1.0, 0.6])
SHORT = outlook(2, [1.6, 2.02, 1.3, 0.9])


def test_each_load_gets_its_best_length_of_the_winners_draft():
    tried = [LONG, SHORT, outlook(3, [1, 1, 1, 1.5], method="b")]
    assert [load.num_speculative_tokens for load in lengths_by_load(LOADS, tried)] == [6, 6, 2, 0]
    assert proposed_schedule(LOADS, tried) == LONG.speculation | {
        SCHEDULE: [[1, 8, 6], [9, 32, 2], [33, 64, 0]]
    }


def test_a_trace_s_load_is_its_own_rate():
    study = replace(PLAN, workload=[Workload("log", trace="log.jsonl", trace_rate=2.5)]).study()
    cell = CellTrial("log", None, 2.5, 2, 2, gain_by_position=[1], step_cost=1, decoding_share=1)
    tried = scored(study, Outlook({"method": "a", "num_speculative_tokens": 4}, "measured", cells=[cell]))
    (load,) = lengths_by_load(study, [tried])
    assert load.rate == 2.5
    assert load.num_speculative_tokens == 4


def test_no_schedule_where_one_length_does_as_well():
    nearly_equal = [outlook(6, [2.4, 2, 1.5, 1.2]), outlook(2, [1.6, 1.6, 1.5, 1.22])]
    assert proposed_schedule(LOADS, nearly_equal) is None
    assert proposed_schedule(LOADS, [outlook(6, [1, 0.9, 0.8, 0.7])]) is None


def test_a_length_is_tried_for_the_load_at_which_it_promises_most():
    skipped = [outlook(5, [2.3, 2, 1.1, 0.7], "skipped"), replace(SHORT, status="skipped")]
    assert next_for_a_load(LOADS, [LONG, *skipped]) == SHORT.speculation
    assert next_for_a_load(LOADS, [LONG, skipped[0], SHORT]) is None


def test_a_schedule_that_does_worse_than_a_fixed_length_is_dropped():
    good = outlook(6, [2.4, 2, 1, 0.98], **{SCHEDULE: [[1, 8, 6]]})
    bad = outlook(6, [1.5, 1.4, 1, 0.98], **{SCHEDULE: [[1, 8, 6]]})
    assert choice([LONG, good], good.speculation) == good
    assert choice([LONG, bad], bad.speculation) == LONG


def test_a_trial_with_no_drafts_is_judged_by_its_own_setting():
    scheduled = SPECULATION | {SCHEDULE: [[1, 1, 3], [2, 8, 0]]}
    settings = [SPECULATION, scheduled]
    for first in settings:  # The search's header names only its first setting.
        study = MadeUpPair(speculation=first, load=LoadTable([8], 2, 2))
        study.candidate.latency = study.baseline.latency
        study.candidate.counters = study.baseline.counters | {"drafts": 0, "draft_tokens": 0, "accepted": 0}
        trials = Trials(settings, [Trial(setting, launch=1) for setting in settings])
        without_schedule, with_schedule = outlooks(study.evidence(), trials)
        assert without_schedule.status == "failed"
        assert with_schedule.status == "measured"
        assert with_schedule.cells[0].latency_speedup == pytest.approx(1)
