"""The people in the threads, and the model that plays the agents."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any

from bcrew_engine.debate.reducer import replay
from standins.audit import Audit, audit, audit_deleted, speech
from standins.bcrew import is_summary, lively
from standins.fleet import Fleet, eventually
from standins.models import Reply, Request

Check = tuple[Audit, bool]
"""A thread's audit, and whether its debate has ended or is erased."""

_DEBATES_A_CHANNEL = 2
_DELETE_ONE_IN = 7
_NEWCOMERS = ("pm", "finance", "designer")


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
    debate_id: str
    rng: Random
    to_delete: bool
    closed: bool = False
    sent: list[str] = field(default_factory=list)
    commands: dict[str, str] = field(default_factory=dict)
    """By message id, those that must be answered."""

    async def talk(self, mean_gap_s: float, until: asyncio.Event) -> None:
        weights: dict[Callable[[], Awaitable[object]], int] = {
            self._reply: 50,
            self._burst: 6,
            partial(self._say, "!bcrew end"): 14,
            partial(self._command, "status"): 7,
            partial(self._command, "export"): 6,
            partial(self._command, "plan"): 7,
            self._add_by_name: 5,
            self._add_by_description: 5,
            self.close: 25 * self.to_delete,
        }
        while not self.closed:
            try:
                async with asyncio.timeout(self.rng.expovariate(1 / mean_gap_s)):
                    await until.wait()
                    return
            except TimeoutError:
                await self.rng.choices(list(weights), list(weights.values()))[0]()

    async def close(self) -> None:
        if not self.closed:
            self.closed = True
            await self._say("!bcrew delete" if self.to_delete else "!bcrew end")

    async def check(self, fleet: Fleet) -> Check:
        log = await fleet.store.read(self.debate_id)
        if self.to_delete:
            return audit_deleted(self.chat, self.thread), not log
        debate = replay("", log)
        result = audit(self.chat, self.thread, log, self.sent, commands=self.commands)
        return result, debate.at_rest and debate.phase == "ended"

    async def _say(self, text: str, user: str = "Mina") -> str:
        """One message in three is delivered twice."""
        times = self.rng.choice([1, 1, 2])
        return str(await self.chat.reply(self.thread, text, user=user, times=times))

    async def _reply(self, user: str = "Mina", after_s: float = 0) -> None:
        await asyncio.sleep(after_s)
        self.sent.append(f"What about point {len(self.sent)}?")
        await self._say(self.sent[-1], user)

    async def _burst(self) -> None:
        people = [f"Guest{n}" for n in range(self.rng.randint(10, 20))]
        await asyncio.gather(*(self._reply(it, self.rng.uniform(0, 2)) for it in people))

    async def _command(self, command: str) -> None:
        self.commands[await self._say(f"!bcrew {command}")] = command

    async def _add_by_name(self) -> None:
        if unsent := [it for it in _NEWCOMERS if f"add {it}" not in self.commands.values()]:
            await self._command(f"add {unsent[0]}")

    async def _add_by_description(self) -> None:
        await self._command(f"add a baker with {len(self.commands)} ovens")


async def open_rooms(fleet: Fleet, count: int, seed: int) -> list[Room]:
    """The bots take turns to open them."""
    rooms, channels = [], {}
    for number in range(count):
        round_, turn = divmod(number, len(fleet.bots))
        chat = fleet.bots[turn]
        if round_ % _DEBATES_A_CHANNEL == 0:
            channels[chat] = await fleet.new_channel(chat)
        command = await chat.brainstorm(
            f"Topic {number}?", agents="devil,tech", turns=10, channel=channels[chat]
        )
        thread = await command.thread()
        debate_id = await eventually(partial(fleet.id_of, thread))
        to_delete = number % _DELETE_ONE_IN == 1
        rooms.append(Room(chat, thread, debate_id, Random(f"{seed}:{number}"), to_delete))
    return rooms
