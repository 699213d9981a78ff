"""A baseline: the same prompts through `llama-server`, with a slot for each rollout."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from functools import lru_cache
from typing import Any

import httpx2

from envlab.bench._baseline import ACTION_TOKENS, UNTRUNCATED, Baseline
from envlab.bench._tools import Tools
from envlab.core.errors import ModelError
from envlab.llm import devices, files, native
from envlab.llm.model import ModelSettings, Request


class NativeServer(Baseline):
    """Starts the server on loopback. `flags` are its options, beyond the sizes."""

    def __init__(self, settings: ModelSettings, tools: Tools, slots: int, flags: str) -> None:
        self.context = settings.context
        self.parallel = slots
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        threads = devices.threads(settings.threads)
        options = f"--host 127.0.0.1 --port {port} -t {threads} -np {slots} {flags} "
        options += f"-c {slots * self.context}"
        options += " --no-repack" * (not native.model_params().use_extra_bufts)
        self.process = subprocess.Popen(
            [tools.folder / "llama-server", "-m", files.locate(settings.model), *options.split()],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | tools.variables,
        )
        self.client = httpx2.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False
        )
        self._count = lru_cache(4096)(
            lambda text: len(self._post("/tokenize", content=text)["tokens"])
        )
        try:
            self._await_start(flags)
        except BaseException:
            self.close()
            raise

    def count(self, text: str) -> int:
        return self._count(text)

    def thought(self, prompt: str, request: Request) -> str:
        return self._text(prompt, request, n_predict=request.think, ignore_eos=True)

    def action(self, prompt: str, request: Request, grammar: str) -> str:
        return self._text(prompt, request, n_predict=ACTION_TOKENS, grammar=grammar, stop=["\n"])

    def close(self) -> None:
        self.client.close()
        self.process.kill()
        self.process.wait()

    def _await_start(self, flags: str) -> None:
        while self.process.poll() is None:
            with suppress(httpx2.TransportError):
                if self.client.get("/health").is_success:
                    return
            time.sleep(0.1)
        raise ModelError(f"llama-server did not start with the options {flags}.")

    def _text(self, prompt: str, request: Request, **form: object) -> str:
        sampling = {"temperature": request.temperature, "seed": request.seed, **UNTRUNCATED}
        answer = self._post("/completion", prompt=prompt, cache_prompt=True, **sampling, **form)
        self.tokens += answer["timings"]["prompt_n"] + answer["timings"]["predicted_n"] - 1
        return str(answer["content"])

    def _post(self, path: str, **body: object) -> Any:
        return self.client.post(path, json=body).raise_for_status().json()
