"""The installer and the extras, with real pip on wheels that are made here."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile
from argparse import Namespace
from pathlib import Path

import pytest

from envlab import InputError
from envlab.cli import app
from envlab.core import cuda, extras
from envlab.llm import llama_source
from envlab.recipe import requirements
from tests import simulated
from tests.needs import need, need_model
from tests.pilot import opened
from tests.support import ROOT, envlab

spec = importlib.util.spec_from_file_location("base", ROOT / "install/base.py")
spec.loader.exec_module(base := importlib.util.module_from_spec(spec))


def wheel(name, version, files):
    Path("wheels").mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(f"wheels/{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)


@pytest.fixture
def ray_is_tiny(monkeypatch):
    """pip sees one package, which stands for the extra `ray`, and installs it into `site`."""
    wheel("tiny_ray", "1.0", {"tiny_ray.py": ""})
    monkeypatch.setattr(extras.metadata, "requires", lambda _: ['tiny_ray; extra == "ray"'])
    for name, value in {"NO_INDEX": "1", "FIND_LINKS": "wheels", "TARGET": "site"}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    return Path("site/tiny_ray.py")


def test_the_extras_are_those_of_the_project():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    optional = declared["optional-dependencies"]
    assert set(extras.EXTRAS) == set(optional) - {"test", "dev"}
    assert extras.packages("alfworld") == optional["alfworld"]
    assert "There are: alfworld" in envlab("install", "alfword", code=2)


@pytest.mark.parametrize(("terminal", "agrees"), [(True, True), (True, False), (False, True)])
def test_a_missing_extra_is_installed_only_with_consent(terminal, agrees, ray_is_tiny, monkeypatch):
    def command(*args, **kwargs):
        raise extras.missing_extra("Ray", "ray")

    again = []
    monkeypatch.setattr(app, "app", command)
    monkeypatch.setattr(app.signal, "signal", lambda *_: None)
    monkeypatch.setattr(app.typer, "confirm", lambda question: agrees and "tiny_ray" in question)
    monkeypatch.setattr(os, "execv", lambda *started: again.append(started))
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: terminal)
    with pytest.raises(SystemExit):
        app.main()
    assert ray_is_tiny.exists() == (terminal and agrees)
    assert again == [(sys.executable, sys.orig_argv)] * (terminal and agrees)


def test_a_failed_installation_names_pips_reason(ray_is_tiny):
    shutil.rmtree("wheels")
    with pytest.raises(InputError, match=r"could not install ray.*tiny_ray"):
        extras.install("ray")


async def test_the_start_screen_installs_an_extra_on_a_key(ray_is_tiny, monkeypatch):
    def problems(recipe):
        return [] if ray_is_tiny.exists() else [str(extras.missing_extra("Ray", "ray"))]

    need_model("smollm2-360m")
    monkeypatch.setattr(requirements, "problems", problems)
    async with opened(None) as user:
        await user.sees("Run `envlab install ray`. Or press i.")
        await user.press("i", "Nothing is missing")
        await user.sees("Memory")  # the estimate, whose process must end with the test


def test_a_wheel_is_taken_only_where_a_build_would_be_no_faster(monkeypatch):
    monkeypatch.setattr(base.platform, "system", lambda: "Linux")
    assert base.fitting_wheel({"avx", "avx2"}) == "cpu"
    assert base.fitting_wheel({"avx2", "avx512f"}) is None
    assert base.fitting_wheel({"avx"}) is None


@pytest.mark.parametrize(
    ("cards", "llama", "torch"),
    [
        (["RTX 5090, 595.10, 12.0"], "130", "130"),
        (["RTX 4090, 570.86.10, 8.9"], "125", "126"),
        (["RTX 3090, 535.183.01, 8.6"], "122", "126"),
        (["RTX 5090, 570.86.10, 12.0"], "125", None),
        (["RTX 4090, 580.65, 8.9", "GTX 1080, Ti, 580.65, 6.1"], "125", "126"),
        (["Tesla T4, 470.82, 7.5"], "118", None),
        (["GTX 980, 550.1, 5.2"], None, "126"),
    ],
)
def test_the_builds_fit_the_driver_and_the_oldest_card(monkeypatch, cards, llama, torch):
    simulated.driver(monkeypatch, *cards)
    assert (cuda.card().llama_build, cuda.card().torch_build) == (llama, torch)


@pytest.mark.parametrize(
    ("driver", "sees", "builds"),
    [
        ("550.1", [True], ["cu126"]),
        ("580.1", [True], [""]),
        ("580.1", [False, True], ["", "cu130"]),
    ],
)
def test_torch_is_installed_for_the_driver_and_checked(monkeypatch, driver, sees, builds):
    commands = []
    simulated.driver(monkeypatch, f"RTX 4090, {driver}, 8.9")
    monkeypatch.setattr(extras, "run_program", lambda failure, *words: commands.append(words))
    monkeypatch.setattr(extras, "_torch_sees_card", iter(sees).__next__)
    extras.install("train")
    assert ["".join(re.findall(r"torch==[\d.]+\+(\w+)", str(own))) for own in commands] == builds
    assert f"torch=={extras.TORCH}\n" in extras.CONSTRAINTS.read_text()
    monkeypatch.setattr(extras, "_torch_sees_card", lambda: False)
    with pytest.raises(InputError, match="does not see the RTX 4090"):
        extras.install("train")


@pytest.mark.parametrize(
    ("toolkit", "compiles", "built"),
    [(12, True, ["cuda"]), (12, False, ["cuda", ""]), (13, True, [""]), (None, True, [""])],
)
def test_with_no_wheel_a_card_gets_a_compile_that_its_driver_runs_or_else_the_cpu(
    monkeypatch, capsys, toolkit, compiles, built
):
    def compile_llama(options, cached):
        asked.append(options)
        return "" if compiles or not options else "nvcc fatal\n"

    asked = []
    simulated.driver(monkeypatch, "RTX 4090, 570.1, 8.9")
    (nvcc := Path("nvcc").resolve()).write_text(f"#!/bin/sh\necho tools, release {toolkit}.8")
    nvcc.chmod(0o755)
    monkeypatch.setattr(base, "compile_llama", compile_llama)
    monkeypatch.setattr(base, "kept_if_it_works", lambda on_gpu: True)
    base.install_llama(Namespace(wheels="", gpu=False, nvcc=toolkit and str(nvcc), cuda="cuda"))
    assert asked == built and ("runs CUDA 12" in capsys.readouterr().out) == (built[-1] == "")


def test_a_wheel_stays_only_if_it_is_there_loads_and_sees_the_card():
    def installs(arguments=""):
        code = f"import base; print(base.install_wheel('wheels', {arguments}))"
        env = {"PYTHONPATH": str(ROOT / "install"), "PIP_CONFIG_FILE": os.devnull}
        env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "wheels"}
        said = subprocess.check_output(["env/bin/python", "-Bc", code], env=env, text=True)
        assert (said == "True\n") == any(Path("env").glob("lib/*/*/llama_cpp/lib/*"))
        return said == "True\n"

    def library(source, name, *options):
        command = [
            "cc",
            "-shared",
            "-xc",
            "-",
            "-xnone",
            *options,
            f"-Wl,-soname,{name}",
            f"-o{name}",
        ]
        subprocess.run(command, input=source, text=True, check=True)
        return Path(name).read_bytes()

    need(shutil.which("cc"), "cc is not on PATH")
    venv.create("env", with_pip=True)
    assert not installs()
    runtime = library("int cards(void) { return 0; }", "libcudart.so.99")
    wheel("runtime", "1", {"nvidia/cuda_runtime/lib/libcudart.so.99": runtime})
    source = "int cards(void); void llama_backend_init() {}"
    source += "_Bool llama_supports_gpu_offload() { return cards(); }"
    built = library(source, "libllama.so", "libcudart.so.99")
    wheel("llama_cpp_python", llama_source.VERSION, {"llama_cpp/lib/libllama.so": built})
    assert not installs()  # nothing has CUDA's runtime
    assert not installs("('runtime',), on_gpu=True")
    assert installs("('runtime',)")
