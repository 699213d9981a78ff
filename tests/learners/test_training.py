"""Training the real 135M model, and its LoRA in llama.cpp."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from envlab import InputError, Session, load_recipe
from envlab.harness.game import Episode
from envlab.learners.grpo.settings import TrainSettings
from envlab.llm import files, lora, native, pull
from envlab.llm.engine import Engine
from envlab.llm.messages import record
from envlab.llm.model import Request
from envlab.llm.models import Models
from envlab.llm.prefixes import Wanted
from envlab.rollout.job import Job
from envlab.rollout.policy import PolicySettings
from envlab.session.learning import LoraTraining
from envlab.store import Arm, Rollout
from tests.learning import evolve
from tests.needs import need, need_model, need_module
from tests.support import LAKE, envlab, thread_ids, until

MODEL = "smollm2-135m"
TEXT = "Row 3, column 2. left: ice, down: wall, right: goal, up: hole.\n>"
SMALL = [
    f"--set={change}"
    for change in (
        *("benchmark.options.size=4", "tasks.limit=1", "tasks.max_steps=3", "policy.examples=0"),
        *("train.group=6", "train.groups=1", "eval.limit=2", "learn.rollouts=6"),
        "eval.questions=0",
        "eval.unconstrained=false",
        'eval.arms=["none", "harnessed"]',
    )
]


@pytest.fixture(scope="module")
def weights():
    need_module("peft")
    return pull.unquantised(need_model(MODEL), lambda *progress: None)


@pytest.fixture(scope="module")
def adapted(weights, tmp_path_factory):
    """With a LoRA that is far from zero, saved as `adapted.file`."""
    import torch

    from envlab.lora.hardware import Hardware
    from envlab.lora.model import LoraModel

    adapted = LoraModel(
        weights, PolicySettings(model=MODEL), TrainSettings(), 0, Hardware("cpu", torch.float32)
    )
    adapted.model.cpu()
    for name, parameter in adapted.model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.05)
    adapted.file = adapted.save(tmp_path_factory.mktemp("lora") / "lora.gguf")
    return adapted


def engine(model, path=None):
    return closing(Engine(PolicySettings(model=str(model), lora=path and str(path), context=512)))


def scored(model, traces, temperature):
    import torch

    from envlab.lora.likelihood import log_probabilities

    return torch.cat(list(log_probabilities(model, traces, temperature)))


def one_step(outcome, reply):
    error = "x" if outcome == "error" else ""
    return Rollout(Episode(LAKE, 0, steps=[None], outcome=outcome, error=error), replies=[reply])


def test_llama_cpp_gives_torchs_logits_and_not_the_base_models(weights, adapted):
    import torch
    from transformers import AutoTokenizer

    def logits(path):
        with engine(weights.gguf, path) as model:
            return model.prefixes.advance([Wanted(tokens)])[0].copy()

    tokens = AutoTokenizer.from_pretrained(weights.folder)(TEXT)["input_ids"]
    with torch.no_grad():
        theirs = adapted.model(torch.tensor([tokens])).logits[0, -1].numpy()
    assert np.abs(logits(adapted.file) - theirs).max() < 0.15
    assert np.abs(logits(None) - theirs).max() > 1


def test_every_projection_gets_a_lora(adapted):
    assert len(adapted.places) == 30 * 7


def test_the_loss_sees_each_token_under_the_constraint_that_it_was_sampled_under(weights, adapted):

    choices = ("left", "go up", "go down 1", "go down 10")
    schema = record(way={"enum": ["left", "right"]}, steps={"type": "integer", "maximum": 99})
    requests = [Request(TEXT, choices, seed=seed) for seed in range(3)]
    requests += [
        Request(TEXT, choices, think=3),
        Request([{"role": "user", "content": TEXT}], schema=schema),
    ]
    with engine(weights.gguf, adapted.file) as model:
        traces = [model.complete(replace(request, traced=True)).trace for request in requests]
    sampled = [choice.log_probability for trace in traces for choice in trace.choices]
    computed = scored(adapted.model, traces, 0.7).detach().numpy()
    assert len(sampled) > 8 and np.abs(computed - sampled).max() < 0.1
    assert all(c.token == t.tokens[c.position] for t in traces for c in t.choices)


def test_a_tree_gives_each_labels_own_loss_over_the_whole_vocabulary(weights, adapted):
    import torch

    from envlab.lora import footprint, supervised

    prompts = [TEXT * 7, TEXT * 7 + " stay\n" + TEXT * 6]
    with engine(weights.gguf) as model:
        asked = [Request(p, ("go up", "stay"), dictated="go up", traced=True) for p in prompts]
        traces = [model.complete(request).trace for request in asked]
    assert len(traces[0].tokens) > footprint.BLOCK and [len(t.choices) for t in traces] == [3, 3]
    expected = []
    with torch.no_grad():
        for trace in traces:
            scores = adapted.model(torch.tensor([list(trace.tokens)])).logits[0].log_softmax(1)
            expected.append(-sum(float(scores[c.position - 1, c.token]) for c in trace.choices))
    assert supervised.imitate(adapted.model, traces) == pytest.approx(expected, abs=1e-3)


def gradient_of(adapted, work):
    import torch

    adapted.model.zero_grad()
    work()
    found = [p.grad.flatten() for p in adapted.model.parameters() if p.grad is not None]
    return torch.cat(found) if found else None


def labels(weights):
    with engine(weights.gguf) as model:
        requests = [Request(TEXT, dictated=text, traced=True) for text in ("go up", "stay here")]
        return [model.complete(request).trace for request in requests]


def test_long_batches_are_split_and_give_the_same_gradient(weights, adapted, monkeypatch):
    from envlab.lora import supervised
    from envlab.lora.footprint import PASS_SIZES

    imitate = partial(supervised.imitate, adapted.model, labels(weights))
    whole = gradient_of(adapted, imitate)
    imitate = partial(imitate, PASS_SIZES[-1])
    assert (gradient_of(adapted, imitate) - whole).norm() < 0.001 * whole.norm()
    monkeypatch.setattr(supervised, "KNOWN", 1000)
    assert gradient_of(adapted, imitate) is None


def test_rehearsal_draws_the_model_back_to_its_base(weights, adapted):
    import torch

    from envlab.lora import supervised
    from envlab.lora.likelihood import logits
    from envlab.lora.tree import trees

    @torch.no_grad()
    def divergence():
        [tree] = trees(adapted.model, traces)
        now = logits(adapted.model, tree.hidden(adapted.model)).log_softmax(1)
        base = logits(adapted.model, original).log_softmax(1)
        return float((base.exp() * (base - now)).sum())

    traces = labels(weights)
    original = adapted.original_states(traces)
    before = divergence()
    adapted.model.zero_grad()
    supervised.rehearse(adapted.model, traces, original, 1.0)
    adapted.step(adapted.orthogonal_optimizer(1e-4))
    assert 0 < divergence() < 0.9 * before
    adapted.load(adapted.file)


def test_a_win_gains_on_a_loss_and_an_error_counts_as_neither(weights, adapted):
    from envlab.learners.grpo.trainer import update

    def lead():
        scores = scored(adapted.model, [r.trace for r in replies], 0.7)
        return float(scores[0].detach() - scores[1].detach())

    def train(*outcomes):
        rollouts = [one_step(o, reply) for o, reply in zip(outcomes, replies, strict=True)]
        adapted.model.zero_grad()
        update(adapted, adapted.optimizer(3e-4), [rollouts], by_step=False)

    with engine(weights.gguf, adapted.file) as model:
        asked = (Request(TEXT, ("left", "right"), seed=n, traced=True) for n in range(200))
        replies = list({reply.text: reply for reply in map(model.complete, asked)}.values())
    before = lead()
    train("won", "error")
    assert lead() == pytest.approx(before, abs=1e-4)
    train("won", "lost")
    assert lead() > before + 0.05
    adapted.load(adapted.file)
    assert lead() == pytest.approx(before, abs=1e-4)


def test_a_checkpoint_goes_on_as_the_unbroken_run_does(weights, adapted, tmp_path):
    import torch

    from envlab.learners.grpo.trainer import update

    def step(optimizer, *outcomes):
        played = zip(outcomes, replies, strict=True)
        update(adapted, optimizer, [[one_step(o, r) for o, r in played]], by_step=False)
        return torch.cat([p.detach().flatten() for p in optimizer.param_groups[0]["params"]])

    with engine(weights.gguf, adapted.file) as model:
        asked = (Request(TEXT, ("left", "right"), seed=n, traced=True) for n in range(200))
        replies = list({reply.text: reply for reply in map(model.complete, asked)}.values())
    step(unbroken := adapted.optimizer(3e-4), "won", "lost")
    with adapted.checkpoint(tmp_path, unbroken):
        expected = step(unbroken, "lost", "won")
    adapted.load_checkpoint(tmp_path, resumed := adapted.optimizer(3e-4))
    assert step(resumed, "lost", "won").allclose(expected, atol=1e-6)
    adapted.load_checkpoint(tmp_path, adapted.optimizer(3e-4))
    assert not step(adapted.optimizer(3e-4), "lost", "won").allclose(expected, atol=1e-6)
    adapted.load(adapted.file)


def test_a_lora_fits_every_quantisation_of_its_model_and_no_other(adapted):
    plain, taught = (PolicySettings(model=MODEL, lora=path) for path in (None, str(adapted.file)))
    assert Models().digest(taught) != Models().digest(plain)
    other = need_model("smollm2-360m")
    with pytest.raises(InputError, match="trained on another model"):
        Models().digest(taught.model_copy(update={"model": other}))
    with pytest.raises(InputError, match="does not fit this model"):
        Engine(taught.model_copy(update={"model": other}))
    with pytest.raises(InputError, match="is not a LoRA"):
        lora.check(files.locate(need_model("minilm")), files.locate(MODEL))
    Path("cut.gguf").write_bytes(adapted.file.read_bytes()[:100_000])
    with pytest.raises(InputError, match="not a whole GGUF"):
        Models().digest(taught.model_copy(update={"lora": "cut.gguf"}))


def test_train_resumes_and_its_lora_is_scored_and_played_through_llama_cpp(weights):
    first = envlab("train", "lake-grpo", "--db", "a/t.duckdb", "--steps", 1, "--json", *SMALL)
    Path("a").rename("b")
    with Session("b/t.duckdb") as session:
        rows = session.db.rows
        trained = Path(LoraTraining(session, steps=3).train(Arm.HARNESSED, Job()))
        steps = rows("FROM gradients ORDER BY id")
        assert [step["step"] for step in steps] == [1, 2, 3] and any(s["useful"] for s in steps)
        assert len(rows("FROM episodes WHERE purpose = 'training'")) == 18
        assert trained.read_bytes() != trained.with_name("step-1.gguf").read_bytes()
        arms = evolve(session).arms
        assert first["adapter"].endswith(f"a/t.loras/{arms['harnessed'].lora}")
        assert list(arms) == ["none", "harnessed", "solutions"]
        assert len(rows("SELECT DISTINCT model FROM episodes WHERE held_out")) == 3
    changes = [change.removeprefix("--set=") for change in SMALL]
    with Session(
        "r.duckdb", load_recipe("lake-grpo", [*changes, f"policy.lora={trained}"])
    ) as again:
        again.jobs.advance(1)
        [played] = again.db.rows("SELECT DISTINCT model FROM episodes")
    assert played["model"].endswith(files.digest(trained))


def test_an_unsupported_model_is_refused_before_any_rollout(weights):
    for model in (need_model("minilm"), weights.gguf):
        assert "cannot train" in envlab("train", "lake-grpo", f"--set=policy.model={model}", code=2)


def test_without_the_extra_train_says_what_to_install():
    need_model("smollm2-135m")
    script = "import sys; sys.modules['torch'] = None; from envlab.cli.app import main; main()"
    command = [sys.executable, "-c", script, "train", "lake-grpo"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "envlab install train" in done.stderr
    assert not Path("sessions").exists()


def test_a_lora_does_not_go_with_a_server():
    with pytest.raises(InputError, match="give the LoRA to the server"):
        load_recipe("demo", ["policy.lora=a.gguf", "policy.url=http://127.0.0.1:1/v1"])


def test_a_paused_model_keeps_no_workers_that_would_slow_llama_cpp(weights):
    import torch

    from envlab.lora.model import training

    need(native._has_feature("OPENMP"), "llama.cpp was built without OpenMP")
    with training(weights, PolicySettings(model=MODEL, threads=2), TrainSettings(), 0) as model:
        torch.ones(10**6).exp()
        working = thread_ids()
        with model.paused():
            until(lambda: working - thread_ids(), seconds=5)
