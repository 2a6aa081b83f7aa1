"""Every kind of facts can be worded and saved, and the manual explains its code."""

import ast
import itertools
import types
import typing
from pathlib import Path

import msgspec
import pytest
from helpers import ROOT

import paircard.preflight  # noqa: F401 (It defines the facts of the checks.)
from paircard.evidence import REASONS, Facts, Finding
from paircard.verdict import ContextReduced, Interval, TooFewPrompts, statistics
from paircard.verdict.criteria import Reading
from paircard.verdict.gates.cache import HitsAlike, HitsUnobserved
from paircard_servers.engines.observation import CheckFacts

INTERVAL = Interval(1.5, 1.25, 1.75)
PLAIN_EXAMPLES = {
    bool: True,
    int: 1234,
    float: 0.625,
    str: "text",
    typing.Any: "value",
    types.NoneType: None,
    dict[str, int]: {"text": 3},
    Interval: INTERVAL,
    Reading: Reading("latency", INTERVAL, limit=1.05),
}


def subclasses(base):
    for subclass in base.__subclasses__():
        yield subclass
        yield from subclasses(subclass)


def examples(annotation):
    """Values of a type, with every choice of each literal and every member of each union."""
    if annotation in PLAIN_EXAMPLES:
        return [PLAIN_EXAMPLES[annotation]]
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is typing.Literal:
        return list(arguments)
    if origin is list:
        return [examples(arguments[0])]
    if origin in (typing.Union, types.UnionType):
        return [value for member in arguments for value in examples(member)]
    fields = msgspec.structs.fields(annotation)
    names = [field.name for field in fields]
    choices = itertools.product(*(examples(field.type) for field in fields))
    return [annotation(**dict(zip(names, values, strict=True))) for values in choices]


def situations(base):
    return [facts for facts in subclasses(base) if hasattr(facts, "code") and facts.wording != base.wording]


def test_every_situation_can_be_worded_and_saved():
    """mypy does not check that a format such as `.0%` suits its value."""
    for situation in situations(Facts):
        for facts, status in itertools.product(examples(situation), ("note", "inconclusive", "reject")):
            finding = facts.finding(status)
            assert finding.message, situation
            assert msgspec.json.decode(msgspec.json.encode(finding), type=Finding) == finding


def test_every_situation_of_an_engine_s_checks_can_be_worded():
    for situation in situations(CheckFacts):
        for facts, status in itertools.product(examples(situation), ("note", "reject")):
            assert facts.observation(status).message, situation


def test_the_manual_explains_every_code():
    manual = (ROOT / "docs" / "card.md").read_text()
    codes = [*REASONS, *(situation.code for situation in situations(CheckFacts))]
    assert [code for code in codes if f"`{code}`" not in manual] == []


def test_facts_are_read_back_from_a_finding():
    facts = ContextReduced(baseline=100, candidate=50)
    assert ContextReduced.of(facts.finding("note")) == facts


@pytest.mark.parametrize(
    ("situation", "finding"),
    [
        (TooFewPrompts, ContextReduced(100, 50).finding("note")),
        (HitsUnobserved, HitsAlike().finding("pass")),
        (HitsAlike, HitsUnobserved().finding("note")),
        (ContextReduced, Finding("note", "context_reduced", message="An older release saved no facts.")),
    ],
)
def test_the_facts_of_another_situation_are_not_read(situation, finding):
    assert situation.of(finding) is None


def test_a_code_has_one_category():
    with pytest.raises(TypeError, match="already has the category speed"):

        class LatencyAsAGate(Facts):
            code = "latency"


def test_the_statistics_import_nothing_of_the_project():
    tree = ast.parse(Path(statistics.__file__).read_text())
    imports = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert [line for line in imports if "paircard" in line] == []
