"""The control variate that takes the prompts' luck out of small cells."""

import dataclasses
import functools
import random
from pathlib import Path

import pytest
from worlds import Trial, World

from paircard.evidence import Folder
from paircard.figures import ARMS, CellData, latency_speedup, pooled, ttft_ratio
from paircard.measure.pairs.lending import Lending
from paircard.plan import Cell
from paircard.verdict import Judge, Standing, StoppingRule, analyses_of
from paircard.verdict.stopping import cells_to_play
from paircard_servers import SCHEDULE
from paircard_workloads import Draw

LUCKY = World("", concurrency=(1, 8, 64), requests=(2, 8, 64), luck=0.2, kept=1.0, noise=0.001)
SMALL = Cell("cell 0", 1)


def after_rounds(rounds, world, speedup=1.5, seed=1):
    trial = Trial(world, speedup, random.Random(seed))
    for number in range(1, rounds + 1):
        trial.play_round(number, 0, world.study().traffic.cells)
    return trial.evidence()


three_rounds = functools.partial(after_rounds, 3)


def heavy_cell_after(rounds, noise, gain=2.0, seed=1):
    world = World("", concurrency=(64,), requests=(140,), noise=noise)
    trial = Trial(world, gain, random.Random(seed))
    trial.compare_answers()
    for number in range(1, rounds + 1):
        trial.play_round(number, 0, world.study().traffic.cells)
    return trial


def judged(evidence, cell=SMALL):
    data = CellData(evidence, cell)
    return Judge.of(data, analyses_of(evidence), [1, 2, 3]), data.rounds


def width(interval):
    return interval.high / interval.low


def test_the_published_cell_of_twelve_prompts_is_known_within_a_tenth():
    evidence = Folder(Path(__file__).parents[2] / "results/h100-stand-in-14b").evidence()
    judge, rounds = judged(evidence, Cell("long", 1))
    plain = dataclasses.replace(judge, luck=None)
    speedup = judge.interval(rounds, latency_speedup)
    assert speedup.value == pytest.approx(2.16, abs=0.02)
    assert width(speedup) < 1.1**2 < 1.5 < width(plain.interval(rounds, latency_speedup))
    assert judge.interval(rounds, ttft_ratio) == plain.interval(rounds, ttft_ratio)


def test_what_the_heavy_load_does_to_acceptance_does_not_move_a_light_cell():
    judge, rounds = judged(three_rounds(dataclasses.replace(LUCKY, heavy_steps=1.5)))
    speedup = judge.interval(rounds, latency_speedup)
    assert speedup.low < 1.5 < speedup.high
    assert width(speedup) < 1.25


def test_a_stall_counts_in_full():
    evidence = three_rounds(LUCKY)
    judge, rounds = judged(evidence)
    before_ms = sum(paired.candidate.latency_ms for paired in judge.without_luck(rounds))
    stalled = CellData(evidence, SMALL).records("candidate")[0]
    stalled.latency_ms += 100
    stalled.gaps_us[0] += 100_000
    judge, rounds = judged(evidence)
    after_ms = sum(paired.candidate.latency_ms for paired in judge.without_luck(rounds))
    assert after_ms - before_ms == pytest.approx(100 / 2, abs=3)  # A round has two requests.


def test_stalls_under_the_heavy_load_widen_a_cell_that_met_none():
    evidence = three_rounds(LUCKY)
    judge, rounds = judged(evidence)
    calm = judge.interval(rounds, latency_speedup)
    for record in CellData(evidence, Cell("cell 0", 64)).records("candidate")[::40]:
        record.latency_ms += 2000
    judge, rounds = judged(evidence)
    assert judge.interval(rounds, latency_speedup).low < 0.8 * calm.low


@pytest.mark.parametrize("speedup", [0.7, 1.5, 6.0])
def test_a_stall_under_the_heavy_load_weighs_by_the_small_cells_own_latency(speedup):
    evidence = three_rounds(LUCKY, speedup)
    for record in CellData(evidence, Cell("cell 0", 64)).records("candidate")[::48]:
        record.latency_ms += 2000
    own_ms = 1000 / speedup
    assert judged(evidence)[0].luck.stall_variance == pytest.approx((2000 / own_ms) ** 2 / 48, rel=0.15)


def test_chunks_that_do_not_explain_the_times_are_not_used():
    assert judged(three_rounds(dataclasses.replace(LUCKY, luck=0.0)))[0].luck is None


@pytest.mark.parametrize("seed", range(4))
def test_two_requests_of_equal_luck_are_no_sign_that_steps_do_not_explain_the_times(seed):
    evidence = after_rounds(5, dataclasses.replace(LUCKY, opening=(1, 4, 32)), seed=seed)
    for arm in ARMS:  # The fifth round is the first with two requests.
        first, second = CellData(evidence, SMALL).loads(arm)[-1].records
        second.gaps_us = [first.gaps_us[0] + 1000, *first.gaps_us[1:]]
    assert judged(evidence)[0].luck is not None


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_error_is_a_share_of_the_reported_latency_and_not_of_the_one_played(seed):
    world = dataclasses.replace(LUCKY, opening=(1, 4, 32), uneven=0.5, luck=0.1)
    evidence = three_rounds(world, seed=seed)
    judge, rounds = judged(evidence)
    reported_ms = pooled([paired.candidate for paired in judge.without_luck(rounds)]).latency_ms
    assert abs(reported_ms / pooled([paired.candidate for paired in rounds]).latency_ms - 1) > 0.03
    assert -judge.luck.weights[1] == pytest.approx(judge.luck.step_ms[1] / reported_ms)


def test_a_schedule_goes_without():
    evidence = three_rounds(LUCKY)
    evidence.pair.candidate.speculation[SCHEDULE] = [[1, 64, 3]]
    assert judged(evidence)[0].luck is None


@pytest.mark.parametrize(("noise", "plays_on"), [(0.001, False), (0.04, True)])
def test_a_win_by_a_vague_amount_plays_on(noise, plays_on):
    standing = Standing.of(heavy_cell_after(3, noise).evidence())
    assert standing.cells[0].verdict == "accept"
    assert bool(cells_to_play(standing)) is plays_on


def test_a_win_stops_in_the_round_that_makes_it_sharp():
    trial = heavy_cell_after(3, noise=0.018, seed=6)
    cells = [Cell("cell 0", 64)]
    rule = StoppingRule(trial.evidence())
    assert rule.open_cells == cells
    assert [rule.may_play(rounds_done) for rounds_done in (6, 7)] == [cells, []]
    trial.play_round(4, 0, cells)
    rule.update(trial.evidence())
    assert not rule.standing.analyses.may_stop(4)
    assert (rule.open_cells, rule.standing.cells[0].verdict) == ([], "accept")


def test_a_won_cell_keeps_its_look_while_it_sharpens_and_an_open_one_does_not():
    def judged_after(rounds, gain):
        cell = Standing.of(heavy_cell_after(rounds, noise=0.04, gain=gain).evidence()).cells[0]
        return cell.verdict, round(cell.confidence, 4)

    assert [judged_after(rounds, 2.0) for rounds in (3, 5, 7)] == [("accept", 0.9919)] * 3
    assert judged_after(9, 2.0) == ("accept", 0.9995)
    assert [judged_after(rounds, 1.06)[1] for rounds in (3, 5, 7)] == [0.9919, 0.998, 0.9991]


def test_one_request_a_round_is_enough_to_take_the_luck_out():
    judge, rounds = judged(three_rounds(dataclasses.replace(LUCKY, opening=(1, 4, 32))))
    assert [paired.candidate.requests for paired in rounds] == [1, 1, 1]
    speedup = judge.interval(rounds, latency_speedup)
    assert speedup.low < 1.5 < speedup.high
    assert width(speedup) < width(dataclasses.replace(judge, luck=None).interval(rounds, latency_speedup))


@pytest.mark.parametrize(("speedup", "seed"), [(0.6, 8), (0.7, 0), (0.7, 8), (0.8, 10)])
def test_a_plain_loss_on_a_few_prompts_is_not_given_up_as_too_near(speedup, seed):
    world = dataclasses.replace(LUCKY, opening=(1, 4, 32), shared_luck=0.1, kept=0.5, uneven=0.3)
    evidence = three_rounds(world, speedup, seed)
    judge, rounds = judged(evidence)
    assert judge.verdict(rounds) == "inconclusive"
    assert not judge.is_too_near(rounds, analyses_of(evidence))
    assert judge.more_rounds(rounds) < 17


def borrowed(lending, cell, count):
    draws = list(iter(lambda: lending.take(cell, count), None))
    assert {draw.count for draw in draws} == {count}
    return [(draw.first_index, draw.first_id) for draw in draws]


def test_small_cells_borrow_stretches_that_neither_overlap_nor_begin_with_the_heavy_draw():
    lending = Lending()
    eight = Cell("cell 0", 8)
    heavy = Draw(None, first_index=100, first_id=500, count=30)
    lending.share_out(heavy, {SMALL: 2, eight: 8}, rounds_done=0)
    assert borrowed(lending, SMALL, 2) == [(110, 510), (112, 512)]
    assert borrowed(lending, eight, 8) == [(114, 514), (122, 522)]


def test_a_small_cell_borrows_from_the_newest_heavy_round_and_then_what_is_left_of_older_ones():
    lending = Lending()
    lending.share_out(Draw(None, first_index=0, first_id=0, count=6), {SMALL: 1}, rounds_done=0)
    assert lending.take(SMALL, 1).first_index == 1
    lending.share_out(Draw(None, first_index=10, first_id=10, count=6), {SMALL: 1}, rounds_done=1)
    assert lending.take(SMALL, 1).first_index == 12
    assert borrowed(lending, SMALL, 2) == [(13, 13), (2, 2), (4, 4)]
