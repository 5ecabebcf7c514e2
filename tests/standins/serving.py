"""`bcrew serve` as a child process, and what people do in its threads."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp

from standins.bcrew import KEY, running
from standins.debates import until
from standins.stores import free_port


@asynccontextmanager
async def serving(chat, **env):
    async with running("serve", **{"BCREW_PACE": "0"} | chat.env | env) as bot:
        await until(lambda: "Ready on" in bot.err or bot.child.returncode is not None)
        await chat.connected()
        yield bot
    assert "Traceback" not in bot.err
    assert "ERROR" not in bot.err
    assert KEY not in bot.err


@asynccontextmanager
async def watched(chat, cold=False, **env):
    """Run the bot with its health port open."""
    port = free_port()
    env = chat.env | env | {"BCREW_PACE": "0", "BCREW_HEALTH_PORT": str(port)}
    async with running("serve", cold=cold, **env) as bot:
        await until(lambda: "Ready on" in bot.err or bot.child.returncode is not None)
        await chat.connected()
        bot.url = f"http://127.0.0.1:{port}"
        yield bot


async def get(bot, path):
    async with aiohttp.request("GET", bot.url + path) as response:
        return response.status, await response.text()


async def problems_become(bot, expected):
    """Wait until `/readyz` lists just these."""
    for _ in range(600):
        status, body = await get(bot, "/readyz")
        if (problems := json.loads(body)["problems"]) == expected:
            break
        await asyncio.sleep(0.05)
    assert (status, problems) == (503 if expected else 200, expected)


def speeches(chat, thread):
    return [post for post in chat.posts(thread) if post.name]


async def says(chat, thread, text, times=1):
    await until(lambda: sum(text in post.text for post in chat.posts(thread)) >= times)


async def open_thread(chat, topic="Bikes?", **options):
    command = await chat.brainstorm(topic, **options)
    assert command.ack_s < 3
    return await command.thread()
