"""A card of format 1 is shown with the reasons and the sentences that it saved."""

import pytest
from helpers import DATA, ROOT, read

from paircard.evidence import Folder
from paircard.result import Analysis

CARDS = sorted([*(DATA / "format-1").rglob("card.json"), *(ROOT / "results").rglob("card.json")])


@pytest.mark.parametrize(
    "path", [path for path in CARDS if read(path)["format"] == 1], ids=lambda path: path.parent.name
)
def test_it_keeps_its_reasons(path):
    reasons = Analysis.saved(Folder(path.parent)).card.reasons
    assert [reason.message for reason in reasons] == [reason["message"] for reason in read(path)["reasons"]]


def test_a_difference_that_it_saved_under_a_label_gets_a_key():
    card = Analysis.saved(Folder(DATA / "format-1" / "tuning-method-3" / "confirm")).card
    labels = {difference.setting: difference.label for difference in card.differences}
    assert labels["engine.model_runner"] == "model runner"
