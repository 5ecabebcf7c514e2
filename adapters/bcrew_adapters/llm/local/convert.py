"""Converts safetensors to GGUF, for the architectures and tokenizers of SmolLM2 and SmolLM3.

A model that was converted wrongly still loads, but writes nonsense. So any other model is refused.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from bcrew_adapters.llm.local.catalog import CannotLoad

REQUIRED_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
TEMPLATE_FILE = "chat_template.jinja"

_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}
_SMOLLM3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_PRE_TOKENIZERS = {("Digits", "ByteLevel"): "smollm", (_SMOLLM3_SPLIT, "ByteLevel"): "smaug-bpe"}
"""llama.cpp's names for the steps with which a tokenizer splits text into words."""
# llama.cpp does not read this from the file.
_SMOLLM3_NO_ROPE_INTERVAL = 4

_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
# Four bits per weight make a large model fast, but a small one incoherent.
_FOUR_BITS_FROM_WEIGHTS = 1_000_000_000
_ROWS_AT_ONCE = 4_096
_Kind = gguf.GGMLQuantizationType
_Progress = Callable[[list[str]], Iterable[str]]


@dataclass(frozen=True)
class Metadata:
    """Everything about a model except its weights."""

    config: dict[str, Any]
    tokenizer: dict[str, Any]
    chat_template: str

    @property
    def pre_tokenizer(self) -> str | None:
        steps = (self.tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
        names = (step.get("pattern", {}).get("Regex", step["type"]) for step in steps)
        return _PRE_TOKENIZERS.get(tuple(names))


def read_metadata(files: Mapping[str, Path]) -> Metadata:
    """Raises `CannotLoad` if the model is not one that we can convert."""
    config, tokenizer, chat = (json.loads(files[name].read_bytes()) for name in REQUIRED_FILES)
    template = files[TEMPLATE_FILE].read_text("utf-8") if TEMPLATE_FILE in files else None
    metadata = Metadata(config, tokenizer, template or chat.get("chat_template"))
    if reason := _why_unsupported(metadata):
        raise _unsupported(reason)
    return metadata


def write_gguf(
    metadata: Metadata, shards: Sequence[Path], target: Path, progress: _Progress = iter
) -> None:
    """`target` appears whole or not at all. The caller must hold a lock against other writers."""
    tensors = dict(tensor for shard in shards for tensor in _read_shard(shard))
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, metadata.config["model_type"])
    try:
        _write_network(writer, metadata.config)
        _write_tokenizer(writer, metadata)
        _write_tensors(writer, tensors, metadata.config, progress)
        writer.close()
        partial.replace(target)
    finally:
        try:
            writer.close()
        finally:
            partial.unlink(missing_ok=True)


def _unsupported(reason: str) -> CannotLoad:
    return CannotLoad(f"This model cannot be converted: {reason}.", "Name a GGUF repo of it.")


def _why_unsupported(metadata: Metadata) -> str | None:
    config = metadata.config
    if config.get("model_type") not in _ARCHITECTURES:
        return f"its architecture is {config.get('model_type')}, not {' or '.join(_ARCHITECTURES)}"
    interval = config.get("no_rope_layer_interval", _SMOLLM3_NO_ROPE_INTERVAL)
    if interval != _SMOLLM3_NO_ROPE_INTERVAL or config.get("use_sliding_window"):
        return "its layers are not arranged like SmolLM3's"
    if _rope(config).get("rope_type", "default") != "default" or config.get("rope_scaling"):
        return "it scales its positions"
    if not metadata.pre_tokenizer:
        return "its tokenizer is not SmolLM2's or SmolLM3's"
    return None if isinstance(metadata.chat_template, str) else "it has no chat template"


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    """transformers 5 moved these settings into an object of their own."""
    return config.get("rope_parameters") or config


def _write_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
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


def _write_tokenizer(writer: gguf.GGUFWriter, metadata: Metadata) -> None:
    model, added = metadata.tokenizer["model"], metadata.tokenizer["added_tokens"]
    tokens = [(f"[PAD{n}]", gguf.TokenType.UNUSED) for n in range(metadata.config["vocab_size"])]
    for text, number in model["vocab"].items():
        tokens[number] = text, gguf.TokenType.NORMAL
    for token in added:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        tokens[token["id"]] = token["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(str(metadata.pre_tokenizer))
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in model["merges"]])
    writer.add_bos_token_id(metadata.config["bos_token_id"])
    writer.add_eos_token_id(metadata.config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(metadata.chat_template)


def _read_shard(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    """The tensors as views of the file, so that memory holds only the one being converted."""
    data = np.memmap(path, dtype=np.uint8, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] not in _STORED_AS:
            raise _unsupported(f"its weights are stored as {entry['dtype']}")
        begin, end = entry["data_offsets"]
        raw = data[start + begin : start + end]
        yield name, raw.view(_STORED_AS[entry["dtype"]]).reshape(entry["shape"])


def _write_tensors(
    writer: gguf.GGUFWriter,
    tensors: dict[str, NDArray[Any]],
    config: dict[str, Any],
    progress: _Progress,
) -> None:
    architecture = _ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    weights = sum(tensor.size for tensor in tensors.values())
    kinds = {name: _kind(name, tensor, weights) for name, tensor in tensors.items()}
    for name, tensor in tensors.items():
        if not (gguf_name := names.get_name(name, try_suffixes=(".weight",))):
            raise _unsupported(f"its tensor {name} is unknown")
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kinds[name]))
        writer.add_tensor_info(gguf_name, tensor.shape, np.dtype(np.float32), size, kinds[name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name in progress(list(tensors)):
        writer.write_tensor_data(_quantize(_interleave(name, tensors[name], config), kinds[name]))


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
