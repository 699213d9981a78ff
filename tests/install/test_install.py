"""The installer and the extras, with real pip on wheels that are made here."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

from envlab import InputError
from envlab.cli import app
from envlab.core import extras
from envlab.llm import llama_source
from envlab.recipe import requirements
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
    assert base.fitting_wheel(None, {"avx", "avx2"}) == "cpu"
    assert base.fitting_wheel(None, {"avx2", "avx512f"}) is None
    assert base.fitting_wheel(None, {"avx"}) is None
    (nvcc := Path("nvcc").resolve()).write_text("#!/bin/sh\necho tools, release 12.4, V12.4.131")
    nvcc.chmod(0o755)
    assert base.fitting_wheel(str(nvcc), set()) == "cu124"


def test_a_wheel_stays_only_if_it_is_there_and_loads():
    def installs():
        code = "import base; print(base.install_wheel('wheels'))"
        env = {"PYTHONPATH": str(ROOT / "install"), "PIP_CONFIG_FILE": os.devnull}
        said = subprocess.check_output(["env/bin/python", "-Bc", code], env=env, text=True)
        assert (said == "True\n") == any(Path("env").glob("lib/*/*/llama_cpp/lib/*"))
        return said == "True\n"

    need(shutil.which("cc"), "cc is not on PATH")
    venv.create("env", with_pip=True)
    assert not installs()
    for source, loads in (("void other(void) {}", False), ("void llama_backend_init() {}", True)):
        subprocess.run(["cc", "-shared", "-xc", "-", "-olib"], input=source, text=True, check=True)
        library = {"llama_cpp/lib/libllama.so": Path("lib").read_bytes()}
        wheel("llama_cpp_python", llama_source.VERSION, library)
        assert installs() == loads
