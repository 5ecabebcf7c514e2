from functools import partial

import pytest

from bcrew_adapters.slack.app import connect
from standins.debates import until
from standins.slack import APP_TOKEN, BOT_TOKEN, SlackServer
from standins.slack_handlers import FakeHandlers


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    # The SDK sends even loopback requests through a proxy.
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
async def chat():
    async with SlackServer() as chat:
        yield chat
        assert chat.violations == []


@pytest.fixture
def handlers():
    return FakeHandlers()


@pytest.fixture
def bot(chat, handlers):
    url = chat.env["SLACK_API_URL"]
    return partial(connect, handlers, bot_token=BOT_TOKEN, app_token=APP_TOKEN, api_url=url)


@pytest.fixture
async def platform(bot):
    async with bot() as platform:
        yield platform


@pytest.fixture
async def thread(chat, handlers, platform):
    await chat.brainstorm("Bicycles?")
    [thread] = await until(lambda: handlers.debates)
    chat.pings.clear()
    return thread
