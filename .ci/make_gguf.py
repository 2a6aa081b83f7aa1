"""A SmolLM2 checkpoint as an 8-bit GGUF file for the tests: `make_gguf.py MODEL FILE`.

conda-forge's llama.cpp has no converter, and upstream's needs torch.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import deserialize

model, out = sys.argv[1:]
config, tokenizer, chat, weights = (
    Path(hf_hub_download(model, name)).read_bytes()
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
)
config, tokenizer, chat = map(json.loads, (config, tokenizer, chat))
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

writer = gguf.GGUFWriter(out, "llama")
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads["q_proj"])
writer.add_head_count_kv(heads["k_proj"])
writer.add_rope_freq_base(config["rope_theta"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

vocabulary = tokenizer["model"]["vocab"]
tokens = sorted(vocabulary, key=vocabulary.get)
special = {token["content"] for token in tokenizer["added_tokens"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(chat["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
kind = gguf.GGMLQuantizationType.Q8_0
for name, tensor in sorted(deserialize(weights)):
    assert tensor["dtype"] == "BF16"
    # bfloat16 is the upper half of a float32.
    values = (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16).view(np.float32)
    values = values.reshape(tensor["shape"])
    if count := heads.get(name.split(".")[-2]):
        # Transformers rotates the two halves of a head against each other, llama.cpp adjacent rows.
        values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    target = names.get_name(name, try_suffixes=(".weight",))
    if values.ndim == 1:
        writer.add_tensor(target, values)
    else:
        writer.add_tensor(target, gguf.quantize(values, kind), raw_dtype=kind)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
