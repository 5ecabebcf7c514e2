"""The people in the threads, and the model that plays the agents."""

import asyncio
from dataclasses import dataclass, field
from random import Random
from typing import Any

from bcrew_engine.debate.reducer import replay
from standins.audit import Audit, audit, speech
from standins.bcrew import is_summary, lively
from standins.fleet import Fleet, eventually
from standins.models import Reply, Request

Check = tuple[Audit, bool]
"""A thread's audit, and whether its debate has ended."""

_DEBATES_A_CHANNEL = 2
_SECONDS_BETWEEN_REPLIES = 40


def agents(request: Request) -> object:
    """A speech streams for over a second, and a summary takes two posts."""
    if request.is_bid or request.is_form:
        return lively(request)
    words = speech(420 if is_summary(request) else 24).split(" ")
    chunks = (words[:4], ["", *words[4:12]], ["", *words[12:]])
    return Reply([" ".join(chunk) for chunk in chunks], chunk_delay_s=0.7)


@dataclass
class Room:
    chat: Any
    thread: str
    sent: list[str] = field(default_factory=list)

    async def talk(self, rng: Random, until: asyncio.Event) -> None:
        while True:
            try:
                async with asyncio.timeout(rng.expovariate(1 / _SECONDS_BETWEEN_REPLIES)):
                    await until.wait()
                    return
            except TimeoutError:
                await self._write(rng)

    async def _write(self, rng: Random) -> None:
        if rng.random() < 0.15:
            await self.chat.reply(self.thread, "!bcrew end")
            return
        self.sent.append(f"What about point {len(self.sent)}?")
        await self.chat.reply(self.thread, self.sent[-1], times=rng.choice([1, 1, 2]))

    async def check(self, fleet: Fleet) -> Check:
        log = await fleet.log(self.thread)
        debate = replay("", log)
        return audit(
            self.chat, self.thread, log, self.sent
        ), debate.at_rest and debate.phase == "ended"


async def open_rooms(fleet: Fleet, count: int) -> list[Room]:
    rooms, channels = [], {}
    for number in range(count):
        chat = fleet.chats[number % 2]
        if number // 2 % _DEBATES_A_CHANNEL == 0:
            channels[chat] = await fleet.new_channel(chat)
        command = await chat.brainstorm(
            f"Topic {number}?", agents="devil,tech", turns=10, channel=channels[chat]
        )
        rooms.append(Room(chat, await command.thread()))
    await eventually(lambda: fleet.id_of(rooms[-1].thread))
    return rooms
