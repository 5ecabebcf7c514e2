"""`bcrew serve` as a child process, and what people do in its threads."""

from contextlib import asynccontextmanager

from standins.bcrew import KEY, running
from standins.debates import until


@asynccontextmanager
async def serving(chat, **env):
    async with running("serve", **{"BCREW_PACE": "0"} | chat.env | env) as bot:
        await until(lambda: "Ready on" in bot.err or bot.child.returncode is not None)
        await chat.connected()
        yield bot
    assert "Traceback" not in bot.err
    assert "ERROR" not in bot.err
    assert KEY not in bot.err


def speeches(chat, thread):
    return [post for post in chat.posts(thread) if post.name]


async def says(chat, thread, text, times=1):
    await until(lambda: sum(text in post.text for post in chat.posts(thread)) >= times)


async def open_thread(chat, topic="Bikes?", **options):
    command = await chat.brainstorm(topic, **options)
    assert command.ack_s < 3
    return await command.thread()
