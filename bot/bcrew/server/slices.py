"""When a driver may hand its debate back to the queue."""

import time
from typing import Any, cast

from bcrew.wiring import Services
from bcrew_engine.model import Model
from bcrew_engine.types import Agent


class Slice:
    """It lasts its time, and then for as long as a form, such as a recap, is being filled."""

    def __init__(self, services: Services, seconds: float) -> None:
        self._services = services
        self._ends = time.monotonic() + seconds
        self.forms = 0

    def is_over(self) -> bool:
        return not self.forms and time.monotonic() >= self._ends

    def cast(self, agent: Agent) -> Model:
        return cast(Model, _Watched(self._services.cast(agent), self))


class _Watched:
    def __init__(self, model: Model, part: Slice) -> None:
        self._model = model
        self._slice = part

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def fill(self, *arguments: Any) -> Any:
        self._slice.forms += 1
        try:
            return await self._model.fill(*arguments)
        finally:
            self._slice.forms -= 1
