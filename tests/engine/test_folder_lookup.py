"""An agent's look-up in a folder: what comes back, and what it may spend."""

from itertools import count

import pytest

from bcrew_adapters.search import search
from bcrew_adapters.workspace.folder import Folder
from bcrew_engine.answer import folder_lookup as limits
from bcrew_engine.answer.folder_lookup import FolderLookup, LookupReply
from bcrew_engine.budget import Allowance, Budget
from bcrew_engine.calls import Caller
from bcrew_engine.llm import Profile
from standins.debates import CREW, ScriptedModel, debate_of, failure

LINES = [f"    setting_{n} = {n}  # one of many that are much alike" for n in range(1, 2001)]


class Rig:
    def __init__(self, root):
        (root / "app").mkdir(parents=True)
        (root / "app/settings.py").write_text("\n".join(LINES) + "\n")
        (root / "app/use.py").write_text("import settings\nprint(setting_1234)\n")
        self.model = ScriptedModel()
        self.lookup = FolderLookup(Folder([root]), search)

    async def look(self, *replies, agent=CREW[1], budget=None):
        if replies:
            left = iter(replies)
            self.model.fills = lambda call: next(left)
        caller = Caller(self.model.models, budget or Budget(), backoff_s=())
        return await self.lookup(debate_of(), agent, caller)

    @property
    def calls(self):
        return self.model.given(LookupReply)


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path / "shop")


def read(line, path="app/settings.py"):
    return {"tool": "read", "path": path, "line": line}


async def test_hits_and_pages_come_back_exactly_with_the_key_lines_first(rig):
    key_lines = [{"path": "app/settings.py", "line": line} for line in (5, 1234)]
    found = await rig.look(
        {"actions": [{"tool": "search", "text": "SETTING_1234"}]},
        {"actions": [read(1200, "./app/settings.py")]},
        {"done": True, "key_lines": key_lines},
    )
    assert "app/use.py:2:print(setting_1234)" in rig.calls[1].text
    assert f"\n1234| {LINES[1233]}\n" in rig.calls[2].text
    places = [(it.name, it.first_line) for it in found]
    assert places == [("app/settings.py", 1226), ("app/settings.py", 1200), ("app/use.py", 2)]
    for it in found[:2]:
        lines = it.text.split("\n")
        assert lines == LINES[it.first_line - 1 :][: len(lines)]


async def test_key_lines_stay_in_view_in_later_calls_and_rewritings(rig):
    key_lines = [{"path": "app/settings.py", "line": 50}]
    asked = {"actions": [{"tool": "list"}], "key_lines": key_lines}
    await rig.look({"actions": [read(10)]}, asked, {})
    found = await rig.look({})
    assert found[0].first_line == 42
    assert f"50| {LINES[49]}" in rig.calls[-1].text


async def test_a_file_with_many_hits_does_not_hide_another(rig):
    found = await rig.look({"actions": [{"tool": "search", "text": "setting_1"}]}, {})
    assert len(found) == 20
    assert "app/use.py" in {it.name for it in found}
    assert "more, most in app/settings.py" in rig.calls[1].text


async def test_the_prompt_opens_small_folders_and_counts_large_ones(rig, tmp_path):
    (tmp_path / "shop/data").mkdir()
    for n in range(100):
        (tmp_path / f"shop/data/{n}.csv").write_text("1,2")
    rig.lookup = FolderLookup(Folder([tmp_path / "shop"]), search)
    await rig.look({"actions": [{"tool": "list", "path": "data"}]}, {})
    assert "<folder>\ndata/ (100 files)\napp/settings.py\napp/use.py\n<" in rig.calls[0].text
    assert "> list data\ndata/0.csv\n" in rig.calls[1].text
    assert "[and 20 more]" in rig.calls[1].text


async def test_refusals_go_back_to_the_model(rig):
    actions = [{"tool": "delete", "path": "app/use.py"}, read(1, "../x"), read(9, "app/use.py")]
    assert await rig.look({"actions": actions}, {}) == []
    assert rig.calls[1].text.count("\nRefused: ") == 3


@pytest.mark.parametrize("reply", [{}, {"actions": "none"}, {"done": True}, failure("busy")])
async def test_a_model_that_asks_for_nothing_or_fails_is_called_once(rig, reply):
    assert await rig.look(reply) == []
    assert len(rig.calls) == 1


async def test_what_was_read_before_a_failure_is_kept(rig):
    [page] = await rig.look({"actions": [read(10)]}, failure("busy"))
    assert page.first_line == 10


async def test_a_small_model_and_a_half_spent_debate_look_nothing_up(rig):
    assert await rig.look(budget=Budget(Allowance(1_000), spent=500)) == []
    rig.model.profile = Profile(2_000, compact=True)
    assert await rig.look() == []
    assert rig.calls == []


async def test_calls_are_limited_for_each_agent_over_all_rewritings(rig):
    rig.model.fills = lambda call: {"actions": [{"tool": "list"}]}
    for _ in range(5):
        await rig.look()
    assert len(rig.calls) == limits.CALLS_IN_ALL
    await rig.look(agent=CREW[2])
    assert len(rig.calls) == limits.CALLS_IN_ALL + limits.CALLS_AT_ONCE


async def test_an_agent_stops_once_it_has_many_hits(rig):
    numbers = count(1)
    rig.model.fills = lambda call: {
        "actions": [{"tool": "search", "text": f"{next(numbers)} = "} for _ in range(3)]
    }
    assert len(await rig.look()) == limits.EXCERPTS_IN_ALL
    await rig.look()
    assert len(rig.calls) == 2


@pytest.mark.parametrize("context_tokens", [3_000, 8_000, 200_000])
async def test_a_greedy_reader_stays_within_its_tokens_and_its_context(rig, context_tokens):
    starts = count(1, 80)
    rig.model.profile = Profile(context_tokens)
    rig.model.fills = lambda call: {"actions": [read(next(starts) % 1900) for _ in range(9)]}
    for _ in range(5):
        await rig.look()
    requests = [call.request for call in rig.calls]
    assert sum(it.input_tokens + it.max_output_tokens for it in requests) <= limits.TOKENS_IN_ALL
    assert max(it.input_tokens for it in requests) <= context_tokens
