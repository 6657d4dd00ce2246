"""Write SmolLM3's published weights as GGUF, which Ollama can run but cannot make of them."""

import json
from pathlib import Path

import gguf
from safetensors.torch import load_file


def write_gguf(folder: Path) -> None:
    """Write `model.gguf`, at 16 bits, beside the publisher's files in a folder."""
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(folder / "model.gguf", "smollm3", use_temp_file=True)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    add_sizes(writer, config)
    add_vocabulary(writer, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for path in sorted(folder.glob("*.safetensors")):
        for name, weight in load_file(path).items():
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # The publisher rotates a head's first half with its second, and GGUF neighbours.
                weight = weight.unflatten(0, (-1, 2, half_head)).transpose(1, 2).flatten(0, 2)
            stored = weight.half() if weight.ndim > 1 else weight.float()
            writer.add_tensor(names.get_name(name, [".weight"]), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_sizes(writer: gguf.GGUFWriter, config: dict) -> None:
    """Record the network's sizes and constants."""
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    """Record the tokenizer: its tokens in order, their kinds, and its merges."""
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    numbers, added, kinds = tokenizer["model"]["vocab"], tokenizer["added_tokens"], gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")  # the name of its rule for splitting words
    writer.add_token_list([*sorted(numbers, key=numbers.get), *(one["content"] for one in added)])
    writer.add_token_types(
        [kinds.NORMAL] * len(numbers)
        + [kinds.CONTROL if one["special"] else kinds.USER_DEFINED for one in added]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
