"""A conversion follows its folder's content, and a LoRA knows the model that it was made for."""

import errno
import json
import os
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import gguf
import numpy as np
import pytest

from envlab import InputError
from envlab.llm import drafts, files, llama_converter, lora, model_folder, native, pull
from envlab.llm.engine import Engine
from envlab.llm.llama_converter_main import pre_tokenizer
from envlab.llm.model import ModelSettings
from envlab.llm.models import Models
from tests import tiny
from tests.needs import need_model

TURNS = "{% for m in messages %}{{ m.content }}{% endfor %}"


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr(files, "user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def folder(cache):
    """A folder that only looks like a model."""
    Path("own").mkdir()
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        Path("own", name).write_text('{"n": 1}')
    return Path("own")


def save_llama(path):
    """A Llama with wide heads, two end tokens and a vocabulary that llama.cpp has never seen."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(["the hall, the 1234 halls"] * 2, special_tokens=["<a>", "<b>"])
    trained.save("trained.json")
    tokenizer = PreTrainedTokenizerFast(tokenizer_file="trained.json", eos_token="<b>")
    tokenizer.chat_template = {"default": TURNS, "tool_use": "Tools" + TURNS, "rag": "Rag"}
    tokenizer.save_pretrained(path)
    config = LlamaConfig(**tiny.SIZES, vocab_size=len(tokenizer), eos_token_id=[1, 0])
    LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(path, max_shard_size="200KB")
    return tokenizer


def test_a_folder_converts_to_the_same_model_under_any_name_on_any_machine(cache):
    tiny.need_converter()
    tokenizer = save_llama("Tuned-7B-Instruct-v2")
    shutil.copytree("Tuned-7B-Instruct-v2", "elsewhere/copy")
    Path("elsewhere/copy/README.md").write_text("---\nlicense: mit\n---\n")
    first = files.digest(pull.pull("Tuned-7B-Instruct-v2", tiny.quietly))
    assert files.on_disk("elsewhere/copy")
    shutil.rmtree(cache)
    pull.pull("elsewhere/copy", tiny.quietly)
    role = ModelSettings(model="elsewhere/copy", context=256, threads=1)
    assert Models().digest(role) == first
    with closing(Engine(role)) as engine:
        source = engine.vocabulary.source
        assert (source.default, source.tool_use) == (TURNS, "Tools" + TURNS)
        text = "the halls'  1234,\n\nthé"
        assert engine.vocabulary.encode(text)[1] == tokenizer(text)["input_ids"]


def test_only_a_tokenizer_that_splits_as_llama_cpp_does_gets_its_name():
    level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    digits = {"type": "Digits", "individual_digits": True}
    assert pre_tokenizer({"pre_tokenizer": {"pretokenizers": [digits, level]}}) == "smollm"
    assert pre_tokenizer({"pre_tokenizer": level | {"add_prefix_space": True}}) is None
    assert pre_tokenizer({"pre_tokenizer": level, "normalizer": {"type": "Lowercase"}}) is None


@pytest.mark.parametrize(
    "name",
    [
        "config.json",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "chat_template.jinja",
        "additional_chat_templates/tool_use.jinja",
        "model.safetensors",
    ],
)
def test_a_change_to_any_file_calls_for_another_conversion(folder, name):
    before = files.source("own").path
    times = (folder / "model.safetensors").stat()
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text('{"n": 2}')
    os.utime(folder / name, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert files.source("own").path != before


def test_a_template_file_counts_before_the_config_even_an_empty_one(folder):
    (folder / "chat_template.jinja").write_text("New")
    for number, config in enumerate([{}, {"chat_template": "Old"}]):
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
        model_folder.stage(folder, Path(f"staged{number}"))
        staged = json.loads(Path(f"staged{number}/tokenizer_config.json").read_text())
        assert staged["chat_template"] == [{"name": "default", "template": "New"}]


def test_a_missing_shard_is_named(folder):
    (folder / "model.safetensors").rename(folder / "a.safetensors")
    index = {"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}}
    (folder / model_folder.INDEX).write_text(json.dumps(index))
    with pytest.raises(InputError, match=r"lacks b\.safetensors"):
        pull.pull("own", tiny.quietly)


def test_a_copy_of_a_preset_goes_to_llama_cpps_converter(monkeypatch):
    def refuse(progress):
        raise InputError("no torch")

    monkeypatch.setattr(llama_converter, "fetch", refuse)
    source = pull.unquantised(need_model("smollm2-135m"), tiny.quietly).folder
    model_folder.stage(source, Path("copy"))
    with pytest.raises(InputError, match="no torch"):
        pull.pull("copy", tiny.quietly)


def test_the_drafts_of_a_killed_process_go_before_the_next_are_written():
    Path("models/drafts/old").mkdir(parents=True)
    Path("models/drafts/old/BF16.gguf").write_text("half")
    with drafts.folder(Path("models")) as scratch:
        assert not list(Path("models").rglob("*.gguf"))
        (scratch / "BF16.gguf").write_text("whole")
    assert not Path("models/drafts").exists()


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left"), InputError("9 requested and 2 written")]
)
def test_a_full_disk_is_named_and_leaves_no_draft(folder, cache, monkeypatch, error):
    def convert(source, target):
        target.write_text("half")
        raise error

    monkeypatch.setattr(llama_converter, "fetch", tiny.quietly)
    monkeypatch.setattr(llama_converter, "convert", convert)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    with pytest.raises(InputError, match=r"disk.* full"):
        pull.pull("own", tiny.quietly)
    assert not list(cache.rglob("*.gguf"))


def write_gguf(path, change=0.0):
    """A Llama's layer in float32. A merged LoRA has moved one matrix by `change` of its size."""
    rng = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama")
    for name in ("context_length", "embedding_length", "feed_forward_length"):
        getattr(writer, f"add_{name}")(256)
    writer.add_block_count(1)
    writer.add_head_count(2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tensor("blk.0.attn_norm.weight", np.ones(256, np.float32))
    for name in ("attn_k", "attn_v", "ffn_up", "attn_q"):
        values = rng.normal(size=(256, 256))
        if name == "attn_q":
            values += change * rng.normal(size=(256, 4)) @ rng.normal(size=(4, 256)) / 2
        writer.add_tensor(f"blk.0.{name}.weight", (values / 50).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(path)


@pytest.mark.parametrize(
    ("quant", "change"),
    [("BF16", 0.01), ("Q8_0", 0.01), ("Q6_K", 0.02), ("Q4_K_M", 0.06), ("Q4_0", 0.06)],
)
def test_a_lora_fits_its_base_but_no_merged_fine_tune_of_it(cache, quant, change):
    base = write_gguf("base.gguf")
    merged = write_gguf("merged.gguf", change)
    assert lora.fingerprint(base) == lora.fingerprint(merged)
    lora.write(Path("lora.gguf"), {}, 8, {}, base)
    native.quantise(base, Path("small.gguf"), quant)
    native.quantise(merged, Path("other.gguf"), quant)
    lora.check(Path("lora.gguf"), Path("small.gguf"))
    with pytest.raises(InputError, match="trained on another model"):
        lora.check(Path("lora.gguf"), Path("other.gguf"))


def test_a_stored_lora_without_samples_is_still_known_by_the_norms(cache, monkeypatch):
    base = write_gguf("base.gguf")
    with monkeypatch.context() as earlier:
        earlier.setattr(lora, "_samples", lambda model: "")  # an empty text is not written
        lora.write(Path("lora.gguf"), {}, 8, {}, base)
    assert lora.BASE_SAMPLES not in gguf.GGUFReader("lora.gguf").fields
    lora.check(Path("lora.gguf"), base)
    monkeypatch.setattr(lora, "fingerprint", lambda model: "other norms")
    with pytest.raises(InputError, match="trained on another model"):
        lora.check(Path("lora.gguf"), base)


@pytest.mark.parametrize("name", ["peft", "peft/adapter_model.safetensors"])
def test_pefts_adapter_is_refused_without_its_config(cache, name):
    Path("peft").mkdir()
    Path("peft/adapter_model.safetensors").touch()
    with pytest.raises(InputError, match=r"peft has no adapter_config"):
        Models().digest(ModelSettings(model=str(write_gguf("base.gguf")), lora=name))
