"""A desk that only takes notes, for testing the Slack adapter without the engine."""

import asyncio

from bcrew.i18n import in_language, tr
from bcrew_adapters.chat.surface import Proposal
from bcrew_engine.debate.events import DebateOpened, Rules
from bcrew_engine.errors import BadInput
from bcrew_engine.types import Agent

DEVIL = Agent(
    id="devil", name="Devil's Advocate", emoji="😈", color="#FF5733", text="", role="", interests=""
)


class FakeDesk:
    def __init__(self):
        self.debates = {}
        self.heard = []
        self.asked = []
        self.unsaid = []
        self.lost = []
        self.admitted = []
        self.turn_away = None
        self.failure = None
        self.store_is_up = asyncio.Event()
        self.store_is_up.set()

    def propose(self, summons):
        if summons.text in {"", "help"} or "--agents" in summons.text:
            raise BadInput("desk.refused", text=summons.text[:100])
        opened = DebateOpened(
            topic=summons.text, crew=(DEVIL,), rules=Rules(), opener=summons.opener
        )
        return Proposal(opened, "**Reply** to join in.", summons.place)

    async def admit(self, proposal):
        self.admitted.append(proposal)
        if self.turn_away:
            raise self.turn_away
        return proposal

    async def open(self, proposal, thread, first_post_id=""):
        await self._reach_store()
        self.debates[thread] = proposal.opened.model_copy(update={"thread": thread})

    async def hosts(self, thread):
        self.asked.append(thread)
        if self.failure:
            raise self.failure
        return thread in self.debates

    async def hear(self, message):
        await self._reach_store()
        self.heard.append(message)

    async def unsay(self, thread, message_id):
        self.unsaid.append((thread, message_id))

    async def lose(self, thread):
        self.lost.append(thread)

    def in_language(self, topic):
        return in_language(topic, None)

    def word(self, code, /, **facts):
        return tr(code, **facts) if code.startswith("slack.") else f"{code} {facts}"

    async def _reach_store(self):
        await self.store_is_up.wait()
        if self.failure:
            raise self.failure
