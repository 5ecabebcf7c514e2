"""`--search` and BCREW_SEARCH, from the command line and in a thread."""

import json

import pytest

from standins.audit import ENDED
from standins.bcrew import KEY, lively, run
from standins.models import Refusal
from standins.models_search import Page, Searched
from standins.serving import open_thread, says, serving

START = ("start", "Bikes?", "--turns", "0")


def searching(answer):
    return lambda request: answer if request.searches_allowed else lively(request)


def searches(server):
    return [request for request in server.requests if request.searches_allowed]


@pytest.mark.parametrize("model", ["openai:gpt-6.1-terra", "anthropic:claude-sonnet-5-5"])
async def test_searches_inform_the_notes_and_are_counted_everywhere(models, model):
    models.script = searching(Searched())
    env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": models.anthropic_url}
    bcrew = await run(*START, "--search", "--model", model, **env)
    assert (bcrew.code, len(searches(models))) == (0, 4)
    notes = [it for it in models.requests if "Write your notes." in it.text]
    assert [Page().report in it.text for it in notes] == [True] * 4
    assert "Web searches: 4. Tokens:" in bcrew.err
    assert "Web searches: 4." in (await run("usage")).out
    usage = json.loads((await run("usage", "--json")).out)
    assert usage["searches"] == 4
    assert usage["costUsd"] > 0.04


@pytest.mark.parametrize(("flags", "env"), [((), {}), (["--no-search"], {"BCREW_SEARCH": "true"})])
async def test_search_is_off_unless_asked_for(models, flags, env):
    bcrew = await run(*START, *flags, **env)
    assert (bcrew.code, searches(models)) == (0, [])
    assert "Web searches" not in bcrew.err


async def test_another_provider_says_once_that_it_cannot_search(models):
    env = {"GEMINI_API_KEY": KEY, "GEMINI_BASE_URL": models.openai_url, "BCREW_MODEL": "google:g"}
    bcrew = await run(*START, "--json", BCREW_SEARCH="true", **env)
    assert [it["text"].partition(",")[0] for it in bcrew.of("notice")] == [
        "google:g cannot search the web"
    ]
    assert bcrew.of("answer")
    doctor = await run("doctor", BCREW_SEARCH="true", **env)
    assert "google:g cannot search the web" in doctor.out


@pytest.mark.parametrize(
    ("answer", "finding"),
    [
        (Searched(), "openai:test searched the web."),
        (Searched((), searches=0), "made no search when asked to"),
        (Refusal(404, "Not Found"), "does not offer web search"),
    ],
)
async def test_the_doctor_tries_one_search(models, answer, finding):
    models.script = searching(answer)
    assert finding in " ".join((await run("doctor", BCREW_SEARCH="true")).out.split())
    assert [it.searches_allowed for it in searches(models)] == [1]


async def test_a_thread_is_told_once_that_search_is_disabled(chat, models):
    models.script = searching(Refusal(400, "Web search is disabled for this organization."))
    async with serving(chat, BCREW_SEARCH="true", BCREW_MAX_TURNS="0"):
        thread = await open_thread(chat)
        await says(chat, thread, ENDED)
    assert sum("is disabled for this organization" in it.text for it in chat.posts(thread)) == 1
