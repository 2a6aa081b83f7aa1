"""The facts of those checks before the launch that a card reads again."""

from typing import Literal

from paircard.evidence import Facts, Status, Wording

ADD_PROMPTS = "Add prompts, so that the rounds stand for more of your traffic."


class ContextReduced(Facts):
    code = "context_reduced"
    worth_knowing = True
    baseline: int
    candidate: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The draft lowers the server's context from {self.baseline:,} to {self.candidate:,} tokens. "
            "Longer requests will be refused.",
            "If you serve such requests, use a draft with a longer context.",
        )


class TooFewPrompts(Facts):
    code = "prompts_repeat"
    file: str
    prompts: int
    needed: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.file} has {self.prompts} prompts and the rounds take at least {self.needed}, "
            "so they repeat.",
            ADD_PROMPTS,
        )


class RequestsChanged(Facts):
    code = "requests_changed"
    workload: str
    changes: str

    def wording(self, status: Status) -> Wording:
        return Wording(self.changes)


class TraceTextSupplied(Facts):
    code = "text_supplied"
    worth_knowing = True
    file: str
    filler: str
    case: Literal["trace"] = "trace"

    def wording(self, status: Status) -> Wording:
        return Wording(f"{self.file} has no text, so acceptance is that of {self.filler}, which fills it.")
