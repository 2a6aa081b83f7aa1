"""What evidence that an older method measured cannot show."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from paircard.evidence import Evidence, Facts, Finding, Status, Wording
from paircard.verdict.phrases import RUN_AGAIN

_Gap = Literal["greedy_answers", "private_markers", "scores", "served_sampling", "shared_gpu", "steady_loads"]


class NotRecorded(Facts):
    code = "not_recorded"
    worth_knowing = True
    case: _Gap

    def wording(self, status: Status) -> Wording:
        match self.case:
            case "greedy_answers":
                message = "This run compared no greedy answers, which show small damage best."
            case "private_markers":
                message = "This private run did not record whether replies show the text of a special token."
            case "scores":
                message = (
                    "This run scored no answers. Weaker tests stand in, which can miss slight or late damage."
                )
            case "served_sampling":
                message = (
                    "Requests were greedy: the release that measured this did not look up how the service "
                    "samples. A service that samples gains less."
                )
            case "shared_gpu":
                message = (
                    "The arms shared a GPU, and this run did not record how much KV cache that withheld from "
                    "them. Unless the plan fixed its size, the fall in KV capacity is smaller in service."
                )
            case "steady_loads":
                message = (
                    "This run's loads had no lead-in and no tail, so above concurrency 1 their figures "
                    "depend on the size of a round."
                )
        return Wording(message, RUN_AGAIN)


def not_recorded_gate(evidence: Evidence) -> Iterator[Finding]:
    for gap in msgspec.convert(evidence.header.not_recorded, list[_Gap]):
        yield NotRecorded(gap).finding("note")
