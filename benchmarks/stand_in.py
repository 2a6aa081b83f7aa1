"""Pads a small Llama checkpoint into a stand-in for a large one, for a host that has no large weights.

python benchmarks/stand_in.py HuggingFaceTB/SmolLM2-360M-Instruct stand-in-14b 14

The padding never reaches the residual stream. So the stand-in answers as the small model does, up to
rounding, and a draft's acceptance is the small model's, while every step reads all the weights.
It needs torch.
"""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

# The hidden size and the heads grow by this much, and the MLP by whatever gives the wanted size.
GROWTH = 4
_GROWN = ("hidden_size", "num_attention_heads", "num_key_value_heads")
# These write to the residual stream, so they get zeros. The rest get noise, since zeros multiply faster.
_WRITERS = ("o_proj", "down_proj", "embed_tokens")


def large_config(small: dict[str, Any], billions: float) -> dict[str, Any]:
    config = small | {key: small[key] * GROWTH for key in _GROWN}
    hidden = config["hidden_size"]
    per_layer = (billions * 1e9 - config["vocab_size"] * hidden) / config["num_hidden_layers"]
    mlp = round((per_layer - 2 * hidden * (hidden + _kv_size(config))) / (3 * hidden) / 256) * 256
    return config | {
        "intermediate_size": max(small["intermediate_size"], mlp),
        "rms_norm_eps": small["rms_norm_eps"] / GROWTH,
    }


def _kv_size(config: dict[str, Any]) -> int:
    return int(config["hidden_size"] * config["num_key_value_heads"] // config["num_attention_heads"])


def paddings(config: dict[str, Any]) -> dict[str, Any]:
    """A matrix of the large size for each kind of weight."""
    hidden, mlp, vocabulary = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    rows = {"q_proj": hidden, "o_proj": hidden, "k_proj": _kv_size(config), "v_proj": _kv_size(config)}
    rows |= {"gate_proj": mlp, "up_proj": mlp, "embed_tokens": vocabulary, "lm_head": vocabulary}
    shapes = {kind: (count, hidden) for kind, count in rows.items()} | {"down_proj": (hidden, mlp)}
    return {
        kind: torch.randn(shape, dtype=torch.bfloat16) * (0 if kind in _WRITERS else 0.02)
        for kind, shape in shapes.items()
    }


def padded(name: str, small: Any, padding: dict[str, Any]) -> Any:
    if small.ndim == 1:  # The zeros raise a norm's output by the root of the growth, which this undoes.
        return torch.cat([small / GROWTH**0.5, small.new_ones((GROWTH - 1) * len(small))])
    large = padding[name.split(".")[-2]].clone()
    large[: small.shape[0], : small.shape[1]] = small
    return large


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a hub id")
    parser.add_argument("out", type=Path, help="a new folder whose name begins with stand-in")
    parser.add_argument("billions", type=float)
    options = parser.parse_args()
    if not options.out.name.startswith("stand-in"):
        parser.error("Begin the folder's name with stand-in: that is how a card knows to say so.")
    source = Path(snapshot_download(options.model, allow_patterns=["*.json", "*.txt", "model*.safetensors"]))
    shutil.copytree(source, options.out, ignore=shutil.ignore_patterns("*safetensors*"))
    config = large_config(json.loads((source / "config.json").read_bytes()), options.billions)
    (options.out / "config.json").write_text(json.dumps(config, indent=2))
    weights = {
        name: one for path in source.glob("model*.safetensors") for name, one in load_file(path).items()
    }
    shards = {n: f"model-{n.split('.')[2] if '.layers.' in n else 'rest'}.safetensors" for n in weights}
    padding, size = paddings(config), 0
    for shard in sorted(set(shards.values())):
        tensors = {name: padded(name, weights[name], padding) for name in weights if shards[name] == shard}
        size += sum(tensor.nbytes for tensor in tensors.values())
        save_file(tensors, options.out / shard, {"format": "pt"})
    index = {"metadata": {"total_size": size}, "weight_map": shards}
    (options.out / "model.safetensors.index.json").write_text(json.dumps(index))
    print(f"{size / 2e9:.1f} billion parameters, {size / 2**30:.1f} GiB, in {options.out}")


if __name__ == "__main__":
    main()
