"""A baseline: the same prompts through `Llama.create_completion`, a rollout at a time."""

from unittest.mock import patch

from envlab.bench._baseline import ACTION_TOKENS, UNTRUNCATED, Baseline
from envlab.llm import devices, files, native
from envlab.llm.library import llama
from envlab.llm.model import ModelSettings, Request


class Plain(Baseline):
    """Keeps llama-cpp-python's own prefix cache, and its defaults but for plain sampling."""

    parallel = 1

    def __init__(self, settings: ModelSettings) -> None:
        threads = devices.threads(settings.threads)
        self.context = settings.context
        # `Llama` has no argument that chooses the kernels.
        with patch("llama_cpp.llama_cpp.llama_model_default_params", native.model_params):
            self.llama = llama.Llama(
                str(files.locate(settings.model)),
                n_ctx=settings.context,
                n_threads=threads,
                n_threads_batch=threads,
                n_gpu_layers=-1,
                verbose=False,
            )

    def count(self, text: str) -> int:
        return len(self.llama.tokenize(text.encode(), add_bos=False))

    def thought(self, prompt: str, request: Request) -> str:
        ends = {self.llama.token_eos(): -1e9, 0: -1e9}
        return self._text(prompt, request, max_tokens=request.think, logit_bias=ends)

    def action(self, prompt: str, request: Request, grammar: str) -> str:
        parsed = llama.llama_grammar.LlamaGrammar.from_string(grammar, verbose=False)
        return self._text(prompt, request, max_tokens=ACTION_TOKENS, grammar=parsed, stop="\n")

    def close(self) -> None:
        self.llama.close()

    def _text(self, prompt: str, request: Request, **form: object) -> str:
        plain = {"temperature": request.temperature, **UNTRUNCATED}
        done = self.llama.create_completion(prompt, seed=request.seed, **plain, **form)  # type: ignore[arg-type]
        assert isinstance(done, dict)
        return done["choices"][0]["text"]
