"""A role at work: it uses its tools until it hands in an answer that can be read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from bcrew_engine import forms as f
from bcrew_engine.builder.ports import Files, Refused
from bcrew_engine.builder.prompts import Job, Role, Step
from bcrew_engine.builder.tools import perform
from bcrew_engine.debate.calls import Caller
from bcrew_engine.errors import BcrewError, InvalidReply, ModelError
from bcrew_engine.types import Agent, Fault

T = TypeVar("T")

MOST_STEPS = 16
MOST_REJECTIONS = 3
_MOST_ACTIONS = 20
_MOST_REFUSED_IN_A_ROW = 8
_REFUSED = "Refused: "


class Stuck(BcrewError):
    """A role used up its replies without handing in anything usable."""


@dataclass(frozen=True)
class Crew:
    caller: Caller
    roles: Mapping[Role, Agent]
    language: str
    """The instruction that says which to write in."""
    files: Files | None = None

    async def do(self, job: Job[T]) -> T:
        """Raises `Stuck`, or `ModelError` for a fault that is not in what the model wrote."""
        agent, rejections = self.roles[job.role], 0
        notes: list[str] = []
        for left in range(MOST_STEPS, 0, -1):
            reply = await self.caller.fill(
                agent, Step(job, agent, self.language, tuple(notes), left)
            )
            try:
                fields = _usable(reply)
                if self._act(job, fields, notes):
                    return job.read(fields)
            except InvalidReply as error:
                rejections += 1
                if rejections == MOST_REJECTIONS:
                    raise Stuck("plan.rejected", role=agent.name, detail=str(error)) from None
                notes.append(f"Your answer was sent back: {error}. Give it again, put right.")
            recent = notes[-_MOST_REFUSED_IN_A_ROW:]
            if (
                sum(note.partition("\n")[2].startswith(_REFUSED) for note in recent)
                == _MOST_REFUSED_IN_A_ROW
            ):
                raise Stuck("plan.all_refused", role=agent.name, count=_MOST_REFUSED_IN_A_ROW)
        raise Stuck("plan.out_of_steps", role=agent.name, steps=MOST_STEPS)

    def _act(self, job: Job[T], fields: f.Fields, notes: list[str]) -> bool:
        """Return whether the role has finished. It has not if a tool refused."""
        actions = [f.fields_of(action) for action in f.items(fields.get("actions"))]
        if not (job.tools and self.files and actions):
            return True
        if len(actions) > _MOST_ACTIONS:
            raise InvalidReply(f"a reply has at most {_MOST_ACTIONS} actions, so none was done")
        finished = fields.get("done") is True
        for action in actions:
            tool = f.line(action.get("tool"), 20)
            try:
                if tool not in job.tools:
                    raise Refused("you have no such tool")
                result = perform({**action, "tool": tool}, self.files)
            except Refused as refusal:
                result, finished = f"{_REFUSED}{refusal}.", False
            about = f.line(action.get("text"), 80) if tool == "search" else ""
            notes.append(f"> {tool} {f.line(action.get('path'))} {about}".rstrip() + f"\n{result}")
        return finished


def _usable(reply: f.Fields | Fault) -> f.Fields:
    if not isinstance(reply, Fault):
        return reply
    if reply.cause == "invalid":
        raise InvalidReply(reply.detail or "the reply could not be read")
    raise ModelError(reply)
