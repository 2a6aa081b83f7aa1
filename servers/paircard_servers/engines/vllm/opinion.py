"""Asking the installed vLLM what it makes of a plan's flags and speculation."""

import json
import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from paircard_loadgen import nearest
from paircard_servers.engines.interface import Installation
from paircard_servers.engines.vllm.drafts import without_speculation
from paircard_servers.engines.vllm.flags import flag_name, grouped, option
from paircard_servers.scrubbing import scrub
from paircard_servers.speculation import Speculation
from paircard_servers.variables import fill_variables

RECORDED_FLAGS = Path(__file__).with_name("flags.json")
_PATIENCE_S = 300
# Words of an error that tells of the machine on which it was asked, and not of the plan.
_ABOUT_THE_MACHINE = re.compile(r"(?i)\bcpus?\b|failed to be inspected|connect|available GPUs")
_PLUGINS = {"--tool-call-parser": "--tool-parser-plugin", "--reasoning-parser": "--reasoning-parser-plugin"}


class Opinion(msgspec.Struct, frozen=True, omit_defaults=True):
    # The flags that it has; and for those that name a parser, the parsers.
    flags: list[str]
    parsers: dict[str, list[str]]
    # Its complaints, by flag.
    faults: dict[str, str] = {}
    takes_speculation: bool = False
    # For MTP: whether it has a drafter for this target.
    finds_mtp: bool | None = None
    # Why it refuses the speculation; or what stopped it for a reason that may not be the plan's.
    refusal: str | None = None
    doubt: str | None = None

    @property
    def judged_speculation(self) -> bool:
        return self.takes_speculation or self.refusal is not None

    def complaints(self, args: Sequence[str]) -> Iterator[str]:
        """Each wrong flag, with the nearest right one."""
        unknown = set()
        for word, *_ in grouped(args):
            name = flag_name(word)  # As in argparse, the beginning of a flag stands for it.
            if name.startswith("--") and not any(flag.startswith(name) for flag in self.flags):
                unknown.add(word)
                yield f"there is no flag {name}; the nearest is {nearest(name, self.flags)}"
        yield from (fault.rstrip(".") for word, fault in self.faults.items() if word not in unknown)
        for flag, names in self.parsers.items():
            if (given := option(args, flag)) and given not in names and not option(args, _PLUGINS[flag]):
                yield f"{flag} has no '{given}'; the nearest is '{nearest(given, names)}'"


def recorded_opinion() -> tuple[str, Opinion]:
    """The flags of the newest version that was recorded, and its number."""
    return msgspec.json.decode(RECORDED_FLAGS.read_bytes(), type=tuple[str, Opinion])


def ask(
    installation: Installation,
    model: str,
    args: Sequence[str],
    speculation: Speculation | None,
    env: Mapping[str, str],
) -> Opinion | None:
    """None if it gives no answer, as when it cannot be imported on this machine."""
    baseline = fill_variables(without_speculation(args))
    flags = [fill_variables(group) for group in grouped(args)]
    (table,) = fill_variables([json.dumps(speculation)])
    asked = {"model": model, "flags": flags, "baseline": baseline, "speculation": json.loads(table)}
    try:
        output = subprocess.run(
            [installation.python, "-c", Path(__file__).with_name("probe.py").read_text("utf-8")],
            input=json.dumps(asked).encode(),
            capture_output=True,
            env={**os.environ, **env},
            timeout=_PATIENCE_S,
        ).stdout
        last = next(line for line in reversed(output.splitlines()) if line.startswith(b'{"flags"'))
        opinion = msgspec.json.decode(last, type=Opinion)
    except (OSError, subprocess.SubprocessError, ValueError, StopIteration):
        return None
    faults = {word: scrub(fault) for word, fault in opinion.faults.items()}
    opinion = msgspec.structs.replace(opinion, faults=faults)
    said = scrub(" ".join((opinion.refusal or opinion.doubt or "").split()))[:600] or None
    if said and _ABOUT_THE_MACHINE.search(said):
        return msgspec.structs.replace(
            opinion, refusal=None, doubt=None if opinion.takes_speculation else said
        )
    return msgspec.structs.replace(opinion, refusal=opinion.refusal and said, doubt=opinion.doubt and said)
