"""Which LoRA adapters answered, and which rows named a model that the servers do not have."""

from collections.abc import Iterator

from paircard.evidence import Evidence, Facts, Finding, Status, Wording


class AdaptersAsked(Facts):
    code = "adapters"
    worth_knowing = True
    adapters: list[str]

    def wording(self, status: Status) -> Wording:
        return Wording(f"LoRA adapters that answered in both arms: {', '.join(self.adapters)}.")


class RowsToServedModel(Facts):
    code = "adapters"
    worth_knowing = True
    rows: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.rows} rows name a model that the servers list as no LoRA adapter, so they went to each "
            "arm's served model.",
            "If that is not a gateway's name for it, load the adapter in both arms.",
        )


def adapters_gate(evidence: Evidence) -> Iterator[Finding]:
    ready = [launch.ready for launch in evidence.launches_of("candidate")]
    adapters = {
        name for launch in ready for name in launch.settings.adapters if name != launch.settings.model
    }
    if adapters:
        yield AdaptersAsked(sorted(adapters)).finding("note")
    if rows := max((launch.rows_of_unknown_models for launch in ready), default=0):
        yield RowsToServedModel(rows).finding("note")
