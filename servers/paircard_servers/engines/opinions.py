"""What an installed engine, or else its recording, makes of a plan's flags and speculation."""

import json
from typing import Any, Literal

from paircard_servers.engines.observation import CheckFacts, Severity

NOT_THE_DRAFT = "This rejects the combination, not the draft."
UNLESS_VERSION_DIFFERS = "Correct that, unless your version differs."


class KeyUnsupported(CheckFacts):
    code = "speculation_unsupported"
    engine: str
    key: str
    value: Any

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"{self.engine} does not take {self.key} = {json.dumps(self.value)}. {NOT_THE_DRAFT}",
            "Change the key, or serve with a version that takes it.",
        )


class KeyNotInRecording(KeyUnsupported):
    fault: str

    def wording(self, status: Severity) -> tuple[str, str | None]:
        message = f"No engine could be asked. In {self.engine}, the recorded version, {self.fault}"
        return message, UNLESS_VERSION_DIFFERS


class EngineDoubt(CheckFacts):
    code = "engine_doubt"
    # The engine's name and version.
    engine: str
    said: str

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f'{self.engine} could not finish checking the plan on this machine: "{self.said}"',
            "If that is about the plan, the servers will not start either.",
        )


class FlagsUnknown(CheckFacts):
    code = "flags_unknown"
    engine: str
    faults: list[str]

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"No engine could be asked about engine.args. In {self.engine}, the recorded version, "
            f"{'; '.join(self.faults)}.",
            UNLESS_VERSION_DIFFERS,
        )


class KeysFit(CheckFacts):
    code = "schema"
    engine: str

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return f"The speculation keys fit the installed {self.engine}.", None


class EngineApproves(CheckFacts):
    code = "schema"
    engine: str
    case: Literal["asked"] = "asked"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return f"The installed {self.engine} takes these flags and this speculation.", None


class KeysFitRecording(CheckFacts):
    code = "schema"
    engine: str
    case: Literal["recorded"] = "recorded"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"No engine could be asked. The speculation keys fit {self.engine}, the recorded version.",
            None,
        )


class EngineRefuses(CheckFacts):
    code = "speculation_unsupported"
    engine: str
    said: str
    case: Literal["said"] = "said"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return f'{self.engine} refuses this speculation: "{self.said}"', "Correct [speculation]."
