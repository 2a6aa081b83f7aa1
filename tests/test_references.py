"""The manual is short, its references are complete, and its links lead somewhere."""

import re
import runpy
import typing

import click
import msgspec
import pytest
from helpers import ROOT, blocks, page

import paircard
from paircard.cli import main
from paircard.plan import Plan

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("results/**/README.md")]
PAGES.append(ROOT / "benchmarks" / "README.md")
# A result saves these with its workloads, and a plan may not set them.
DERIVED_KEYS = {"workload.trace_rate", "workload.log_requests", "workload.opening_requests"}


def flags_of(command):
    return {
        name
        for option in command.get_params(click.Context(command))
        for name in (*option.opts, *option.secondary_opts)
        if name.startswith("--") and name not in ("--help", "--verbose")
    }


def test_the_manual_has_under_20000_words():
    assert sum(len(path.read_text().split()) for path in ROOT.glob("docs/**/*.md")) < 20_000


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", page("README.md")))
    assert linked == {path.name for path in ROOT.glob("docs/*.md")}


def test_the_reference_of_flags_is_current():
    generated = runpy.run_path(str(ROOT / ".ci" / "write_flags.py"))["page"]()
    assert page("docs/flags.md") == generated, "Run `python .ci/write_flags.py`."


@pytest.mark.parametrize("name", main.commands)
def test_the_reference_has_each_flag_under_its_command(name):
    section = page("docs/flags.md").partition(f"\n## {name}\n")[2].partition("\n## ")[0]
    assert f"`paircard {name}" in section
    assert flags_of(main.commands[name]) - set(re.findall(r"--[\w-]+", section)) == set()


def test_the_pages_that_the_source_names_exist():
    sources = [
        path for top in ("paircard", "loadgen", "servers", "workloads") for path in (ROOT / top).rglob("*.py")
    ]
    named = {
        name for path in sources for name in re.findall(r"(?:docs|benchmarks)/\w+\.md", path.read_text())
    }
    assert "docs/method.md" in named
    assert [name for name in named if not (ROOT / name).exists()] == []


def tables_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        return [annotation]
    return [table for inner in typing.get_args(annotation) for table in tables_in(inner)]


def test_the_reference_has_each_key_of_a_plan_and_no_other():
    keys = {
        f"{table.encode_name}.{key.encode_name}"
        for table in msgspec.structs.fields(Plan)
        for struct in tables_in(table.type)
        for key in msgspec.structs.fields(struct)
    }
    listed = set()
    for cell in re.findall(r"^\| (`\w+\.\w+`.*?) \|", page("docs/plan.md"), re.M):
        table = cell[1:].partition(".")[0]
        listed |= {f"{table}.{key}" for key in re.findall(r"(\w+)`", cell)}
    # The two arms' tables are of one type, and the reference has each of its keys once.
    listed |= {key.replace("baseline.", "candidate.") for key in listed}
    listed |= {key.replace("candidate.", "baseline.") for key in listed}
    assert listed == keys - DERIVED_KEYS


def test_the_api_page_names_all_that_is_exported():
    assert [name for name in paircard.__all__ if f"`{name}" not in page("docs/commands.md")] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere_and_examples_use_real_flags(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                target
            )
    examples = [*blocks(path.read_text()), *re.findall(r"`(paircard [a-z].*?)`", path.read_text())]
    for name, words in re.findall(r"paircard (\w+)([^\n&|]*)", "\n".join(examples)):
        assert set(re.findall(r" (--[\w-]+)", words)) <= flags_of(main.commands[name])
