"""The commands that repeat a result."""

import json
import shlex
from decimal import Decimal

from paircard.evidence import BenchFacts
from paircard.figures import Summary
from paircard.plan import BenchStudy, flags_of

# A flag is left out if its value is None, and stands alone if it is True.
_Flag = tuple[str, object]


def _escaped(character: str) -> str:
    if character.isprintable() and character not in "\\'":
        return character
    return "".join(f"\\x{byte:02x}" for byte in character.encode())


def _word(value: object) -> str:
    text = f"{Decimal(repr(value)).normalize():f}" if isinstance(value, float) else str(value)
    if text.isprintable():
        return shlex.quote(text)
    # A page cannot show a control character, and a stop string is often a line break.
    return f"$'{''.join(map(_escaped, text))}'"


def _command(words: str, flags: list[_Flag], summary: Summary) -> str:
    workers = max((cell.client.workers for cell in summary.cells if cell.client), default=1)
    declared = summary.gpu_count not in (None, len(summary.hardware.gpus))
    flags = [*flags, ("--workers", workers if workers > 1 else None), ("--label", summary.label)]
    flags += [("--gpus", summary.gpu_count if declared else None), ("--out", "NEW")]
    given = (
        name if value is True else f"{name} {_word(value)}" for name, value in flags if value is not None
    )
    return " ".join(["paircard", words, *given])


def run_command(summary: Summary) -> str:
    return _command("run DIR/plan.toml", [], summary)


def bench_command(summary: Summary, study: BenchStudy, facts: BenchFacts) -> str:
    flags: list[_Flag] = [("--model", facts.settings.model)]
    for flag, value in flags_of(study.traffic):
        if flag == "--stop":
            flags += [(flag, text) for text in value]
        elif isinstance(value, list):
            flags.append((flag, ",".join(map(_word, value))))
        else:
            flags.append((flag, json.dumps(value) if isinstance(value, dict) else value))
    flags += [("--header", f"{name}: VALUE") for name in facts.header_names]
    flags += [("--proxy", study.address.proxy), ("--tokenizer", facts.counting_tokenizer)]
    flags.append(("--no-server-metrics", None if facts.server_metrics else True))
    return _command(f"bench {_word(study.address.url)}", flags, summary)
