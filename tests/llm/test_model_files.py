"""Model names, split files, the user's own GGUFs, and the plan of memory."""

import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path, PurePosixPath

import gguf
import numpy as np
import pytest

from envlab import InputError, load_recipe
from envlab.learners.grpo.settings import TrainSettings
from envlab.llm import (
    devices,
    discovery,
    filenames,
    files,
    hub,
    llama_source,
    memory,
    native,
    pull,
)
from envlab.llm.engine import Engine
from envlab.llm.lora import fingerprint
from envlab.llm.model import ModelSettings, Request
from envlab.lora import footprint
from envlab.rollout.policy import PolicySettings
from tests import tiny
from tests.needs import need, need_model
from tests.support import ROOT, envlab

GB = 2**30


@pytest.fixture
def repository(monkeypatch, tmp_path):
    """A folder that stands for the hub's owner/repo, and an empty cache."""

    def download(repo, file, progress, folder):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(root / file, folder / file)

    (root := tmp_path / "hub").mkdir()
    monkeypatch.setattr(files, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr(hub, "cache", lambda: tmp_path / "hf")
    monkeypatch.setattr(hub, "download", download)
    monkeypatch.setattr(
        hub, "listing", lambda repo: [str(p.relative_to(root)) for p in root.rglob("*")]
    )
    return root


@pytest.fixture
def whole():
    return tiny.gguf("qwen3")


@pytest.fixture
def split(whole, repository):
    need(shutil.which("llama-gguf-split"), "llama-gguf-split is not on PATH")
    (repository / "Q4").mkdir()
    command = [
        "llama-gguf-split",
        "--split-max-tensors",
        "20",
        whole,
        repository / "Q4/m-UD-Q4_K_M",
    ]
    subprocess.run(command, check=True, capture_output=True)
    return sorted(repository.rglob("*.gguf"))


def says(model):
    with closing(Engine(ModelSettings(model=str(model), threads=1))) as engine:
        return engine.complete(Request("Once", max_tokens=8, temperature=0)).text


def test_a_split_model_is_pulled_by_its_tag_and_is_the_whole_one(whole, split, repository):
    for decoy in ("mmproj-Q4_K_M.gguf", "m-IQ4_K_M.gguf", "m-BF16.gguf"):
        (repository / decoy).write_text("other")
    name = "owner/repo:q4_k_m"
    assert len(split) == 3 and not files.on_disk(name)
    first = pull.pull(name, tiny.quietly)
    assert first.name == split[0].name and says(name) == says(split[2]) == says(whole)
    assert fingerprint(first) == fingerprint(whole)
    before = files.digest(first)
    (last := filenames.parts(first)[2]).write_bytes(split[2].read_bytes()[:-1] + b"x")
    assert files.digest(first) != before
    last.unlink()
    with pytest.raises(InputError, match=r"00003-of-00003\.gguf is missing"):
        files.locate(str(first))
    assert not files.on_disk(name) and files.digest(pull.pull(name, tiny.quietly)) == before


def test_rollouts_that_start_together_read_a_model_once(repository):
    def compute():
        calls.append(None)
        time.sleep(0.1)
        return "value"

    calls = []
    (model := repository / "model.gguf").touch()
    with ThreadPoolExecutor(8) as pool:
        found = set(pool.map(lambda _: files.remembered("fact", model, compute), range(8)))
    assert (found, len(calls)) == ({"value"}, 1)


@pytest.mark.parametrize("name", ["owner/repo", "owner/repo:F16"])
def test_a_tag_that_is_missing_or_wrong_is_answered_with_the_files(repository, name):
    (repository / "m-BF16.gguf").touch()
    with pytest.raises(InputError, match=r"It holds m-BF16\.gguf"):
        pull.pull(name, tiny.quietly)


def test_split_links_in_the_hubs_cache_need_no_download_and_stay_linked(split, tmp_path):
    (folder := tmp_path / "hf/models--owner--repo/snapshots/abc").mkdir(parents=True)
    for number, part in enumerate(split):
        (folder / part.name).symlink_to(part.rename(tmp_path / f"blob{number}"))
    named = load_recipe("demo", [f"policy.model={folder / split[0].name}"]).policy.model
    assert says("owner/repo:Q4_K_M") == says(named)


def test_companions_and_later_parts_are_no_models():
    names = "a.GGUF", "a-00001-of-00002.gguf", "a-00002-of-00002.gguf", "mmproj-a.gguf", "a.bin"
    assert [filenames.is_model(PurePosixPath(name)) for name in names] == [1, 1, 0, 0, 0]


def test_a_folder_is_converted_and_an_unknown_architecture_is_named():
    shutil.copytree(tiny.folder("qwen3"), "own")
    config = json.loads((path := Path("own/config.json")).read_text())
    path.write_text(json.dumps(config | {"architectures": ["NovelForCausalLM"]}))
    assert "NovelForCausalLM is not supported" in envlab("models", "pull", "own", code=2)
    assert says(pull.pull(str(tiny.folder("qwen3")), tiny.quietly))


def test_the_converter_is_that_of_the_installed_llama_cpp():
    assert llama_source.VERSION == native.VERSION


@pytest.fixture
def home(monkeypatch, tmp_path):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(hub, "cache", lambda: tmp_path / "hf")
    monkeypatch.setattr(discovery, "OLLAMA_SERVICE", tmp_path / "none")
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "llama"))
    monkeypatch.delenv("OLLAMA_MODELS", raising=False)
    for name in (
        "hf/models--o--r/snapshots/1/a-Q8_0.gguf",
        "hf/models--o--r/snapshots/1/half-00001-of-00002.gguf",
        "llama/o_r_b.gguf",
        ".lmstudio/models/o/r/[c].gguf",
        ".lmstudio/models/o/r/mmproj-c.gguf",
        ".ollama/models/manifests/host/library/broken/latest",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("GGUF")
    return tmp_path


def test_whole_models_are_found_in_each_programs_folder(home):
    assert [(one.program, one.name) for one in discovery.models()] == [
        ("Hugging Face", "a-Q8_0.gguf"),
        ("llama.cpp", "o_r_b.gguf"),
        ("LM Studio", "[c].gguf"),
    ]


async def test_the_start_screen_offers_them(home):
    from envlab.tui.app import Lab

    async with (app := Lab(None)).run_test(size=(100, 32)) as pilot:
        start = app.screen
        await pilot.press("m")
        while app.screen is start:
            await pilot.pause()
        await pilot.press("j", "j", "enter")
        await pilot.pause()
        recipe = start._recipe("demo")
    assert (
        recipe.policy.model == recipe.designer.model == str(home / ".lmstudio/models/o/r/[c].gguf")
    )
    assert recipe.designer.context == recipe.policy.context


@pytest.mark.parametrize("kind", [ModelSettings, PolicySettings])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_the_planned_cache_is_what_llama_cpp_then_takes(family, kind):
    role = kind(model=str(tiny.gguf(family)), context=3000, threads=1)
    with closing(Engine(role)) as engine:
        taken = engine.native.sizes.cache + engine.native.sizes.compute
    assert memory.plan([role]).layouts[role].cache == pytest.approx(taken, rel=0.25)


@pytest.fixture(scope="module")
def qwen3_8b(tmp_path_factory):
    """The header of Qwen3-8B in Q4_K, over a file of holes."""
    path, width, inner, size = tmp_path_factory.mktemp("paper") / "8b.gguf", 4096, 12288, 151_936
    writer = gguf.GGUFWriter(path, "qwen3")
    sizes = {"block_count": 36, "context_length": 40960, "embedding_length": width}
    sizes |= {"feed_forward_length": inner, "head_count": 32, "head_count_kv": 8}
    sizes |= {"layer_norm_rms_eps": 1e-6, "vocab_size": size, "tokenizer_model": "none"}
    for name, value in sizes.items():
        getattr(writer, f"add_{name}")(value)
    layer = {"attn_q": (width, width), "attn_k": (1024, width), "attn_v": (1024, width)}
    layer |= {"attn_output": (width, width), "attn_norm": (width,), "ffn_norm": (width,)}
    layer |= {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    layer |= {"attn_q_norm": (128,), "attn_k_norm": (128,)}
    shapes = {"token_embd": (size, width), "output": (size, width), "output_norm": (width,)}
    shapes |= {f"blk.{n}.{name}": shape for n in range(36) for name, shape in layer.items()}
    total, kinds = 0, gguf.GGMLQuantizationType
    for name, shape in shapes.items():
        kind, each = (kinds.Q4_K, 144 / 256) if len(shape) > 1 else (kinds.F32, 4)
        total += (length := int(np.prod(shape) * each))
        writer.add_tensor_info(f"{name}.weight", shape, np.dtype(np.float32), length, kind)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_ti_data_to_file()
    writer.close()
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size + 32 + total)
    return path


def on_a_card(monkeypatch, gigabytes, *roles):
    monkeypatch.setattr(devices, "gpus", lambda: [devices.Device("card", 1, int(gigabytes * GB))])
    return memory.plan(roles)


def test_a_cache_for_each_rollout_is_for_long_prompts_on_a_cpu(whole, qwen3_8b, monkeypatch):
    def layout(model=whole, kind=PolicySettings, **settings):
        role = kind(model=str(model), **settings)
        return memory.plan([role]).layouts[role]

    monkeypatch.setattr(devices, "gpus", list)
    separate = layout()
    assert (separate.separate, separate.contexts, separate.sequences) == (True, 10, 10)
    assert separate.smaller() == layout(think=8) == layout(kind=ModelSettings)
    others = layout(context=1500), layout(qwen3_8b), layout(tiny.gguf("gemma")), layout(think=8)
    assert [(one.separate, one.contexts) for one in others] == [(False, 4)] * 4
    monkeypatch.setattr(devices, "gpus", lambda: [devices.Device("card", 1, 24 * GB)])
    assert not layout().separate


def test_cache_goes_first_then_the_models_take_turns_and_only_then_layers(qwen3_8b, monkeypatch):
    Path("other.gguf").symlink_to(qwen3_8b)
    policy, designer = (ModelSettings(model=str(m), context=8192) for m in (qwen3_8b, "other.gguf"))

    def planned(gigabytes):
        plan = on_a_card(monkeypatch, gigabytes, policy, designer)
        one, other = plan.layouts.values()
        assert plan.fits
        return one.contexts, one.parallel, other.contexts, plan.swaps, one.gpu_layers == 37

    assert memory.costs(qwen3_8b).cell == 36 * 2 * 1024 * 2
    assert planned(48) == (8, 32, 8, False, True)
    assert planned(24) == (8, 32, 2, False, True)
    assert planned(16) == (4, 4, 1, False, True)
    assert planned(8) == (2, 2, 2, True, True)
    assert planned(4) == (1, 1, 1, True, False)


def test_training_qwen3_8b_fits_a_24_gb_card_on_paper(qwen3_8b):
    shape = footprint.Shape.of(qwen3_8b)
    assert round(shape.parameters / 1e9, 2) == 8.19
    assert (
        16 * GB < footprint.needed(shape, TrainSettings(rank=16), 4096, 2) < memory.USABLE * 24 * GB
    )


def test_doctor_prints_a_recipes_plan():
    model = f"--set=policy.model={need_model('smollm2-135m')}"
    checks = {c["name"]: c for c in envlab("doctor", "demo", model, "--json")["checks"]}
    assert "4 × 1500 tokens" in checks["policy"]["detail"] and checks["memory"]["ok"]
    assert "pull o/r:Q4_0" in envlab("doctor", "demo", "--set=designer.model=o/r:Q4_0", code=1)


def test_make_gpu_finds_a_toolkit_off_the_path_or_stops():
    def make(*settings):
        command = [shutil.which("make"), "-n", "-C", ROOT, "gpu", "METAL=", *settings]
        done = subprocess.run(command, env={"PATH": "/none"}, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    need(shutil.which("make"), "make is not on PATH")
    code, said = make(f"TOOLKITS={Path.cwd()}/cuda-*")
    assert code and "CUDA_HOME" in said
    Path("cuda-13/bin").mkdir(parents=True), Path("cuda-13/bin/nvcc").touch()
    code, said = make(f"TOOLKITS={Path.cwd()}/cuda-*")
    assert (
        not code and f"-DGGML_CUDA=on -DCMAKE_CUDA_COMPILER={Path.cwd()}/cuda-13/bin/nvcc" in said
    )
