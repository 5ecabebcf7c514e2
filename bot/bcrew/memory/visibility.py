"""Who may see what of a team's memory. Every search in a debate or a chat goes through `View`.

A debate is shown in its own channel, and elsewhere in its workspace only if its channel is public
at that moment. The platform is asked each time, since channels and roles change. Guests, and
channels that are shared with outsiders, get their own channel's debates and nothing else.
"""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from bcrew_adapters.chat.platform import Place, Platform
from bcrew_engine.debate.events import HumanReplied
from bcrew_engine.debate.state import Debate
from bcrew_engine.ports import TERMINAL, Entry, Hit, Index, Matches, workspace_team
from bcrew_engine.tasks import together
from bcrew_engine.types import Person

_MOST_READERS = 10
_RANKED = 500
_CHECKS_S = 10


@dataclass(frozen=True)
class Asker:
    """Who wants to know, and where the answer will be shown. A terminal has no place."""

    person: Person
    place: Place | None = None
    platform: Platform | None = None
    readers: tuple[Person, ...] = ()
    """Others who are known to read the answer."""

    @classmethod
    def within(cls, debate: Debate, person: Person, platform: Platform | None) -> Self:
        thread = debate.opened.thread
        asker = cls(person, Place.of(thread) if thread else None, platform)
        return asker.with_readers(debate.opened.opener, debate.human_replies)

    def with_readers(self, opener: Person, replies: Sequence[HumanReplied]) -> Self:
        """The readers are a debate's opener and those who wrote last. An app has no role."""
        authors = (it.author for it in reversed(replies) if not it.by_app)
        people = {it.id: it for it in (opener, *authors)}
        return replace(self, readers=tuple(islice(people.values(), _MOST_READERS)))

    @property
    def team(self) -> str:
        return workspace_team(self.place.platform, self.place.workspace) if self.place else TERMINAL

    async def is_among_members(self) -> bool:
        """False if the answer would reach a guest, or a channel that is shared with outsiders."""
        if not self.place or not self.platform:
            return not self.place
        ids = {self.person.id, *(reader.id for reader in self.readers)}
        audience, *roles = await together(
            [
                self.platform.audience(self.place),
                *(self.platform.role(self.place, it) for it in ids),
            ]
        )
        return audience != "shared" and "guest" not in roles


@dataclass(frozen=True)
class View:
    """The past debates that one asker may be shown."""

    index: Index
    asker: Asker
    among_members: bool

    @classmethod
    async def of(cls, index: Index, asker: Asker) -> Self:
        return cls(index, asker, await asker.is_among_members())

    async def find(
        self, words: str | None, most: int, *, settled: bool = False, headings: bool = False
    ) -> list[Entry]:
        """The best matches, or with no `words` the newest debates. See `Index.matches`."""
        matches = await self.index.matches(
            self.asker.team, words, settled=settled, headings=headings
        )
        channels = await self._channels_to_search(matches, most)
        hits = await asyncio.to_thread(matches.best, most, channels)
        # An id may have passed to another debate since the search.
        entries = await self.index.entries([hit.id for hit in hits])
        return [it for it in entries if it.channel in channels]

    async def still_visible(self, entries: Sequence[Entry]) -> list[Entry]:
        """After a model's call, without what was deleted, changed or made private meanwhile."""
        channels = {self._here} | await self._public({it.channel for it in entries} - {self._here})
        stored = await self.index.entries([it.id for it in entries])
        return [it for it in entries if it.channel in channels and it in stored]

    def link(self, entry: Entry) -> str:
        return self.asker.platform.link(entry.opened) if self.asker.platform else ""

    @property
    def _here(self) -> str:
        return self.asker.place.channel if self.asker.place else ""

    async def _channels_to_search(self, matches: Matches, most: int) -> set[str]:
        """This channel, and the public ones that have the best matches.

        Each check is a call to the platform, so a channel is checked only once a debate of its own
        would be shown. Those that there was no time to check count as private.
        """
        visible = {self._here}
        unchecked = set(matches.channels - visible if self.among_members else ())
        with suppress(TimeoutError):
            async with asyncio.timeout(_CHECKS_S):
                while unchecked:
                    hits = await asyncio.to_thread(matches.best, _RANKED, visible | unchecked)
                    while due := _best_channels(hits, most, visible | unchecked) - visible:
                        unchecked -= due
                        visible |= await self._public(due)
                    # With too few left, rank again: hidden debates may have pushed others out.
                    if sum(hit.channel in visible for hit in hits) >= min(most, len(hits)):
                        break
        return visible

    async def _public(self, channels: Iterable[str]) -> set[str]:
        place, platform, asked = self.asker.place, self.asker.platform, list(channels)
        if not (place and platform and self.among_members):
            return set()
        audiences = await together(platform.audience(replace(place, channel=it)) for it in asked)
        return {it for it, audience in zip(asked, audiences, strict=True) if audience == "public"}


def _best_channels(hits: Iterable[Hit], most: int, channels: set[str]) -> set[str]:
    """Those of the first `most` hits that are in `channels`."""
    return set(islice((hit.channel for hit in hits if hit.channel in channels), most))
