import pytest

from envlab.adapters.browser.actions import PageActions, TabActions
from envlab.adapters.browser.syntax import Refused, perform, usage, write


class Recorder:
    def __init__(self):
        self._calls = []

    def fill(self, bid: str, value: str, slowly: bool = False) -> None:
        self._calls.append((bid, value, slowly))


@pytest.mark.parametrize(
    ("text", "call"),
    [
        ("fill('12', 'a')", ("12", "a", False)),
        (' fill(12, value="é", slowly=True)\r\n', ("12", "é", True)),
        (
            write("fill", "1", "it's \"so\"\n); click('2'"),
            ("1", "it's \"so\"\n); click('2'", False),
        ),
    ],
)
def test_an_action_string_calls_its_method(text, call):
    perform(text, performer := Recorder())
    assert performer._calls == [call]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "fill",
        "fill('1')",
        "fill('1', ['a'])",
        "fill('1', 'a', colour='red')",
        "fill('1', 'a', self=1)",
        "fill('1', 'a'); fill('2', 'b')",
        "fill('1', 'a')\nfill('2', 'b')",
        "fill(*['1', 'a'])",
        "fill(**{'bid': '1', 'value': 'a'})",
        "fill('1', f'{1}')",
        "fill('1', '\ud800')",
        "fill('1', {[]: 1})",
        "page.fill('1', 'a')",
        "__init__()",
        pytest.param("fill(" + "[" * 5000, id="nested"),
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(Refused):
        perform(text, performer := Recorder())
    assert not performer._calls


def test_an_argument_is_never_run(tmp_path):
    with pytest.raises(Refused, match="literal arguments"):
        perform(f"fill('1', open({str(tmp_path / 'ran')!r}, 'w').name)", Recorder())
    assert not list(tmp_path.iterdir())


def test_usage_lists_the_required_arguments():
    assert usage(PageActions).startswith("click(bid), dblclick(bid), fill(bid, value), ")
    assert "goto(url)" in usage(TabActions) and "goto" not in usage(PageActions)
