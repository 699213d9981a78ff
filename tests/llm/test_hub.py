"""What is downloaded from the hub, and what its failures and its progress look like."""

import json
import logging
from pathlib import Path
from types import SimpleNamespace

import httpx2
import huggingface_hub
import pytest
from huggingface_hub.utils import hf_raise_for_status

from envlab import InputError
from envlab.llm import hub, llama_converter, pull
from tests import tiny


def test_the_shards_are_those_that_the_index_names(monkeypatch):
    def download(repo, file, progress):
        fetched.append(file)
        Path(file).parent.mkdir(exist_ok=True)
        Path(file).write_text(json.dumps({"weight_map": {"a": shard, "b": shard}}))
        return Path(file)

    fetched = []
    shard = "model.safetensors-00001-of-00001.safetensors"
    wanted = ["config.json", "model.safetensors.index.json", "additional_chat_templates/a.jinja"]
    others = ["consolidated.safetensors", "onnx/config.json", "modeling.py"]
    monkeypatch.setattr(hub, "listing", lambda repo: [*wanted, shard, *others])
    monkeypatch.setattr(hub, "cached_folder", lambda repo: None)
    monkeypatch.setattr(hub, "download", download)
    monkeypatch.setattr(llama_converter, "fetch", tiny.quietly)
    pull.download("owner/repo", tiny.quietly)
    assert set(fetched) == {*wanted, shard}


@pytest.mark.parametrize(
    ("status", "headers", "said"),
    [
        (401, {"X-Error-Code": "GatedRepo"}, "gated.*page of owner/repo.*hf auth login"),
        (404, {"X-Error-Code": "RepoNotFound"}, "Check its name.*hf auth login"),
        (404, {"X-Error-Code": "EntryNotFound"}, "has no such file"),
        (403, {"X-Error-Message": "This token lacks a right"}, "This token lacks a right"),
    ],
)
def test_a_refusal_gives_its_reason(monkeypatch, status, headers, said):
    def refuse(*args, **kwargs):
        request = httpx2.Request("GET", "http://127.0.0.1/owner/repo/resolve/main/config.json")
        hf_raise_for_status(httpx2.Response(status, headers=headers, request=request))

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(InputError, match=said):
        hub.download("owner/repo", "config.json", tiny.quietly)


def test_a_xet_download_is_one_bar_that_only_rises(monkeypatch):
    from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter

    def download(repo, file, local_dir, tqdm_class):
        with XetDownloadProgressReporter(
            reconstruction_desc=file, total=100, log_level=logging.INFO, tqdm_class=tqdm_class
        ) as reporter:
            for received, written in ((50, 10), (70, 60), (80, 100)):
                report = SimpleNamespace(
                    total_bytes=100,
                    total_bytes_completed=written,
                    total_transfer_bytes_completed=received,
                    total_bytes_completion_rate=1,
                    total_transfer_bytes_completion_rate=1,
                )
                reporter.update_progress(report)
                reporter.transfer_bar.refresh()
                reporter.reconstruction_bar.refresh()
        return file

    shown = []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    hub.download("owner/repo", "m.gguf", lambda what, done, total: shown.append(done))
    assert shown == sorted(shown) and set(shown) == {0, 10, 60, 100}
