"""Safetensors to GGUF, for plain Llama models with SmolLM's tokenizer.

A wrong conversion does not fail: it talks nonsense. So anything else is refused.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from bcrew_adapters.llm.local.catalog import CannotLoad
from bcrew_adapters.llm.local.hub import bar_style

NEEDED = ("config.json", "tokenizer.json", "tokenizer_config.json")
TEMPLATE = "chat_template.jinja"

_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
# Four bits a weight make a large model quick, and a small one incoherent.
_FOUR_BITS_FROM_WEIGHTS = 1_000_000_000
_ROWS_AT_ONCE = 4_096
_Kind = gguf.GGMLQuantizationType


@dataclass(frozen=True)
class Plan:
    config: dict[str, Any]
    tokenizer: dict[str, Any]
    chat_template: str


def read_plan(files: Mapping[str, Path]) -> Plan:
    config, tokenizer, chat = (json.loads(files[name].read_bytes()) for name in NEEDED)
    template = files[TEMPLATE].read_text("utf-8") if TEMPLATE in files else None
    plan = Plan(config, tokenizer, template or chat.get("chat_template"))
    if obstacle := _obstacle(plan):
        raise _refusal(obstacle)
    return plan


def write_gguf(plan: Plan, shards: Sequence[Path], target: Path) -> None:
    """`target` appears whole or not at all. The caller keeps other writers away."""
    tensors = dict(tensor for shard in shards for tensor in _read_shard(shard))
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    try:
        _describe_network(writer, plan.config)
        _describe_tokenizer(writer, plan)
        _write_tensors(writer, tensors, plan.config)
        writer.close()
        partial.replace(target)
    finally:
        try:
            writer.close()
        finally:
            partial.unlink(missing_ok=True)


def _refusal(obstacle: str) -> CannotLoad:
    return CannotLoad(f"This model cannot be converted: {obstacle}. Name a GGUF repo of it.")


def _obstacle(plan: Plan) -> str | None:
    config = plan.config
    steps = (plan.tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    if config.get("model_type") != "llama":
        return f"its architecture is {config.get('model_type')}, not llama"
    if _rope(config).get("rope_type", "default") != "default" or config.get("rope_scaling"):
        return "it scales its positions"
    if [step["type"] for step in steps] != ["Digits", "ByteLevel"]:
        return "its tokenizer is not SmolLM's"
    return None if isinstance(plan.chat_template, str) else "it has no chat template"


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    """transformers 5 moved these settings into an object of their own."""
    return config.get("rope_parameters") or config


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(_rope(config).get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)


def _describe_tokenizer(writer: gguf.GGUFWriter, plan: Plan) -> None:
    model, added = plan.tokenizer["model"], plan.tokenizer["added_tokens"]
    tokens = [(f"[PAD{n}]", gguf.TokenType.UNUSED) for n in range(plan.config["vocab_size"])]
    for text, number in model["vocab"].items():
        tokens[number] = text, gguf.TokenType.NORMAL
    for token in added:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        tokens[token["id"]] = token["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in model["merges"]])
    writer.add_bos_token_id(plan.config["bos_token_id"])
    writer.add_eos_token_id(plan.config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(plan.chat_template)


def _read_shard(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    """The tensors as views of the file, so that memory holds only the one being converted."""
    data = np.memmap(path, dtype=np.uint8, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] not in _STORED_AS:
            raise _refusal(f"its weights are stored as {entry['dtype']}")
        begin, end = entry["data_offsets"]
        raw = data[start + begin : start + end]
        yield name, raw.view(_STORED_AS[entry["dtype"]]).reshape(entry["shape"])


def _write_tensors(
    writer: gguf.GGUFWriter, tensors: dict[str, NDArray[Any]], config: dict[str, Any]
) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    weights = sum(tensor.size for tensor in tensors.values())
    kinds = {name: _kind(name, tensor, weights) for name, tensor in tensors.items()}
    for name, tensor in tensors.items():
        if not (theirs := names.get_name(name, try_suffixes=(".weight",))):
            raise _refusal(f"its tensor {name} is unknown")
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kinds[name]))
        writer.add_tensor_info(theirs, tensor.shape, np.dtype(np.float32), size, kinds[name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, tensor in tqdm(tensors.items(), unit="tensor", **bar_style("Converting it")):
        writer.write_tensor_data(_quantize(_interleave(name, tensor, config), kinds[name]))


def _kind(name: str, tensor: NDArray[Any], weights: int) -> _Kind:
    if tensor.ndim == 1 or tensor.shape[-1] % gguf.GGML_QUANT_SIZES[_Kind.Q8_0][0]:
        return _Kind.F32
    return _Kind.Q4_0 if weights >= _FOUR_BITS_FROM_WEIGHTS and ".layers." in name else _Kind.Q8_0


def _interleave(name: str, tensor: NDArray[Any], config: dict[str, Any]) -> NDArray[Any]:
    """llama.cpp rotates neighbouring rows of a head; transformers rotates its two halves."""
    if not name.endswith(("q_proj.weight", "k_proj.weight")):
        return tensor
    heads = config["num_attention_heads"]
    if "k_proj" in name:
        heads = config.get("num_key_value_heads", heads)
    return tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)


def _quantize(tensor: NDArray[Any], kind: _Kind) -> NDArray[Any]:
    parts = np.array_split(tensor, math.ceil(len(tensor) / _ROWS_AT_ONCE))
    return np.concatenate([gguf.quantize(_floats(part), kind) for part in parts])


def _floats(stored: NDArray[Any]) -> NDArray[np.float32]:
    # numpy has no bfloat16, which is the upper half of a float32.
    if stored.dtype == np.uint16:
        return (np.asarray(stored, np.uint32) << 16).view(np.float32)
    return np.asarray(stored, np.float32)
