"""A comparison's first screen: a few sentences, the key figures, and what was compared."""

from collections import Counter
from collections.abc import Iterator, Sequence

from paircard.comparison.answer import Comparison, idle_gpus
from paircard.comparison.data import SHOWN_ARMS
from paircard.comparison.ranking import Ranking
from paircard.comparison.ratios import Compared
from paircard.comparison.regression.report import gate_points
from paircard.comparison.report.key_figures import key_figures
from paircard.comparison.wording import in_arm, prices_in_words, some_loads, some_of, subject
from paircard.report import Block, KeyFigures, Paragraph, Point, briefly, counted, listed, stand_in_sentences


def first_screen(comparison: Comparison) -> Iterator[Block]:
    results = comparison.results
    if simulated := [result.name for result in results if result.setup.simulated]:
        text = (
            f"{subject(simulated, 'is', 'are', len(results))} SIMULATED: no evidence about any real engine."
        )
        yield Paragraph(text, strong=True)
    points = [*_warnings(comparison), *gate_points(comparison.gate), *_rankings(comparison)]
    if lead := briefly(points):
        yield Paragraph(lead)
    if figures := key_figures(comparison):
        yield KeyFigures(figures)
    if scope := " ".join(filter(None, [*_scope(results), prices_in_words(results, comparison.price_note)])):
        yield Paragraph(scope, small=True)


def _warnings(comparison: Comparison) -> Iterator[Point]:
    """What makes the figures mean less than they seem to."""
    results = comparison.results
    reference, *others = results
    name = some_of([reference.name])
    if not others:
        yield Point(0, "Name another result to hold against it.")
    digest = reference.setup.evidence_sha256
    if copies := [result.name for result in others if digest and result.setup.evidence_sha256 == digest]:
        yield Point(
            0, f"{subject(copies, 'is a copy', 'are copies')} of {name}, so their agreement shows nothing."
        )
    yield from _not_comparable(results)
    if partial := [result.name for result in results if not result.setup.complete]:
        yield Point(0, f"{subject(partial, 'is', 'are')} partial: the run did not finish.")
    for check in comparison.replies:
        if check.garbage:
            yield Point(0, f"The replies of {some_of([check.result])} are garbage, whatever their speed.")
        elif check.agreement and check.agreement.suspect:
            yield Point(
                0, f"Read the replies of {some_of([check.result])}: most are nothing like the reference's."
            )
    yield from _failures(comparison)
    has_other_gpus = len({frozenset(result.setup.hardware.gpus) for result in results}) > 1
    if has_other_gpus and (idle := idle_gpus(results)):
        yield Point(1, f"This does not rank the GPUs: in {some_of(idle)} the host may have set the pace.")


def _not_comparable(results: Sequence[Compared]) -> Iterator[Point]:
    unlike = [result for result in results if result.comparable == "no"]
    if gaps := [gap for result in unlike for gap in result.differences if gap.status == "differs"]:
        text = f"{subject([result.name for result in unlike], 'is', 'are')} NOT comparable with "
        text += some_of([results[0].name]) + (" at some loads" if all(gap.cells for gap in gaps) else "")
        fields = "; ".join(dict.fromkeys(gap.field for gap in gaps))
        yield Point(0, f"{text} (it differs in {fields}).", f"{text}.")


def _failures(comparison: Comparison) -> Iterator[Point]:
    failed = Counter[str]()
    sent = Counter[str]()
    # A cell has a row for each cell of the reference that it is held against.
    for row in {(row.result, row.load, row.arm): row for row in comparison.rows}.values():
        if row.arm in SHOWN_ARMS:
            failed[row.result] += row.failed
            sent[row.result] += row.requests
    if names := list(+failed):
        each = (
            f"In {some_of([name])}, {failed[name]:,} of {sent[name]:,} requests failed." for name in names
        )
        yield Point(0, " ".join(each), f"Requests failed in {some_of(names)}.")


def _rankings(comparison: Comparison) -> Iterator[Point]:
    results = comparison.results
    for result in results[1:]:
        arms = [ranking for ranking in comparison.rankings if ranking.result == result.name]
        name = some_of([result.name])
        if judged := [ranking for ranking in arms if ranking.judged]:
            judged.sort(key=lambda ranking: not (ranking.faster or ranking.slower))
            clauses = (_standing(ranking, results, name_arm=len(arms) > 1) for ranking in judged)
            yield Point(2, f"{name} is {', and '.join(clauses)}.")
        if any(ranking.unbounded for ranking in arms):
            why = "another program's file gives none" if _has_foreign(results[0], result) else "add requests"
            yield Point(3, f"Some ratios of {name} have no interval: {why}.")
        # A gate names what it could not judge itself.
        if not comparison.gate and result.comparable != "no" and any(ranking.not_judged for ranking in arms):
            marked = (row for row in comparison.rows if row.result == result.name and row.against)
            marks = list(dict.fromkeys(mark for row in marked for mark in row.marks))
            loads = list(dict.fromkeys(load for ranking in arms for load in ranking.not_judged))
            text = f"Not judged in {name}: {some_loads(loads, max(ranking.loads for ranking in arms))}"
            yield Point(3, f"{text} ({', '.join(marks) or 'no latency'}).", f"{text}.")


def _has_foreign(*results: Compared) -> bool:
    return any(result.setup.kind == "foreign" for result in results)


def _standing(ranking: Ranking, results: Sequence[Compared], name_arm: bool) -> str:
    sides = {"faster": ranking.faster, "slower": ranking.slower}
    shown = [f"{side} at {some_loads(loads, ranking.loads)}" for side, loads in sides.items() if loads]
    text = " but ".join(shown) or "not shown to be faster or slower"
    return f"{text} {in_arm(ranking.arm, results)}" if name_arm else text


def _scope(results: Sequence[Compared]) -> Iterator[str]:
    """What differs, and what all were measured with."""
    setups = [result.setup for result in results]
    recorded: dict[str, list[object]] = {
        "GPU": [frozenset(setup.hardware.gpus) for setup in setups],
        "number of GPUs": [setup.gpu_count for setup in setups],
        "CPU": [setup.hardware.cpu for setup in setups],
        "model": [setup.model for setup in setups],
        "engine version": [setup.engine_version for setup in setups],
        "engine settings": [setup.engine_settings for setup in setups],
        "speculation": [setup.speculation for setup in setups],
    }
    differing = [name for name, values in recorded.items() if len(set(filter(None, values))) > 1]
    if settings := {key.partition(" ")[2] for result in results for key in result.settings}:
        differing.append(counted(len(settings), "reported setting"))
    if differing:
        yield f"They differ in {listed(differing)}."
    models = list(dict.fromkeys(setup.model for setup in setups))
    if len(models) == 1 and models[0]:
        yield f"Model: {models[0]}."
    samplings = {setup.sampling for setup in setups}
    if len(samplings) == 1 and (sampling := samplings.pop()):
        yield f"Requests are {sampling}."
    yield from dict.fromkeys(sentence for model in models if model for sentence in stand_in_sentences(model))
