"""Usage: convert.py NAME OUT. Downloads a SmolLM2 model, and writes it as a GGUF file.

llama.cpp's own converter needs PyTorch, which is many times larger than the model.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 - it teaches numpy bfloat16
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open

NAME, OUT = sys.argv[1:]
QUANTISED = gguf.GGMLQuantizationType.Q8_0


def document(name):
    return json.loads(Path(hf_hub_download(NAME, name)).read_text())


def add_shape(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer, config):
    tokenizer = document("tokenizer.json")
    model, special = tokenizer["model"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens, kinds = sorted(model["vocab"], key=model["vocab"].get), gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in model["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(document("tokenizer_config.json")["chat_template"])


def add_weights(writer, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with safe_open(hf_hub_download(NAME, "model.safetensors"), "np") as weights:
        for key in weights.keys():  # noqa: SIM118 - it is no dict
            name = names.get_name(key, try_suffixes=(".weight",))
            tensor = weights.get_tensor(key).astype(np.float32)
            if count := heads.get(key.split(".")[-2]):
                # The two formats order a head's rotary pairs differently.
                paired = tensor.reshape(count, 2, -1, tensor.shape[1])
                tensor = paired.swapaxes(1, 2).reshape(tensor.shape)
            if tensor.ndim == 1:
                writer.add_tensor(name, tensor)
            else:
                writer.add_tensor(name, gguf.quantize(tensor, QUANTISED), raw_dtype=QUANTISED)


if __name__ == "__main__":
    output, settings = gguf.GGUFWriter(OUT, "llama"), document("config.json")
    for add in (add_shape, add_tokenizer, add_weights):
        add(output, settings)
    output.write_header_to_file()
    output.write_kv_data_to_file()
    output.write_tensors_to_file()
    output.close()
