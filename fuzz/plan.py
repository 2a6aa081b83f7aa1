"""Fuzz the reader of plans: it may give a plan that can be saved or an InputError, and nothing else.

pip install atheris
python fuzz/plan.py -max_total_time=600
"""

import re
from collections.abc import Iterator
from pathlib import Path

import atheris  # type: ignore[import-untyped]
import msgspec
from _harness import ROOT, fuzz

with atheris.instrument_imports(
    include=["paircard", "paircard_loadgen", "paircard_servers", "paircard_workloads"]
):
    from paircard.plan import PairStudy, located, parse_tables, resolve_plan
    from paircard.plan.secrets import refuse_secrets
    from paircard.plan.tables import Plan
    from paircard.plan.text import decoded
    from paircard_loadgen import InputError

PAIR = b'[target]\nmodel="t"\n[speculation]\nmethod="ngram"\nnum_speculative_tokens=3\n'
FURTHER_TABLES = (
    b'[baseline]\nurl="http://a:1/v1"\n[candidate]\nurl="https://[::1]"\nmodel="m"\n',
    b'[load]\nrate=[1.5]\nconcurrency=[1]\n[[workload]]\nname="w"\nprompt_tokens=30\nrequests=[1,2]\n',
    b'[engine]\nargs=["--max-model-len","2k","-tp=2"]\nenv={A="b"}\n[goodput]\nttft_ms=9\n',
    b'[engine]\nargs=["--a.token","${A}","--b","a://b:${C}@d","-dpl","1"] # key: none\n',
    b'[sampling]\nstop=["a"]\nseed=1\n[criteria]\nmax_error_rate=0.1\n[diagnosis]\ncontrol=true\n',
)
ODD_VALUES = ("nan", "inf", "1e308", "-1", "0", "[]", "{}", '""', "true", "1979-05-27", "\\u0000", "9" * 30)


def check(data: bytes) -> None:
    try:
        with located(Path("plan.toml"), data):
            tables = parse_tables(data)
            refuse_secrets(tables, decoded(data))
            study = resolve_plan(tables)
    except InputError:
        return
    assert study.traffic.cells
    saved_and_read = msgspec.json.decode(msgspec.json.encode(study), type=PairStudy)
    assert saved_and_read.traffic.load == study.traffic.load


def seeds() -> Iterator[bytes]:
    for path in sorted(ROOT.glob("plans/*.toml")):
        yield re.sub(rb"#.*", b"", path.read_bytes())
    yield from (PAIR + tables for tables in FURTHER_TABLES)
    yield PAIR.decode().encode("utf-16")


def keys() -> Iterator[str]:
    """The beginning of a line for each key that a plan may have."""
    for table in msgspec.json.schema(Plan)["$defs"].values():
        yield from (f"\n{key}=" for key in table.get("properties", ()))


if __name__ == "__main__":
    fuzz(check, seeds(), (*ODD_VALUES, *keys()))
