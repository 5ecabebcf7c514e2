"""One JSON object a line on standard output, for scripts."""

import json
from collections.abc import Mapping, Sequence

from bcrew_adapters.terminal.screen import Ranking
from bcrew_engine.types import Agent

# Legal in a JSON string, but many readers split lines at them.
_LINE_SEPARATORS = {0x2028: "\\u2028", 0x2029: "\\u2029"}


class JsonScreen:
    def __init__(self) -> None:
        self._in_answer = False
        """The answer is one event, and never a `delta`, a `turn` or `retracted`."""

    def opened(
        self, debate_id: str, topic: str, crew: Sequence[Agent], mode: str, mode_line: str
    ) -> None:
        _emit("opened", id=debate_id, topic=topic, agents=[agent.id for agent in crew], mode=mode)

    def recall(self, agent: Agent | None, heading: str, text: str) -> None:
        pass

    def hands(self, scores: Sequence[tuple[Agent, int]]) -> None:
        _emit("bids", scores={agent.id: score for agent, score in scores})

    def begin(self, agent: Agent, caption: str, *, answer: bool) -> None:
        self._in_answer = answer

    def delta(self, agent: Agent, text: str) -> None:
        if not self._in_answer:
            _emit("delta", speaker=agent.id, text=text)

    def finish(self, agent: Agent, text: str, *, turn: bool, cut_note: str = "") -> None:
        if self._in_answer:
            _emit("answer", text=text)
        elif turn:
            _emit("turn", speaker=agent.id, text=text, interrupted=bool(cut_note))

    def retract(self, agent: Agent, note: str) -> None:
        if not self._in_answer:
            _emit("retracted", speaker=agent.id)

    def human(self, name: str, text: str) -> None:
        _emit("human", text=text)

    def notice(self, text: str) -> None:
        _emit("notice", text=text)

    def progress(self, stage: str, text: str) -> None:
        _emit("progress", stage=stage, text=text)

    def paused(self, reason: str, text: str) -> None:
        _emit("paused", reason=reason, text=text)

    def decision(
        self, caveats: Sequence[str], ranking: Ranking | None, fields: Mapping[str, object]
    ) -> None:
        _emit("decision", **fields)

    def ended(self, reason: str, summary: str, answer: str, text: str) -> None:
        _emit("ended", reason=reason, summary=summary, answer=answer)


def _emit(kind: str, **fields: object) -> None:
    line = json.dumps({"type": kind, **fields}, ensure_ascii=False)
    print(line.translate(_LINE_SEPARATORS), flush=True)
