"""Writes docs/flags.md from the commands themselves. A test fails while that page is out of date.

python .ci/write_flags.py
"""

import re
from collections import Counter
from pathlib import Path

import click

from paircard.cli import main
from paircard.cli.other_tools import EQUIVALENTS

PAGE = Path(__file__).parents[1] / "docs" / "flags.md"
OPENING = """# Flags

<!-- Made by .ci/write_flags.py. Change the commands' help, and run that. -->

`paircard COMMAND --help` prints the same. Lists are written with commas."""
OTHER_TOOLS = """## Coming from another tool

Given a flag of `vllm bench serve`, SGLang's `bench_serving`, GuideLLM or AIPerf, `bench` names its own.

| Theirs | Use |
| --- | --- |"""


def described(option: click.Option, context: click.Context) -> str:
    """One item of a list: what is typed, its help, and its default."""
    names = " / ".join([max(option.opts, key=len), *option.secondary_opts])
    # A number's range, and a bare type such as INTEGER, say little that the help does not.
    value = "" if option.is_flag else option.make_metavar(context)
    value = "" if re.match(r"INTEGER|FLOAT|TEXT|PATH", value) else value
    text, _, default = (option.help or "").partition("[default: ")
    default = default.rstrip("]") or option.get_help_extra(context).get("default", "")
    text = re.sub(r"(?<![\w`-])--[a-z][\w-]*", r"`\g<0>`", text.strip())
    default = re.sub(r"(?<![\w`-])--[a-z][\w-]*", r"`\g<0>`", default)
    sentences = [text, "Required." if option.required else "", f"Default: {default}." if default else ""]
    return f"- `{f'{names} {value}'.strip()}`: {' '.join(filter(None, sentences))}"


def flags_of(context: click.Context) -> dict[str, str]:
    """The description of each flag, by its name."""
    options = [each for each in context.command.get_params(context) if isinstance(each, click.Option)]
    return {each.opts[0]: described(each, context) for each in options if "--help" not in each.opts}


def section(context: click.Context, shared: list[str], universal: list[str]) -> str:
    command, flags = context.command, flags_of(context)
    arguments = command.collect_usage_pieces(context)[1:]
    usage = f"`{' '.join(['paircard', str(command.name), *arguments])}`"
    paragraphs = [f"## {command.name}", f"{usage}: {' '.join((command.help or '').split())}"]
    if also := [f"`{name}`" for name, line in flags.items() if line in shared and line not in universal]:
        paragraphs[1] += f" Shared flags: {', '.join(also)}."
    if lines := [line for line in flags.values() if line not in shared]:
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)


def page() -> str:
    root = click.Context(main, **main.context_settings)
    contexts = [click.Context(command, root) for _, command in sorted(main.commands.items())]
    uses = Counter(line for context in contexts for line in flags_of(context).values())
    shared = [line for line, count in uses.items() if count > 1]
    universal = [line for line in shared if uses[line] == len(contexts)]
    lines = [f"{line} Every command takes it." if line in universal else line for line in shared]
    rows = [f"| `{'`, `'.join(theirs.split())}` | {ours} |" for theirs, ours in EQUIVALENTS.items()]
    parts = [
        OPENING,
        "## Shared flags",
        "\n".join(lines),
        *(section(context, shared, universal) for context in contexts),
        "\n".join([OTHER_TOOLS, *rows]),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
