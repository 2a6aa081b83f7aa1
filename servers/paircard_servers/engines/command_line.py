"""What `init` asks of an engine: how its server is started, and what its flags mean for a plan."""

from __future__ import annotations

import abc
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from paircard_servers.startup.container import DeclaredService
    from paircard_servers.startup.documents import YamlValue
    from paircard_servers.startup.kubernetes import Cluster

# The variable that stands for each secret, by its flag and its text. Deployments of one plan share it.
SecretNames = dict[tuple[str, str], str]


class ServiceChoice(NamedTuple):
    """Which of several servers the user has asked for, if any, and the flag with which one asks."""

    flag: str
    name: str | None = None


class StatedFlag(NamedTuple):
    """A flag, spelt as it was written, and its values."""

    name: str
    values: list[str]


class Deployment(NamedTuple):
    """How a user serves today, as far as it may stand in a plan. `notes` say what was left out or guessed."""

    model: str
    revision: str | None
    # Each flag with its values, under the name that all its spellings share.
    flags: dict[str, list[str]]
    env: dict[str, str]
    speculation: dict[str, Any]
    notes: list[str]
    # Its engine's `CommandLine.first_try`.
    first_try: Mapping[str, Any]
    # As a plan names it. None is the default engine.
    engine: str | None = None
    # What tells the engine's version, such as "the image org/server:1.2". It is empty if nothing does.
    build: str = ""
    # The interpreter that has the engine, if the deployment gives its path on the host.
    python: str | None = None
    # What the plan leaves out, by a name that may be shown. A value may be a secret, and is only compared.
    left_out: Mapping[str, str] = {}

    @property
    def args(self) -> list[str]:
        return [word for words in self.flags.values() for word in words]


class CommandLine(abc.ABC):
    """One engine's command line. `deployment.py` does the rest of the reading, for every engine alike."""

    # How messages show the command that starts it, such as "vllm serve".
    command: str
    # The flags that name the model, as `full_name` gives them. The first takes the words before any flag.
    model_flags: tuple[str, ...]
    revision_flag = "--revision"
    # It names a YAML file of further flags.
    config_flag = "--config"
    # The flags that may not stand in a plan, with the reason for each. The user is told its first sentence.
    refused: Mapping[tuple[str, ...], str]
    # Those of them that take no value.
    refused_switches: tuple[str, ...] = ()
    # The names of the variables that go into the plan.
    kept_variables: re.Pattern[str]
    # The speculation to propose where there is none. It needs no weights, so it suits any target.
    first_try: Mapping[str, Any]

    @abc.abstractmethod
    def arguments_start(self, words: Sequence[str]) -> int | None:
        """The index of the server's first argument, or None if the words do not start this engine."""

    def image_command(self, image: str, words: Sequence[str], notes: list[str]) -> list[str] | None:
        """The whole command of a container that gives only `words`, if the image starts this engine."""
        return None

    @abc.abstractmethod
    def full_name(self, flag: str) -> str:
        """The name that all spellings of a flag share, without a dotted key."""

    @abc.abstractmethod
    def settings_flags(self, settings: Mapping[str, Any], notes: list[str]) -> list[StatedFlag]:
        """The flags that the engine makes of its YAML file of settings."""

    @abc.abstractmethod
    def sets_speculation(self, name: str) -> bool:
        """Whether the flag of this full name belongs under [speculation]."""

    @abc.abstractmethod
    def speculation(self, flags: Sequence[StatedFlag]) -> dict[str, Any]:
        """The [speculation] table that those flags stand for. It is empty if there are none."""

    @abc.abstractmethod
    def flag_of_several_machines(self, args: Sequence[str]) -> str | None:
        """The flag that shows this command to be one of several that make a service."""

    def completed(self, deployment: Deployment, base: Path) -> Deployment:
        """The deployment with what the engine derives from it. Relative paths begin in `base`."""
        return deployment

    def chart_services(self, document: YamlValue, cluster: Cluster) -> Iterator[DeclaredService] | None:
        """The containers that a chart or an operator makes of a document, if it writes this command line."""
        return None


def adapters_loaded_later(flag: str) -> str:
    """The note for a server that takes LoRA adapters and names none. `flag` would name them."""
    return (
        "It enables LoRA and names no adapter, so the plan measures only the base model. If a controller, a "
        f"sidecar or `loraAdapters` loads some later, add {flag} NAME=PATH to engine.args, and give each "
        "[[workload]] its model."
    )
