import asyncio

import pytest

from bcrew.doctor import check_models, run_check
from bcrew.i18n import tr
from bcrew.settings import Sources, read_settings
from bcrew_agents.parser import parse_agent
from standins.bcrew import KEY, lively, model_env
from standins.models import ModelServer, Raw, Refusal, Reply


@pytest.fixture
async def server():
    async with ModelServer(lively, key=KEY) as server:
        yield server


@pytest.fixture
def check(server, home):
    async def check(*agents, **env):
        sources = Sources({}, {"BCREW_HOME": str(home)} | model_env(server) | env)
        return worded(await check_models(read_settings(sources), agents))

    return check


def worded(findings):
    return [f"{it.verdict}: {tr(it.code, **it.facts)}" for it in findings]


def agent_on(model):
    return parse_agent("own", f"# Own\n\n## Metadata\nmodel: {model}\n\n## Role\nArgues.")


async def test_each_model_gets_one_small_call_of_the_kind_it_is_for(server, check):
    agents = agent_on("anthropic:other"), agent_on("openai:test")
    anthropic = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": server.anthropic_url}
    assert await check(*agents, BCREW_BID_MODEL="openai:cheap", **anthropic) == [
        "ok: openai:test answered with a speech.",
        "ok: openai:cheap answered with a bid.",
        "ok: anthropic:other answered with a speech.",
    ]
    calls = sorted((request.model, request.is_bid) for request in server.requests)
    assert calls == [("cheap", True), ("other", False), ("test", False)]
    assert all(request.tokens < 600 for request in server.requests)


@pytest.mark.parametrize(
    ("answer", "fix"),
    [
        (Refusal(401, f"Bad key {KEY}"), "check OPENAI_API_KEY"),
        (Refusal(404), "There is no model openai:test"),
        (Refusal(429, type="insufficient_quota"), "top it up"),
        (Raw("<html>Welcome</html>"), "OPENAI_BASE_URL"),
        (Reply(cut="stall"), "raise BCREW_TIMEOUT_S"),
    ],
)
async def test_a_fault_is_given_with_its_fix_and_hides_no_other_model(server, check, answer, fix):
    server.script = lambda request: answer if request.model == "test" else lively(request)
    failed, fine = await check(BCREW_BID_MODEL="openai:cheap", BCREW_TIMEOUT_S="2")
    assert (failed.startswith("failure"), fix in failed, KEY in failed) == (True, True, False)
    assert fine.startswith("ok")


async def test_a_model_that_thinks_unasked_passes_as_it_would_in_a_debate(server, check):
    replies = iter([Reply(reasoning="Hmm.", finish="length")])
    server.script = lambda request: next(replies, None) or lively(request)
    assert await check() == ["ok: openai:test answered with a bid."]


async def test_a_local_model_is_not_downloaded_but_a_missing_file_is_found(check, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    hub, file = await check(agent_on("local:./gone.gguf"), BCREW_MODEL="local:some/model")
    assert hub.startswith("ok: local:some/model was not run. It is downloaded")
    assert file.startswith("failure: local:./gone.gguf could not be loaded")


async def test_a_check_that_hangs_or_crashes_becomes_a_failure():
    async def crash():
        raise KeyError(KEY)

    [slow] = worded(await run_check("Slack", asyncio.Event().wait(), 0.01))
    [broken] = worded(await run_check("Slack", crash()))
    assert slow.startswith("failure: Slack: no answer in 0.01 s.")
    assert broken.startswith("failure: Slack: the check itself failed (KeyError).")
