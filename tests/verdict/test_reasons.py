"""The table of reason codes is the one list: the source, the sentences and the manual follow it."""

import re

from helpers import ROOT

from paircard.report.wording import PHRASES
from paircard.verdict import REASONS


def test_every_code_is_given_worded_and_explained():
    folders = (
        ROOT / "paircard" / "verdict",
        ROOT / "paircard" / "preflight",
        ROOT / "servers",
    )
    source = "".join(
        path.read_text() for top in folders for path in top.rglob("*.py") if path.stem != "reasons"
    )
    given = set(re.findall(r'"(?:pass|note|inconclusive|reject)",\s+"(\w+)"', source)) - {
        "note",
        "inconclusive",
        "reject",
    }
    assert given <= REASONS.keys() and all(f'"{code}"' in source for code in REASONS)
    assert REASONS.keys() <= PHRASES.table.keys()
    manual = (ROOT / "docs" / "card.md").read_text()
    assert [code for code in REASONS if f"`{code}`" not in manual] == []
