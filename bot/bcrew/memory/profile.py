"""What a team wants every debate to know about it. The text before the last change is kept too."""

from dataclasses import dataclass
from datetime import date

from bcrew_engine.debate.events import now
from bcrew_engine.errors import BadInput
from bcrew_engine.ports import Index
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import Value

MAX_PROFILE_CHARS = 4_000


class TeamProfile(Value):
    text: str = ""
    earlier: str = ""
    by: str = ""
    """Who made the last change."""
    day: date | None = None


@dataclass(frozen=True)
class Profiles:
    index: Index

    async def read(self, team: str) -> TeamProfile:
        facts = await self.index.facts(f"profile:{team}")
        return TeamProfile.model_validate_json(facts.get("profile", "{}"))

    async def change(self, team: str, typed: str, by: str) -> TeamProfile | None:
        """`typed` is the new text, `clear` or `undo`. None if the profile reads so already."""
        profile, text = await self.read(team), printable(typed).strip()
        if len(text) > MAX_PROFILE_CHARS:
            raise BadInput("memory.long_profile", length=len(text), limit=MAX_PROFILE_CHARS)
        if text.lower() == "undo" and not profile.day:
            raise BadInput("memory.nothing_to_undo")
        text = {"undo": profile.earlier, "clear": ""}.get(text.lower(), text)
        if text == profile.text:
            return None
        changed = TeamProfile(
            text=text, earlier=profile.text, by=one_line(by, 80), day=now().date()
        )
        await self.index.set_facts(f"profile:{team}", {"profile": changed.model_dump_json()})
        return changed
