"""A crew and cues for the local model's tests."""

from bcrew_adapters.llm.local.call import Reply
from bcrew_adapters.llm.local.model import LocalModel
from bcrew_engine.model import Cue, Line
from bcrew_engine.types import Agent

TOPIC = "Should a bakery deliver by bicycle?"


def agent(id, name, role, interests=""):
    return Agent(
        id=id, name=name, emoji="💬", color="#808080", text=role, role=role, interests=interests
    )


CHAIR = agent("facilitator", "Facilitator", "Keeps the debate on its question.")
DEVIL = agent("devil", "Devil's Advocate", "Finds the way this idea fails.")
TECH = agent("tech", "Tech Lead", "Works out how the idea would be built.")
LAWYER = agent("lawyer", "Lawyer", "Spots legal exposure.", "- A permit is needed")
CREW = (CHAIR, DEVIL, TECH, LAWYER)


def cue(job, agent, *lines, topic=TOPIC, **more):
    return Cue(job, agent, "2026-01-01-001", topic, CREW, lines, **more)


def human(text, **more):
    return Line("Mina", text, human=True, **more)


def local_model(name, timeout_s=None):
    return LocalModel(str(name), context_tokens=None, timeout_s=timeout_s)


class ScriptedCall:
    """Writes its replies in order, and then nothing. `odds(prompt)` gives the next words."""

    def __init__(self, *replies, odds=lambda prompt: {}):
        self.replies = [Reply(r) if isinstance(r, str) else r for r in replies]
        self.odds = odds
        self.prompts = []

    async def render(self, prompt):
        return f"{prompt.user}\n"

    async def complete(self, prompt, **options):
        self.prompts.append(prompt)
        return self.replies.pop(0) if self.replies else Reply()

    async def next_words(self, prompt):
        self.prompts.append(prompt)
        return self.odds(prompt)
