"""Model names, split files, the user's own GGUFs, and the plan of memory."""

import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path, PurePosixPath

import pytest

from envlab import InputError, load_recipe
from envlab.llm import (
    discovery,
    filenames,
    files,
    hub,
    llama_source,
    native,
    pull,
)
from envlab.llm.engine import Engine
from envlab.llm.lora import fingerprint
from envlab.llm.model import ModelSettings, Request
from tests import tiny
from tests.needs import need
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
