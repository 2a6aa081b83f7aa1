"""A model's small files, pinned to a commit and hashed. Weights are never fetched."""

import contextlib
import hashlib
import json
import re
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from paircard_loadgen import InputError

_SMALL_FILES = (
    *("config.json", "params.json", "generation_config.json", "chat_template.jinja"),
    *("tokenizer.json", "vocab.json", "tokenizer_config.json", "vocab.txt", "merges.txt"),
    *("added_tokens.json", "special_tokens_map.json", "tokenizer.model", "tekken.json"),
)
# A checkpoint may hold its weights in several formats. An engine loads the first of these that is there.
_WEIGHTS = ("consolidated*.safetensors", "*.safetensors", "*.bin")


class Pin(msgspec.Struct, frozen=True):
    model: str
    # The commit on the hub. It is None for a folder, and for a model that could not be resolved.
    revision: str | None = None
    # The SHA-256 of each of the model's small files, by file name.
    files: dict[str, str] = {}


@dataclass(frozen=True)
class Checkpoint:
    """A model whose small files lie in a folder on this machine."""

    pin: Pin
    folder: Path
    # Where it lies within the checkpoint that holds it, if one does.
    subfolder: str = ""

    @property
    def source(self) -> str:
        """What the engine is told to load."""
        return self.pin.model if self.pin.revision else str(self.folder)

    def read(self, name: str) -> dict[str, Any]:
        """The object in one of its JSON files. It is empty if there is no such file."""
        if name not in self.pin.files:
            return {}
        try:
            value = json.loads((self.folder / name).read_bytes())
            if not isinstance(value, dict):
                raise ValueError("it holds no object")
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{name} of {self.pin.model} is not valid JSON ({error}). Download or export it again."
            ) from None
        return value

    def config(self) -> dict[str, Any]:
        """The model's configuration. Some formats nest the language model's settings, so those are lifted."""
        config = self.read("config.json") or self.read("params.json")
        nested = config.get("text_config") or config.get("transformer_layer_config")
        return nested | config if isinstance(nested, dict) else config

    def generation_config(self) -> dict[str, Any]:
        """The model's defaults for sampling. Older checkpoints keep them in config.json."""
        return self.read("generation_config.json") or self.read("config.json")

    def positions(self) -> int | None:
        """The trained context, stretched by rope scaling where the config counts from the original."""
        config = self.config()
        length = config.get("max_position_embeddings") or config.get("n_positions")
        scaling = config.get("rope_scaling") or config.get("rope_parameters")
        if not isinstance(length, int):
            return None
        if isinstance(scaling, dict) and isinstance(scaling.get("factor"), int | float):
            original_length = scaling.get("original_max_position_embeddings", length)
            return max(length, int(original_length * scaling["factor"]))
        return length

    def least_image_tokens(self) -> int:
        """The tokens that any image takes at least, as Gemma 3 and LLaVA state them. It is 0 if not known."""
        config = self.config()
        tokens = config.get("mm_tokens_per_image") or config.get("image_seq_length")
        return tokens if isinstance(tokens, int) else 0

    def is_hybrid(self) -> bool:
        """Whether some layers keep a state for each sequence in place of a KV cache."""
        config = self.config()
        keys_and_layer_types = " ".join([*config, str(config.get("layer_types"))])
        return bool(re.search("mamba|linear_attention|full_attention_interval|ssm", keys_and_layer_types))

    def cached_values_per_token(self) -> int:
        """The numbers that one token adds to the KV cache, or 0 if the configuration does not tell.

        Only the layers that attend to the whole context count.
        """
        config = self.config()
        try:
            layers = config["num_hidden_layers"] // config.get("full_attention_interval", 1)
            layers = config.get("layer_types", []).count("full_attention") or layers
            if config.get("kv_lora_rank"):
                return int(layers * (config["kv_lora_rank"] + config.get("qk_rope_head_dim", 0)))
            heads = config["num_attention_heads"]
            width = config.get("head_dim") or config["hidden_size"] // heads
            return int(2 * layers * (config.get("num_key_value_heads") or heads) * width)
        except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError):
            return 0

    def within(self, subfolder: str, offline: bool = False) -> "Checkpoint | None":
        """A further checkpoint that this one holds, if it is there."""
        if self.pin.revision:
            with contextlib.suppress(InputError):
                _download(self.pin.model, self.pin.revision, offline, prefix=f"{subfolder}/")
        folder = self.folder / subfolder
        files = _hashes(folder)
        pin = Pin(f"{self.pin.model}/{subfolder}", self.pin.revision, files)
        return Checkpoint(pin, folder, subfolder) if "config.json" in files else None

    def weights_gib(self) -> float | None:
        """The size of the weight files that an engine loads, for choosing a placement."""
        sizes = self._sizes_on_the_hub() or {
            file.name: file.stat().st_size for file in self.folder.iterdir() if file.is_file()
        }
        for pattern in _WEIGHTS:
            if total := sum(size for name, size in sizes.items() if fnmatch(name, pattern)):
                return total / 2**30
        return None

    def _sizes_on_the_hub(self) -> dict[str, int]:
        """The bytes of each file, subfolders apart, by name. It is empty if the hub cannot be asked."""
        if not self.pin.revision:
            return {}
        from huggingface_hub import HfApi

        repository = self.pin.model.removesuffix(f"/{self.subfolder}")
        try:
            info = HfApi().model_info(repository, revision=self.pin.revision, files_metadata=True)
        except Exception:  # The hub's client raises its transport's errors too, which vary by version.
            return {}
        sizes = {PurePosixPath(file.rfilename): file.size or 0 for file in info.siblings or []}
        return {
            path.name: size for path, size in sizes.items() if path.parent == PurePosixPath(self.subfolder)
        }


def resolve(model: str, revision: str | None, base: Path, offline: bool = False) -> Checkpoint:
    """Finds and pins a model: a hub id, or a folder relative to `base` or to the working directory."""
    path = Path(model).expanduser()
    folder = next((place for place in (base / path, path) if place.is_dir()), None)
    commit = None
    if folder is None:
        folder = _download(model, revision, offline)
        commit = folder.name
    files = _hashes(folder)
    if not files.keys() & {"config.json", "params.json"}:
        raise InputError(f"'{model}' has no config.json. Name a model in the Hugging Face format.")
    return Checkpoint(Pin(model, commit, files), folder.absolute())


def _hashes(folder: Path) -> dict[str, str]:
    files = [folder / name for name in _SMALL_FILES]
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.is_file()}


def _download(model: str, revision: str | None, offline: bool, prefix: str = "") -> Path:
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", model):
        raise InputError(f"There is no folder '{model}', and that is no hub id either. Correct the path.")
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    wanted = [prefix + name for name in _SMALL_FILES]
    try:
        return Path(
            snapshot_download(model, revision=revision, allow_patterns=wanted, local_files_only=offline)
        )
    except Exception as error:  # The hub's client raises its transport's errors too, which vary by version.
        if not offline and re.fullmatch(r"[0-9a-f]{40}", revision or ""):
            # Some versions ask the hub about a commit that the cache holds, even with HF_HUB_OFFLINE.
            with contextlib.suppress(InputError):
                return _download(model, revision, offline=True)
        at_revision = f" at revision '{revision}'" if revision else ""
        raise InputError(
            f"Cannot find model '{model}'{at_revision} in a folder, on the hub or in its cache "
            f"({type(error).__name__}). Check the name and the network, and set HF_TOKEN if it is gated."
        ) from None


def model_identity(name: str) -> tuple[str, str | None]:
    """A model's id and commit. Offline, an engine reports the path of a snapshot in place of the id."""
    snapshot = re.search(r"models--(?P<id>[^/]+)/snapshots/(?P<commit>[0-9a-f]{40})", name)
    if snapshot:
        return snapshot["id"].replace("--", "/"), snapshot["commit"]
    return name.rstrip("/"), None


def same_model(first: str, second: str) -> bool:
    """Whether two names may be of one model: ids, snapshots, or folders of which a part may be hidden."""
    first_name = model_identity(first)[0].lower()
    second_name = model_identity(second)[0].lower()
    first_parts = _telling_parts(first_name)
    second_parts = _telling_parts(second_name)
    compared = min(len(first_parts), len(second_parts))
    if _is_folder(first_name) != _is_folder(second_name):
        compared = min(compared, 1)  # A folder is named after the last part of an id.
    return compared == 0 or first_parts[-compared:] == second_parts[-compared:]


def _telling_parts(name: str) -> list[str]:
    """The parts of a path, without `..`, `~` and labels such as `<home>`, which may stand for any folder."""
    return [part for part in PurePosixPath(name).parts if not re.fullmatch(r"\.\.|~|<\w+>", part)]


def _is_folder(name: str) -> bool:
    return name.startswith(("/", "<", "~", "."))
