"""What paircard asks of an engine. To support another, subclass one of these and list it in known.py."""

import abc
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from paircard_loadgen import Endpoint, ExtraFields, MeasureError, ServedModel
from paircard_servers.checkpoint import Checkpoint, Pin
from paircard_servers.engines.command_line import CommandLine
from paircard_servers.engines.observation import Observation
from paircard_servers.engines.scoring import ScoredToken, Scorer
from paircard_servers.facts import Config, EngineFacts, StartupFacts
from paircard_servers.process import Command, ServerProcess
from paircard_servers.speculation import Speculation

# Sampling fields by their source, such as "command" or "model". An earlier source outranks a later one.
SamplingSources = dict[str, dict[str, Any]]
# The fields of a request that decide the length of its prompt.
_PROMPT_FIELDS = (
    "model", "prompt", "messages", "tools", "chat_template_kwargs", "add_generation_prompt",
    "continue_final_message",
)  # fmt: skip


class Installation(NamedTuple):
    """An engine's Python package, and the interpreter that has it."""

    python: str
    package: Path
    version: str | None
    # Whether the package has the engine's own name. A third party's build may not.
    official: bool = True


class Abilities(NamedTuple):
    """What an installed engine does with one speculation."""

    # Its draft reaches as far as the target does, whatever the draft's config says.
    stretches_draft: bool
    # A draft that does not reach as far lowers the whole server's context.
    cuts_context: bool
    # It has a plainer mode that speculation may force on it, which the control arm copies.
    changes_mode: bool
    # It takes a draft length for each batch size.
    schedules: bool
    # What lets a draft's vocabulary differ from the target's, if anything does.
    vocabulary_bridge: str | None
    # No installed engine answered, so all of the above is that of the recorded version.
    is_guessed: bool = False
    # The flags that undo what it would change unasked as it begins to speculate. They are deployed too.
    added_args: Sequence[str] = ()
    # The sampling fields that it stops applying as it begins to speculate.
    ignored_sampling: Sequence[str] = ()


class Assessment(NamedTuple):
    """What an engine makes of one server's flags, speculation and checkpoints."""

    abilities: Abilities
    observations: list[Observation]


class Needs(NamedTuple):
    """What a server's arguments ask for. A field is None if they leave it to the engine."""

    gpus: int
    memory_share: float | None
    cache_bytes: float | None
    cache_value_bytes: int
    context_tokens: float | None
    tokenizer: str | None
    tokenizer_revision: str | None
    # The names of its LoRA adapters.
    adapters: list[str]
    # The most requests that it works on at once. Further ones wait, and hold no KV cache.
    running_requests: int
    # The size of its KV cache, if they state it in tokens.
    cache_tokens: float | None = None
    # The most tokens in one step.
    step_tokens: float | None = None


class Serving(NamedTuple):
    """What one server is to serve."""

    # The model's name in requests.
    name: str
    # By role: "target", and perhaps "tokenizer", and "draft" or "head". A head is a draft that lies in a
    # subfolder of the target.
    checkpoints: Mapping[str, Checkpoint]
    args: Sequence[str]
    speculation: Speculation | None
    # Whether each reply is to say how much of its prompt was cached.
    counts_cached: bool = False
    # Whether it is launched to speculate in the place of a server that does not, or is of another engine.
    begins_to_speculate: bool = False
    # The share of its GPUs' memory that is free as it starts, where other arms hold the rest.
    free_share: float = 1.0

    @property
    def drafter(self) -> Checkpoint | None:
        return self.checkpoints.get("draft") or self.checkpoints.get("head")


class Engine:
    """An engine that paircard can attach to. A method gives None when the server is not of this engine.

    This class itself stands for a server whose engine is unknown.
    """

    name: str | None = None
    # The `owned_by` of its models at /v1/models, which some gateways pass on.
    model_owner: str | None = None
    # How the names of its metrics begin, if they are to be saved with a result.
    metric_prefix: str | None = None
    # Its Prometheus counters, and the neutral name of each.
    counters: Mapping[str, str] = {}
    # Those of its metrics that a timeline shows, with their fields in ServerState.
    gauges: Mapping[str, str] = {}
    # Whether a server that shows such metrics would count any draft that it made.
    counts_drafts = False
    # Whether it shows no count of preemptions until there has been one.
    hides_zero_preemptions = False

    def extra_fields_for(self, api: str) -> ExtraFields:
        """The request fields that it has added to that API."""
        return ExtraFields()

    def facts(self, speculation: Speculation, target: Pin) -> EngineFacts:
        """What is saved with the evidence of an arm that serves that target with this speculation."""
        # Suffix decoding is the method that remembers, whatever the engine.
        return EngineFacts(self.name, remembers=speculation["method"] == "suffix")

    def version(self, endpoint: Endpoint) -> tuple[str, bool] | None:
        """The engine's version, and whether the server is paircard's simulator."""
        return None

    def configuration(self, endpoint: Endpoint) -> Config | None:
        return None

    def kv_tokens(self, metrics: str) -> int | None:
        """The size of its KV cache, from the text of /metrics."""
        return None

    def settings_in_metrics(self, metrics: str) -> Config:
        """What the text of /metrics shows of the settings that its user chose."""
        return {}

    def adapter_model(self, adapter: ServedModel) -> str:
        """The `model` of a request to a LoRA adapter that the server lists."""
        return adapter.id

    def count_tokens(self, endpoint: Endpoint, body: dict[str, Any]) -> int | None:
        """The length of a request's prompt, with its chat template."""
        return None

    def scorable_tokens(self, scorer: Scorer) -> int:
        """The most tokens, a prompt's and its answer's, that this server scores with no risk to its memory.

        It is 0 if the engine cannot score.
        """
        return 0

    def score(
        self,
        endpoint: Endpoint,
        model: str,
        prompt_ids: Sequence[int],
        answer_ids: Sequence[int],
        timeout_s: float,
    ) -> list[ScoredToken]:
        """One score for each token of the answer. Several threads call it at once.

        A failure raises MeasureError with a clause such as "it answered with status 400". That is saved, so
        it must not quote the server.
        """
        raise MeasureError("its engine gives no log-probabilities for a prompt")

    def wait_until_idle(self, endpoint: Endpoint) -> None:
        """After a load that hung up on replies, for an engine whose counters would not show its work."""

    def forget(self, endpoint: Endpoint, timeout_s: float) -> None:
        """Clears what the drafter has learnt from earlier answers, where `facts` says that it forgets."""

    def attached_sampling(self, config: Config | None, target: Checkpoint | None) -> SamplingSources:
        """How a running server samples a request that does not say, as far as that can be known."""
        return {"model": target.generation_config()} if target else {}


class LaunchableEngine(Engine, abc.ABC):
    """An engine that paircard can also check a plan against, and start."""

    name: str
    install_command: str
    memory_share_flag: str
    # They let a server give up its GPU memory and take it back.
    sleep_args: Sequence[str]
    # What `compilations` looks for. A private run logs nothing else once its prompts are sent.
    compilation_pattern: str

    @abc.abstractmethod
    def check_arguments(self, args: Sequence[str], private: bool, attached: bool) -> None:
        """Raises SettingError for an argument that may not stand in a plan."""

    @abc.abstractmethod
    def command_line(self) -> CommandLine:
        """How `init` reads a deployment of this engine."""

    @abc.abstractmethod
    def draft_of(self, speculation: Speculation) -> str | None:
        """The checkpoint that drafts, if the method has one."""

    @abc.abstractmethod
    def head_folder(self, speculation: Speculation) -> tuple[str, bool] | None:
        """The target's subfolder in which a draft is looked for, and whether it must be there."""

    @abc.abstractmethod
    def needs(self, args: Sequence[str]) -> Needs:
        """What these arguments ask of the machine and of the checkpoints."""

    @abc.abstractmethod
    def locate_files(self, args: Sequence[str], base: Path) -> tuple[list[str], dict[str, Path]]:
        """The arguments with the full path of each file that they name, and those files by their role."""

    @abc.abstractmethod
    def find(self, python: str, env: Mapping[str, str]) -> Installation | None:
        """The engine as that interpreter has it with these further variables, or None if it lacks it."""

    @abc.abstractmethod
    def check_speculation(self, table: Speculation) -> None:
        """Raises SettingError for a value that is wrong in every version. It starts no engine."""

    @abc.abstractmethod
    def assess(
        self, serving: Serving, installation: Installation | None, env: Mapping[str, str], consult: bool
    ) -> Assessment:
        """Whether the engine takes this, as far as the checkpoints are known. A wrong flag or key raises.

        `env` has the server's own variables. An installation is asked what it takes once in a process, and
        with `consult` it judges this very server too. Either takes many seconds. If no engine answers, a
        recording stands in, which warns and refuses nothing.
        """

    @abc.abstractmethod
    def default_memory_share(self, installation: Installation | None, env: Mapping[str, str]) -> float | None:
        """The share of its device that a server takes unless an argument sets one.

        None means that with these variables it takes only what it needs.
        """

    def share_args(self, needs: Needs, share: float) -> list[str]:
        """The arguments that keep a server within this share of its GPUs."""
        return [self.memory_share_flag, str(share)]

    @abc.abstractmethod
    def command(self, serving: Serving, installation: Installation) -> Command:
        """The command that starts the server. Its lock shuts out every caller who lacks the secret."""

    def likely_command(self, serving: Serving, installation: Installation) -> Command | None:
        """What `command` will most likely give, known without asking the installation anything.

        The server then starts during the check. None: it waits for the check.
        """
        return None

    def cache_bytes_flag(self, serving: Serving) -> str | None:
        """The flag that fixes the KV cache's size, if this server may then start beside another on its GPU.

        With it, a start must measure neither free memory nor anything else that a neighbour would disturb.
        """
        return None

    def quick_start_env(self, env: Mapping[str, str]) -> dict[str, str]:
        """Variables that shorten a start and leave the server as it is. Those in its `env` go first."""
        return {}

    @abc.abstractmethod
    def open_route(self, anonymous: Endpoint) -> str | None:
        """A route that a launched server answers for this caller, who has no secret."""

    @abc.abstractmethod
    def launched_sampling(self, args: Sequence[str], target: Checkpoint) -> SamplingSources:
        """How a server with these arguments samples a request that does not say."""

    @abc.abstractmethod
    def same_mode(self, server: ServerProcess) -> Command:
        """The arguments and variables that force on another server the mode that this one chose."""

    @abc.abstractmethod
    def set_asleep(self, endpoint: Endpoint, asleep: bool, timeout_s: float) -> None:
        """A sleeping server holds its weights in the host's memory, and next to nothing on the GPU."""

    @abc.abstractmethod
    def stage(self, log: str) -> str:
        """What a server that is starting is doing now."""

    @abc.abstractmethod
    def startup_facts(self, log: str) -> StartupFacts: ...

    @abc.abstractmethod
    def compilations(self, log: str) -> list[str]:
        """The kernels that were compiled or tuned while requests were waiting."""

    @abc.abstractmethod
    def cause_of_death(self, log: str) -> str | None:
        """The root cause, the log's own words for it, and a remedy."""


def tokenized_length(endpoint: Endpoint, body: dict[str, Any]) -> int | None:
    """The length of a request's prompt, from the route /tokenize that several engines have."""
    prompt = {field: body[field] for field in _PROMPT_FIELDS if field in body}
    try:
        _, reply = endpoint.post("/tokenize", prompt, timeout=60)
        return int(msgspec.json.decode(reply)["count"])
    except (MeasureError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None


def get_object(endpoint: Endpoint, route: str, timeout: float = 10) -> dict[str, Any]:
    """A route's JSON object, or an empty one on any failure: some gateways just drop the connection."""
    try:
        status, body = endpoint.get(route, timeout)
        return msgspec.json.decode(body, type=dict[str, Any]) if status == 200 else {}
    except (MeasureError, ValueError, RecursionError):
        return {}
