"""The HTML report, in a real browser, and training data, in TRL."""

import json
import re
import shutil
from pathlib import Path

import pytest

import envlab as api
from envlab.exchange.exporting import export
from envlab.rollout.job import Job
from envlab.session import stressing
from tests.adapters.browser.support import need_browser
from tests.learning import evolve, learning_session
from tests.needs import need_model, need_module
from tests.own_task import desk, desk_recipe, trusting
from tests.support import envlab, lake_session

HOSTILE = "</pre><script>document.title = 'run'</script><img src=x>"


@pytest.fixture(scope="module")
def evolved(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("evolved"))
        with learning_session("tasks.limit=2", "eval.limit=4", "eval.seeds=1") as session:
            found = evolve(session, 2)
            session.db.update("skill", 1, title=HOSTILE, text=HOSTILE)
    return session.path, found


def lines(session, format):
    envlab("export", session, "out.jsonl", "--format", format)
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def test_the_report_draws_in_a_browser_and_asks_for_nothing(evolved):
    need_browser()
    from playwright.sync_api import sync_playwright

    session, found = evolved
    envlab("export", session, "report.html")
    asked = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address := Path("report.html").resolve().as_uri())
        assert (asked, page.title()) == ([address], "envlab: frozenlake")
        assert HOSTILE in page.inner_text("body") and not page.locator("script, img").count()
        dots = [dot.bounding_box()["x"] for dot in page.locator("#arms circle").all()]
        rates = [arm.success for arm in found.arms.values()]
        axis = [line.bounding_box()["x"] for line in page.locator("#arms .grid").all()]
        drawn = [(x - min(dots)) / (axis[-1] - axis[0]) for x in dots]
        assert drawn == pytest.approx([rate - min(rates) for rate in rates], abs=0.001)
        assert page.get_by_label("Held-out success by round").locator("circle").count() == 8
        assert "too little evidence" in page.inner_text("ul")


def test_a_report_before_any_scoring_says_so():
    with lake_session() as session:
        written = export(
            lambda query, *args: query(session.db, *args), session.path, Path("r.html"), "html"
        )
    assert (
        "Nothing has been learned" in written.notes[0]
        and "envlab eval" in Path("r.html").read_text()
    )


def test_chats_are_the_distinct_wins_on_training_tasks(evolved):
    session, _ = evolved
    sql = """SELECT DISTINCT start->'shown'->>'text' AS first, list((action, shown) ORDER BY n)
             FROM episodes e JOIN steps s ON s.episode = e.id WHERE outcome = 'won'
             AND NOT held_out AND policy <> 'solution' GROUP BY e.id, first"""
    chats = [row["messages"] for row in lines(session, "chat")]
    assert len(chats) == len(envlab("sql", session, sql, "--json")) > 0
    for system, *turns in chats:
        assert (
            system == {"role": "system", "content": system["content"]}
            and "ice" in system["content"]
        )
        assert [turn["role"] for turn in turns] == ["user", "assistant"] * (len(turns) // 2)
        assert f"{turns[-1]['content']}: goal" in turns[-2]["content"]


def test_a_pair_parts_at_one_action_after_one_history(evolved):
    pairs = lines(evolved[0], "preference")
    assert pairs and all(pair["chosen"] != pair["rejected"] for pair in pairs)
    assert {pair["prompt"][-1]["role"] for pair in pairs} == {"user"}


def test_trl_loads_both_as_they_are(evolved, monkeypatch):
    need_module("trl")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    from envlab.llm import pull

    import datasets  # isort: skip
    import transformers  # isort: skip
    import trl  # isort: skip

    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    folder = pull.unquantised(need_model("smollm2-135m"), lambda *progress: None).folder
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    tiny = transformers.LlamaConfig(vocab_size=len(tokenizer), num_attention_heads=1, **sizes)
    transformers.LlamaForCausalLM(tiny).save_pretrained("tiny")
    for format, trainer, config in (
        ("chat", trl.SFTTrainer, trl.SFTConfig),
        ("preference", trl.DPOTrainer, trl.DPOConfig),
    ):
        count = len(lines(evolved[0], format))
        data = datasets.Dataset.from_json("out.jsonl", cache_dir=format)
        small = {"max_steps": 1, "per_device_train_batch_size": 1}
        args = config(format, use_cpu=True, bf16=False, report_to="none", **small)
        made = trainer("tiny", args=args, train_dataset=data, processing_class=tokenizer)
        assert len(made.train_dataset) == count and made.train().training_loss > 0


def test_the_report_tells_each_weakness_and_change_with_an_episode_before_and_after():
    with lake_session("tasks.limit=1") as session:
        session.run()
    envlab("export", session.path, "r.html")
    page = " ".join(Path("r.html").read_text().split())
    for told in ("it takes actions that have no effect", "4 of the solution&#39;s 6 steps"):
        assert told in page
    before, after = re.findall(r"<h4>(\w+): episode \d+, (\w+)</h4>", page)
    assert before[0] == "Before" and before[1] != "won" and after == ("After", "won")
    assert page.count("the weakness shows here") == 1 and "95% confidence" in page


def test_the_report_holds_each_episode_that_its_tables_name():
    desk()
    recipe = desk_recipe("stress={rollouts=60, kinds=['closed_path']}")
    with api.Session("s.duckdb", recipe, policy=trusting) as session:
        stressing.stress_policy(session, Job(), stressing.StressRequest(held_out=False))
    api.export("s.duckdb", "r.html")
    page = Path("r.html").read_text()
    named = set(re.findall(r"<td>episode (\d+)</td>", page))
    assert named and named <= set(re.findall(r"<h4>.*: episode (\d+)", page))
    assert "What still breaks" in page and str(Path.cwd()) not in page
