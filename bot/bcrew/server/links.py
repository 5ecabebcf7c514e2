"""Links in a chat: which are read, and who may be shown a message that one leads to."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from bcrew.commands.router import HumanMessage
from bcrew.links import LinkReader, listed, new_links
from bcrew.memory import Asker
from bcrew.presenter import Presenter
from bcrew.server.limits import allows_channel
from bcrew.settings import Settings
from bcrew_adapters.chat.platform import Place, Platform
from bcrew_engine.calls import Caller
from bcrew_engine.debate.events import CommandAnswered
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput
from bcrew_engine.links import link_name, links_in
from bcrew_engine.ports import Store
from bcrew_engine.text import one_line, paragraphs, printable
from bcrew_engine.types import Agent, Document, count_files

_PRESENTER = Presenter("chat")


@dataclass(frozen=True)
class ChatLinks:
    settings: Settings
    asker: Asker
    crew: Sequence[Agent]
    caller: Caller

    async def read(
        self, written: str, passed_on: str = "", known: Sequence[Document] = (), files: int = 0
    ) -> tuple[tuple[Document, ...], str]:
        """Read the links that the asker has `written`. Those that they `passed_on` get a notice."""
        reader = LinkReader(self.settings, self.crew, self.caller, self._read_message)
        evidence = await reader.read(written, known, files)
        own = set(links_in(written))
        notices = evidence.notices
        if others := [it for it in new_links(passed_on, known) if it not in own]:
            notices += (_not_read(self.settings, "links.passed_on", others),)
        return evidence.documents, paragraphs(*dict.fromkeys(map(_PRESENTER.error, notices)))

    async def _read_message(self, link: str) -> Document | None:
        platform, here = self.asker.platform, self.asker.place
        if not (platform and here and (linked := await platform.find_linked(link, here))):
            return None
        if not (linked.place and linked.read and await self._everyone_sees(platform, linked.place)):
            raise BadInput("links.not_for_all", link=link_name(link))
        message = await linked.read()
        if not message or not (text := printable(paragraphs(message.text, message.quoted)).strip()):
            raise BadInput("links.no_message", link=link_name(link))
        name = f"{one_line(message.author.name, 80)}, {message.at:%Y-%m-%d %H:%M:%S} UTC"
        return Document(name=name, text=text, kind="message", url=link)

    async def _everyone_sees(self, platform: Platform, place: Place) -> bool:
        return place == self.asker.place or (
            allows_channel(self.settings, place)
            and await self.asker.is_among_members()
            and await platform.audience(place) == "public"
        )


async def with_links(
    settings: Settings, platform: Platform, debate: Debate, message: HumanMessage, caller: Caller
) -> HumanMessage:
    written = message.for_crew(debate)
    passed_on = message.quoted if written or not message.text else ""
    links = ChatLinks(settings, Asker.within(debate, message.author, platform), debate.crew, caller)
    files = debate.file_count + count_files(message.documents)
    return message.with_documents(*await links.read(written, passed_on, debate.documents, files))


async def note_added_links(
    settings: Settings, store: Store, debate: Debate, edit: HumanMessage
) -> None:
    """Say that the links which an edit adds are not read. `debate` is from before the edit."""
    replies = (*debate.human_replies, *(debate.deferred or ()))
    texts = {it.message_id: it.text for it in replies if it.manner != "earlier"}
    texts[debate.opened.called_by] = debate.opened.topic_parts.get(debate.opened.called_by, "")
    before = set(links_in(text := texts.get(edit.id, "")))
    added = [it for it in new_links(edit.for_crew(debate), debate.documents) if it not in before]
    if text and added:
        key = f"{edit.id}:links:{sha256(' '.join(added).encode()).hexdigest()[:12]}"
        notice = _PRESENTER.error(_not_read(settings, "links.edited", added))
        await store.add(debate.id, CommandAnswered(message_id=key, text=notice), key=key)


def _not_read(settings: Settings, code: str, links: Sequence[str]) -> BadInput:
    return BadInput(code if settings.links else "links.off", links=listed(links))
