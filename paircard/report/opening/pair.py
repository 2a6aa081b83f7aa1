"""The first screen of a pair's card."""

from collections.abc import Iterator

from paircard.evidence import METHOD
from paircard.figures import Summary
from paircard.plan import NO_SPECULATION, SPECULATION
from paircard.report.change import (
    change_in_words,
    speculation_in_words,
    steps_to_deploy,
    switches_speculation_on,
)
from paircard.report.document import Block, Code, KeyFigures, Paragraph
from paircard.report.opening.advice import proposes_schedule
from paircard.report.opening.figures import key_figures
from paircard.report.opening.places import load_in_words, names
from paircard.report.opening.prices import ONLY_CLOSE
from paircard.report.opening.scope import how_it_sampled, machine, stand_in_sentences, traffic_sentences
from paircard.verdict import ALPHA, Card, StillReasoning
from paircard_servers import scrub

_TO_DEPLOY = "Add this to your own serving command, in place of any speculation that it has:"
_TO_DEPLOY_FLAGS = "Add this to your own serving command, in place of the same flags:"


def figure_blocks(card: Card, summary: Summary) -> Iterator[Block]:
    if figures := key_figures(card, summary):
        yield KeyFigures(figures)


def scope_blocks(card: Card, summary: Summary) -> Iterator[Paragraph]:
    """What qualifies the decision, and then what was measured."""
    if cautions := " ".join(_cautions(card)):
        yield Paragraph(cautions)
    yield Paragraph(" ".join(_subject(card, summary)), small=True)


def _cautions(card: Card) -> Iterator[str]:
    if card.self_comparison and card.criteria.tolerance:
        yield "The plan states no difference between the arms: this measures the baseline against itself."
    yield from stand_in_sentences(card.target.model)
    yield from traffic_sentences(card.findings)
    yield from _never_answered(card)
    if card.verdict == "accept" or card.pays_up_to:
        yield from (finding.message for finding in card.findings if finding.code == ONLY_CLOSE)
    if card.rejudged_with:
        yield (
            "These criteria were chosen after the measurement, so the error rate is not assured: "
            f"{', '.join(card.rejudged_with)}."
        )
    if card.error_rate > ALPHA:
        yield f"The run went on past its planned rounds, so its error rate is {card.error_rate:.1%}."
    if card.method != METHOD:
        yield (
            f"This card is shown as method {card.method} judged it. `paircard rejudge` judges it "
            f"by today's method {METHOD}."
        )


def _never_answered(card: Card) -> Iterator[str]:
    remedies = {
        cell.workload: finding.remedy
        for cell in card.cells
        for finding in cell.findings
        if finding.code == StillReasoning.code
    }
    if remedies:
        yield (
            f"On {names(list(remedies))} nearly every reply ended at max_tokens while still reasoning, so "
            f"the answers were never measured. {next(iter(remedies.values()))}"
        )


def _subject(card: Card, summary: Summary) -> Iterator[str]:
    if not card.self_comparison:
        kind = "speculation by " if switches_speculation_on(card) else ""
        yield f"The change: {kind}{change_in_words(card)}."
    if card.speculation["method"] != NO_SPECULATION and not switches_speculation_on(card):
        yield f"The candidate speculates by {speculation_in_words(card.speculation)}."
    if not card.cells:
        yield f"The model: {card.target.model}."
        return
    yield f"Measured with {card.target.model} on {machine(summary)}, {_engine(card)}."
    yield how_it_sampled(card.sampling, card.sampling_from, card.findings)
    if card.measured_by_method != card.method:
        yield f"It was measured by method {card.measured_by_method}, and is judged by method {card.method}."
    yield "This holds for the tested workloads, settings and hardware only."


def _engine(card: Card) -> str:
    """Some engines put their name into their version."""
    name, version = card.engine_name or "engine", card.engine_version or "unknown"
    return version if version.startswith(name) else f"{name} {version}"


def deploy_blocks(card: Card) -> Iterator[Block]:
    """What to change in one's own command."""
    if card.deploy_command:
        yield Paragraph(_how_to_deploy(card))
        yield Code(card.deploy_command)
    if card.verdict == "accept" and card.placement != "attached" and (steps := list(steps_to_deploy(card))):
        yield Paragraph(scrub(" ".join(steps)))


def _how_to_deploy(card: Card) -> str:
    if card.pays_up_to and proposes_schedule(card):
        above = f" above {load_in_words(card.pays_up_to)}" if card.verdict == "accept" else ""
        return (
            f"This schedule was not measured: put it in the plan, and run that before you rely on it{above}. "
            f"{_TO_DEPLOY if above else 'It would replace any speculation in your own serving command:'}"
        )
    return _TO_DEPLOY if [change.setting for change in card.changes] == [SPECULATION] else _TO_DEPLOY_FLAGS
