"""Builds the images that these tests lack, with no registry. `.ci/docker` runs it."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from envlab.runtime import engine, images, placement
from envlab.runtime.images import Image
from envlab.runtime.settings import BenchmarkSettings
from tests.serving import generate

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
BASE = "envlab-test/base"
WHEELS = "envlab-test/wheels"  # the base, on which pip needs no network and no compiler
OPENENV = "envlab-test/openenv"  # the server that `openenv init` generates
RELEASES = "envlab-test/{task}"
PYTHON = "3.11"  # the base's


def pip(*words):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *words], check=True)


def build(dockerfile, context, tag):
    print(f"Building {tag}", file=sys.stderr)
    shutil.copy(HERE / dockerfile, Path(context, "Dockerfile"))
    engine.client().images.build(path=context, tag=tag, network_mode="none", forcerm=True)


def build_wheels():
    wanted = ["alfworld==0.4.2", "textworld==1.8.0", "gymnasium", "jinja2", "pydantic"]
    with tempfile.TemporaryDirectory() as context:
        pip("wheel", "--wheel-dir", f"{context}/wheels", *wanted)
        build("wheels.Dockerfile", context, WHEELS)


def build_adapters():
    """The product's own Dockerfiles, on bases made here."""
    wanted = {
        Image.built_in(ROOT / "adapters/spreadsheetbench"): BASE,
        **{
            placement.needed(BenchmarkSettings(name=name, runtime="container"), list)[0]: WHEELS
            for name in ("alfworld", "toy24")
        },
    }
    for image in images.missing(wanted):
        if images.missing([Image(wanted[image])]):
            build_wheels()
        print(f"Building {image.name}", file=sys.stderr)
        images.fetch(image, lambda *_: None, base=wanted[image], network="host")


def build_openenv():
    """Without Gradio, which only its web page needs."""
    if images.missing([Image(OPENENV)]):
        with tempfile.TemporaryDirectory() as context:
            generate(context)
            into = ["install", "-c", ROOT / "constraints.txt", "--target", f"{context}/packages"]
            pip(*into, "fastapi", "fastmcp", "requests", "uvicorn", "websockets")
            pip(*into, "--no-deps", "openenv")
            build("openenv.Dockerfile", context, OPENENV)


def build_release(release, tag):
    name = release["project"]
    with tempfile.TemporaryDirectory() as context:
        wanted = f"{name}=={release['version']}"
        pip("download", "--no-deps", "--no-binary", name, "--dest", context, wanted)
        (archive,) = Path(context).iterdir()
        if hashlib.sha256(archive.read_bytes()).hexdigest() != release["sha256"]:
            sys.exit(f"{archive.name} does not have the checksum in sdists.json.")
        archive.rename(Path(context, "release.tar.gz"))
        pip("wheel", "--wheel-dir", f"{context}/wheels", "pytest", *release["requirements"])
        build("release.Dockerfile", context, tag)


def build_instances(sdists):
    """A release stands in for an instance's commit, so scores on these are not official."""
    for task, release in json.loads(sdists.read_text(encoding="utf-8")).items():
        name = RELEASES.format(task=task)
        if release["python"] == PYTHON and images.missing([Image(name)]):
            shared = f"envlab-test/{release['project'].lower()}:{release['version']}"
            if images.missing([Image(shared)]):
                build_release(release, shared)
            engine.client().api.tag(shared, name)


if __name__ == "__main__":
    build_adapters()
    build_openenv()
    if data := os.environ.get("ENVLAB_TEST_DATA"):
        build_instances(Path(data, "swebench_verified/sdists.json"))
