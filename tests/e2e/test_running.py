"""What an operator sees of `bcrew serve`: the health port and the log."""

import asyncio
import json
import re
import socket
from contextlib import AsyncExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from standins.bcrew import KEY, lively, run
from standins.debates import until
from standins.discord import DiscordServer
from standins.models import Reply
from standins.serving import get, says, watched
from standins.slack import SlackServer
from standins.stores import free_port, redis_server


async def samples(bot):
    families = text_string_to_metric_families((await get(bot, "/metrics"))[1])
    return {(it.name, *it.labels.values()): it.value for each in families for it in each.samples}


@pytest.mark.parametrize("platform", [SlackServer, DiscordServer])
async def test_a_debate_shows_in_the_metrics_and_only_by_its_id_in_the_log(models, platform):
    go_on = asyncio.Event()
    risk = Reply("Initech is a risk.", hold=go_on)
    models.script = lambda request: lively(request) if request.is_bid else risk
    # A cold start, since whatever a library prints on import must not spoil the JSON log.
    async with platform() as chat, watched(chat, cold=True) as bot:
        assert await get(bot, "/healthz") == (200, '{"alive": true}')
        assert await get(bot, "/readyz") == (200, '{"ready": true, "problems": {}}')
        thread = await (
            await chat.brainstorm("Buy Initech?", agents="devil", turns=1, mode="decide")
        ).thread()
        await until(lambda: models.requests)
        assert (await samples(bot))["bcrew_debates_running",] == 1
        go_on.set()
        await says(chat, thread, "Go on, or sum up?")
        await chat.reply(thread, "// Initech called", times=2)
        await chat.reply(thread, "What about Initech's debts?")
        await says(chat, thread, "Go on, or sum up?", times=2)
        async with asyncio.timeout(30):
            while (found := await samples(bot))["bcrew_debates_running",]:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        bot.child.terminate()
        assert await bot.finish() == 0

    counts = {"debates_opened": 1, "turns": 2, "replies": 2}
    assert {name: found[f"bcrew_{name}_total",] for name in counts} == counts
    assert found["bcrew_pauses_total", "turn_limit"] == 2
    assert sum(n for key, n in found.items() if key[0] == "bcrew_tokens_total") > 0
    assert re.search(r"\d{4}-\d\d-\d\d-001", bot.err)
    assert {json.loads(line)["level"] for line in bot.err.splitlines()} == {"INFO"}
    for private in ("Initech", "Mina", KEY):
        assert private not in bot.err + str(found)


@pytest.mark.real_redis
async def test_while_redis_is_down_the_bot_is_alive_but_not_ready(models, tmp_path):
    port = free_port()
    async with SlackServer() as chat, AsyncExitStack() as stack:
        with redis_server(tmp_path, port=port):
            serving = watched(chat, REDIS_URL=f"redis://127.0.0.1:{port}")
            bot = await stack.enter_async_context(serving)
        status, body = await get(bot, "/readyz")
        assert (status, json.loads(body)["problems"]) == (503, {"store": "not answering"})
        assert [(await get(bot, path))[0] for path in ("/healthz", "/metrics")] == [200, 200]
        with redis_server(tmp_path, port=port):
            assert (await get(bot, "/readyz"))[0] == 200


async def test_a_health_port_that_is_in_use_is_named_in_the_error(models):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        async with SlackServer() as chat:
            bot = await run("serve", **chat.env, BCREW_HEALTH_PORT=str(port))
    last = json.loads(bot.err.splitlines()[-1])
    assert (bot.code, last["level"]) == (1, "ERROR")
    assert last["message"].startswith(f"Port {port} on 127.0.0.1 is taken")
