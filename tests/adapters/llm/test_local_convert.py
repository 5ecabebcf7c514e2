import gguf
import numpy as np
import pytest

from bcrew_adapters.llm.local.catalog import CannotLoad
from bcrew_adapters.llm.local.convert import read_metadata, write_gguf
from standins.hub import checkpoint, safetensors, smollm3_checkpoint, weights


def convert(folder, files):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    metadata = read_metadata({name: folder / name for name in files})
    write_gguf(metadata, sorted(folder.glob("*.safetensors")), folder / "out.gguf")
    return gguf.GGUFReader(folder / "out.gguf")


def values(reader):
    return {t.name: gguf.dequantize(t.data, t.tensor_type) for t in reader.tensors}


def test_weights_keep_their_values(tmp_path):
    found, given = values(convert(tmp_path, checkpoint())), weights()
    assert len(found) == len(given)
    assert np.array_equal(found["output_norm.weight"], given["model.norm.weight"])
    assert np.allclose(found["token_embd.weight"], given["model.embed_tokens.weight"], atol=0.002)


@pytest.mark.parametrize("part", ["q", "k"])
def test_the_two_halves_of_a_head_are_interleaved(tmp_path, part):
    found = values(convert(tmp_path, checkpoint()))[f"blk.0.attn_{part}.weight"]
    given = weights()[f"model.layers.0.self_attn.{part}_proj.weight"]
    assert np.allclose(found[:4], given[[0, 16, 1, 17]], atol=0.002)


@pytest.mark.parametrize(
    ("files", "architecture", "pre_tokenizer"),
    [(checkpoint(), "llama", "smollm"), (smollm3_checkpoint(), "smollm3", "smaug-bpe")],
    ids=["SmolLM2", "SmolLM3"],
)
def test_each_family_gets_its_architecture_and_tokenizer(
    tmp_path, files, architecture, pre_tokenizer
):
    fields = convert(tmp_path, files).fields
    assert fields["general.architecture"].contents() == architecture
    assert fields["tokenizer.ggml.pre"].contents() == pre_tokenizer


def test_shards_and_a_separate_template_are_read(tmp_path):
    first, *rest = weights().items()
    files = checkpoint(template=None) | {
        "model.safetensors": safetensors(dict([first])),
        "more.safetensors": safetensors(dict(rest)),
        "chat_template.jinja": b"{{ messages }}",
    }
    reader = convert(tmp_path, files)
    assert len(reader.tensors) == len(weights())
    assert reader.fields["tokenizer.chat_template"].contents() == "{{ messages }}"


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (checkpoint(model_type="qwen2"), "architecture is qwen2"),
        (checkpoint(rope_scaling={"factor": 8}), "scales its positions"),
        (checkpoint(rope_parameters={"rope_type": "llama3"}), "scales its positions"),
        (checkpoint(steps=["Split", "ByteLevel"]), "tokenizer"),
        (smollm3_checkpoint(no_rope_layer_interval=2), "layers are not arranged"),
        (checkpoint(template=None), "no chat template"),
        (
            checkpoint() | {"model.safetensors": safetensors({"odd": np.ones(4, np.float32)})},
            "tensor odd is unknown",
        ),
    ],
)
def test_a_model_that_would_convert_wrongly_is_refused(tmp_path, files, reason):
    with pytest.raises(CannotLoad, match=reason):
        convert(tmp_path, files)
    assert not list(tmp_path.glob("out.*"))


def test_an_interrupted_conversion_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(*_):
        raise SystemExit

    monkeypatch.setattr(gguf, "quantize", interrupt)
    with pytest.raises(SystemExit):
        convert(tmp_path, checkpoint())
    assert not list(tmp_path.glob("out.*"))
