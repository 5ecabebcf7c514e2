"""Replicas of `bcrew serve` on one real Redis, with ways to start and kill them."""

import asyncio
import itertools
import signal
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager

from redis.asyncio import Redis

from bcrew_adapters.store.redis import open_redis
from standins.bcrew import running
from standins.debates import until
from standins.discord import DiscordServer
from standins.discord_state import GUILD, snowflake
from standins.slack import SlackServer
from standins.slack_objects import Channel
from standins.stores import free_port, redis_server

_NO_LIMITS = ("PERSON_DEBATES", "PERSON_HOURLY", "PERSON_COMMANDS")


class Fleet:
    def __init__(self, folder, slack, discord, stack, env):
        self.slack, self.discord = self.chats = slack, discord
        self.bots = [slack, discord]
        """These two, and any that were added."""
        self.cold = False
        """Whether to start the installed command, instead of forking a loaded copy."""
        self.replicas = []
        """Every replica that was started, including the dead ones."""
        self._folder, self._stack, self._port = folder, stack, free_port()
        self._channels = itertools.count()
        self.url = f"redis://127.0.0.1:{self._port}"
        self.env = {"REDIS_URL": self.url} | {f"BCREW_{n}": "1000000" for n in _NO_LIMITS} | env
        self._server = stack.enter_context(ExitStack())
        self.start_redis()

    @property
    def alive(self):
        return [replica for replica in self.replicas if replica.child.returncode is None]

    def start_redis(self):
        self._server.enter_context(redis_server(self._folder, port=self._port, crash=True))

    def kill_redis(self):
        self._server.close()

    async def add_bots(self, *, same_server=True):
        """Return a second Slack workspace and a second Discord bot, with tokens of their own."""
        limits, guild = self.slack.rate_limits, GUILD if same_server else snowflake()
        slack = SlackServer(rate_limits=limits, team="T0OTHER")
        discord = DiscordServer(rate_limits=limits, bot=snowflake(), guild=guild)
        slack.redeliveries = self.slack.redeliveries
        if same_server:
            discord.join(self.discord)
        self.bots += [await self._stack.enter_async_context(it) for it in (slack, discord)]
        return slack, discord

    def callers_about(self, chat, thread):
        """The bots that have made a call about this thread, or on Slack about its channel."""
        place = chat.first_post(thread).channel if isinstance(chat, SlackServer) else thread
        return [it for it in self.bots if place in getattr(it, "http", it).places]

    async def start(self, *chats):
        """Start a replica that holds these bots' tokens, or by default the first two."""
        tokens = {name: value for chat in chats or self.chats for name, value in chat.env.items()}
        replica = await self._stack.enter_async_context(
            running("serve", cold=self.cold, **tokens | self.env)
        )
        replica.chats = chats
        self.replicas.append(replica)
        await until(lambda: "Ready on" in replica.err or replica.child.returncode is not None, 90)
        assert replica.child.returncode is None, replica.err
        return replica

    async def end(self, replica, by=signal.SIGKILL):
        replica.child.send_signal(by)
        return await replica.finish()

    async def new_channel(self, chat):
        if isinstance(chat, DiscordServer):
            return await chat.add_channel()
        channel = f"C{next(self._channels)}"
        chat.workspace.channels[channel] = Channel("more", joined=True)
        return channel

    async def id_of(self, thread):
        threads = await self.redis.hgetall("bcrew:threads")
        return next((id for key, id in threads.items() if key.endswith(f":{thread}")), None)

    async def log(self, thread):
        return await self.store.read(await self.id_of(thread) or "")

    async def running_on(self, replica):
        """The ids of the debates that Docket has running there."""
        ids = []
        async for key in self.redis.scan_iter("bcrew:docket:*:runs:*", count=5000):
            state, worker = await self.redis.hmget(key, "state", "worker")
            if state == "running" and worker.endswith(f"#{replica.child.pid}"):
                ids.append(key.rpartition(":")[2])
        return ids


@asynccontextmanager
async def fleet_in(folder, env, *, rate_limits=False):
    async with AsyncExitStack() as stack:
        slack = await stack.enter_async_context(SlackServer(rate_limits=rate_limits))
        discord = await stack.enter_async_context(DiscordServer(rate_limits=rate_limits))
        slack.redeliveries = 3
        fleet = Fleet(folder, slack, discord, stack, env)
        fleet.store = await stack.enter_async_context(open_redis(fleet.url))
        fleet.redis = await stack.enter_async_context(
            Redis.from_url(fleet.url + "?health_check_interval=1", decode_responses=True)
        )
        yield fleet


async def eventually(check, within_s=60):
    """Wait for the coroutine function `check` to return something true."""
    async with asyncio.timeout(within_s):
        while not (found := await check()):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    return found
