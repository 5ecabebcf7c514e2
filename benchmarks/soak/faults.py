"""The faults: one process fault at a time, and failed platform calls throughout."""

import asyncio
import signal
import time
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from standins.discord import DiscordServer
from standins.discord_http import Lost
from standins.discord_state import Refusal
from standins.fleet import Fleet, eventually
from standins.slack import SlackServer

_SLACK_CALLS = ("chat.postMessage",) * 4 + ("files.completeUploadExternal", "conversations.replies")
_DISCORD_CALLS = ("execute_webhook",) * 3 + (
    "edit_webhook_message",
    "create_message",
    "list_messages",
)


@dataclass
class Faults:
    fleet: Fleet
    rng: Random
    counts: Counter[str] = field(default_factory=Counter)
    takeovers_s: list[float] = field(default_factory=list)
    """For each kill, the time until all of the victim's debates had a new runner."""

    async def of_processes(self, until: asyncio.Event) -> None:
        while not until.is_set():
            deck = [self.kill] * 4 + [self.freeze] * 3 + [self.sigterm, self.redis, self.blackout]
            self.rng.shuffle(deck)
            for fault in deck:
                await asyncio.sleep(self.rng.uniform(1, 4))
                if until.is_set():
                    return
                self.counts[fault.__name__] += 1
                await fault()

    async def of_platforms(self, until: asyncio.Event) -> None:
        slacks = [it.faults for it in self.fleet.bots if isinstance(it, SlackServer)]
        discords = [it.http.faults for it in self.fleet.bots if isinstance(it, DiscordServer)]
        choice = self.rng.choice
        while not until.is_set():
            choice(slacks)[choice(_SLACK_CALLS)].append(choice(["lost", "lost", 500, 429]))
            fault = choice([Lost(), Lost(502), None, Refusal(503, 0, "Unavailable")])
            choice(discords).setdefault(choice(_DISCORD_CALLS), []).append(fault)
            self.counts["platform"] += 2
            await asyncio.sleep(self.rng.uniform(0, 4))
        for unmet in (*slacks, *discords):
            self.counts["platform"] -= sum(map(len, unmet.values()))
            unmet.clear()

    async def kill(self) -> None:
        victim, redis = self.rng.choice(self.fleet.alive), self.fleet.redis
        killed_at = time.monotonic()
        await self.fleet.end(victim)
        before = await redis.hgetall("bcrew:epochs")
        orphans = [id for id in await self.fleet.running_on(victim) if id in before]

        async def taken_over() -> bool:
            epochs = await redis.hgetall("bcrew:epochs")
            return all(epochs.get(id) != before.get(id) for id in orphans)

        restart = asyncio.create_task(self.fleet.start(*victim.chats))
        await eventually(taken_over, 120)
        self.takeovers_s += [time.monotonic() - killed_at] if orphans else []
        await restart

    async def freeze(self) -> None:
        victim = self.rng.choice(self.fleet.alive)
        victim.child.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self.rng.uniform(9, 18))
        victim.child.send_signal(signal.SIGCONT)

    async def sigterm(self) -> None:
        victim = self.rng.choice(self.fleet.alive)
        await self.fleet.end(victim, signal.SIGTERM)
        await self.fleet.start(*victim.chats)

    async def redis(self) -> None:
        self.fleet.kill_redis()
        await asyncio.sleep(self.rng.uniform(1, 10))
        self.fleet.start_redis()
        await asyncio.sleep(5)

    async def blackout(self) -> None:
        victims = self.fleet.alive
        await asyncio.gather(*map(self.fleet.end, victims))
        await asyncio.gather(*(self.fleet.start(*it.chats) for it in victims))
