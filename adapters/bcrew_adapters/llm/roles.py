"""The two castings that are not simply one model."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import NoReturn, TypeVar

from bcrew_adapters.llm.catalog import PROVIDERS, ModelRef
from bcrew_engine.errors import ModelError
from bcrew_engine.forms import Form
from bcrew_engine.model import Cue, Meter, Model
from bcrew_engine.types import Bid, Fault

T = TypeVar("T")


@dataclass(frozen=True)
class Pair:
    """One model speaks, and another, usually cheaper, bids."""

    speaker: Model
    bidder: Model

    @property
    def name(self) -> str:
        return self.speaker.name

    @property
    def parallel(self) -> bool:
        return self.speaker.parallel and self.bidder.parallel

    async def prepare(self) -> None:
        await self.speaker.prepare()
        await self.bidder.prepare()

    async def bid(self, cue: Cue, meter: Meter) -> Bid:
        return await self.bidder.bid(cue, meter)

    def speak(self, cue: Cue, meter: Meter) -> AsyncGenerator[str]:
        return self.speaker.speak(cue, meter)

    def trims(self, cue: Cue) -> bool:
        return self.speaker.trims(cue)

    async def fill(self, form: Form[T], meter: Meter) -> T:
        return await (self.bidder if form.routine else self.speaker).fill(form, meter)

    async def aclose(self) -> None:
        await self.speaker.aclose()
        await self.bidder.aclose()


class Miscast:
    """Plays an agent whose file names an unknown provider, so that only that agent is benched."""

    parallel = True

    def __init__(self, ref: ModelRef) -> None:
        self.name = str(ref)

    async def prepare(self) -> NoReturn:
        detail = f"its provider is none of {', '.join(PROVIDERS)}"
        raise ModelError(Fault(cause="unknown_model", model=self.name, detail=detail))

    async def bid(self, cue: Cue, meter: Meter) -> Bid:
        await self.prepare()

    async def speak(self, cue: Cue, meter: Meter) -> AsyncGenerator[str]:
        yield await self.prepare()

    def trims(self, cue: Cue) -> bool:
        return False

    async def fill(self, form: Form[T], meter: Meter) -> T:
        await self.prepare()

    async def aclose(self) -> None:
        """It holds nothing."""
