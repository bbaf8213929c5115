"""`python small_model.py FOLDER` writes FOLDER/model.gguf: the first two layers of SmolLM2, for llama-server.

So cut, it talks nonsense quickly. Its tokenizer and chat template are whole, and those decide what is counted.
"""

import json
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
LAYERS = 2
# More than it was trained for: the server allows no more than this, and agents' prompts are long.
CONTEXT_TOKENS = 65536


def convert(source, target):
    config, tokenizer, chat = (json.loads((source / name).read_bytes()) for name in FILES[:3])
    writer = gguf.GGUFWriter(target, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, config, tokenizer)
    writer.add_chat_template(chat["chat_template"])
    add_weights(writer, config, source / "model.safetensors")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_shape(writer, config):
    writer.add_block_count(LAYERS)
    writer.add_context_length(CONTEXT_TOKENS)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, config, tokenizer):
    ids = tokenizer["model"]["vocab"]
    tokens, special = sorted(ids, key=ids.get), {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer, config, path):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in read_safetensors(path):
        if not (renamed := names.get_name(name, try_suffixes=[".weight"])):
            continue  # Of a later layer.
        values = (weights.astype(np.uint32) << 16).view(np.float32)  # A bfloat16 is the upper half of a float32.
        if count := heads.get(name.split(".")[-2]):
            # The position is encoded in pairs of rows: half a head apart in the source, adjacent in llama.cpp.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(renamed, values.astype(np.float16) if values.ndim == 2 else values)


def read_safetensors(path):
    """Each tensor's name and bits. The file is the length of a JSON index, that index, and then the data."""
    data = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16", f"{name} is {entry['dtype']}"
            yield name, data[start:][slice(*entry["data_offsets"])].view("<u2").reshape(entry["shape"])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with tempfile.TemporaryDirectory(dir=folder) as download:
        snapshot_download(MODEL, local_dir=download, allow_patterns=FILES)
        convert(Path(download), folder / "model.gguf")
