"""Serve SmolLM2-1.7B-Instruct on this machine: python examples/xq/serve.py [llama-server options]

Needs llama.cpp on the PATH, and the extra qpwm[serve]. The first run downloads the publisher's
weights (3.4 GB) and converts them to llama.cpp's format, at 4 bits.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
from huggingface_hub import hf_hub_download
from platformdirs import user_cache_path
from safetensors import safe_open

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
BITS = "Q4_K_M"


def read(name: str) -> dict:
    return json.loads(Path(hf_hub_download(MODEL, name)).read_bytes())


def add_tokenizer(writer: gguf.GGUFWriter, config: dict) -> None:
    tokenizer = read("tokenizer.json")
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {one["content"] for one in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if one in special else kinds.NORMAL for one in tokens])
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read("tokenizer_config.json")["chat_template"])


def convert(path: Path) -> None:
    config, writer = read("config.json"), gguf.GGUFWriter(path, "llama")
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_tokenizer(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    with safe_open(hf_hub_download(MODEL, "model.safetensors"), "pt") as weights:
        for name in weights.offset_keys():
            tensor = weights.get_tensor(name)
            if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves
                tensor = tensor.unflatten(0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2)
            stored = tensor.half() if tensor.ndim == 2 else tensor.float()
            writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    if not shutil.which("llama-server"):
        sys.exit("llama-server is not on the PATH. Try: conda install -c conda-forge llama.cpp")
    model = user_cache_path("qpwm", ensure_exists=True) / f"{Path(MODEL).name}-{BITS}.gguf"
    if not model.exists():
        with TemporaryDirectory(dir=model.parent) as folder:
            convert(whole := Path(folder, "whole.gguf"))
            small = Path(folder, model.name)
            subprocess.run(["llama-quantize", whole, small, BITS], check=True)
            small.rename(model)
    os.execvp("llama-server", ["llama-server", "--model", model, *sys.argv[1:]])


if __name__ == "__main__":
    main()
