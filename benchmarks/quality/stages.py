"""Takes one request through the chosen stages, and skips whatever is already saved."""

import asyncio
import sys
from collections.abc import Awaitable, Collection
from dataclasses import dataclass, field

from bcrew.i18n import error_text
from bcrew.presenter import fault_text
from bcrew.wiring import Services
from bcrew_engine.errors import BcrewError, ModelError
from bcrew_engine.types import Agent
from benchmarks.quality.cases import Case
from benchmarks.quality.crew import hold_debate
from benchmarks.quality.judge import compare
from benchmarks.quality.results import Contender, Opponent, Results
from benchmarks.quality.rival import ask_rival

STAGES = ("write", "silent", "rival", "judge")


@dataclass
class Trial:
    case: Case
    results: Results
    stages: Collection[str]
    turns: int
    record: bool
    writers: Services
    judges: Services
    agent: Agent
    """Picks the model of the rival and of the judge."""
    failed: bool = field(default=False, init=False)

    async def run(self) -> None:
        """A step that fails is reported, and the steps that do not need it go on."""
        await asyncio.gather(self._crew_and_rival(), self._debate("silent", "silent", turns=0))
        await self._judge("silent")

    async def _crew_and_rival(self) -> None:
        await self._debate("write", "crew", self.turns)
        ours = self.results.answer("crew")
        if "rival" in self.stages and not self.results.answer("rival"):
            if ours:
                await self._step("rival", self._ask_rival(ours.words))
            else:
                self._fail("rival", "It needs the crew's answer. Run the write stage.")
        await self._judge("rival")

    async def _debate(self, stage: str, contender: Contender, turns: int) -> None:
        async def hold() -> None:
            record = self.record and contender == "crew"
            session = await hold_debate(self.writers, self.case, turns, record=record)
            self.results.save(f"{contender}-export.md", session.export)
            self.results.save(f"{contender}-terminal.txt", session.terminal)
            self.results.save_answer(contender, session.answer)

        if stage in self.stages and not self.results.answer(contender):
            await self._step(stage, hold())

    async def _ask_rival(self, words: int) -> None:
        answer = await ask_rival(self.writers, self.agent, self.case, words)
        self.results.save_answer("rival", answer)

    async def _judge(self, opponent: Opponent) -> None:
        ours, theirs = self.results.answer("crew"), self.results.answer(opponent)
        if "judge" not in self.stages or not ours or not theirs:
            return

        async def judge(crew_first: bool) -> None:
            judgement = await compare(
                self.judges,
                self.agent,
                self.case,
                ours=ours.text,
                theirs=theirs.text,
                opponent=opponent,
                crew_first=crew_first,
            )
            self.results.save_judgement(judgement)

        orders = {True, False} - {it.crew_first for it in self.results.judgements(opponent)}
        await asyncio.gather(*(self._step(f"judge ({opponent})", judge(it)) for it in orders))

    async def _step(self, name: str, work: Awaitable[None]) -> None:
        try:
            await work
        except ModelError as error:
            self._fail(name, fault_text(error.fault))
        except BcrewError as error:
            self._fail(name, error_text(error))
        else:
            print(f"{self.case.name}: {name} is done.", file=sys.stderr)

    def _fail(self, name: str, reason: str) -> None:
        self.failed = True
        print(f"{self.case.name}: {name} failed. {reason}", file=sys.stderr)
