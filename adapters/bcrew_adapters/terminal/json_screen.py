"""One JSON object a line on standard output, for scripts."""

import json
from collections.abc import Mapping, Sequence

from bcrew_adapters.terminal.screen import Report
from bcrew_engine.types import Agent

# Legal in a JSON string, but many readers split lines at them.
_LINE_SEPARATORS = {0x2028: "\\u2028", 0x2029: "\\u2029"}


class JsonScreen:
    def opened(
        self, debate_id: str, topic: str, crew: Sequence[Agent], mode: str, mode_line: str
    ) -> None:
        _emit("opened", id=debate_id, topic=topic, agents=[agent.id for agent in crew], mode=mode)

    def recall(self, agent: Agent | None, heading: str, text: str) -> None:
        pass

    def hands(self, scores: Sequence[tuple[Agent, int]]) -> None:
        _emit("bids", scores={agent.id: score for agent, score in scores})

    def begin(self, agent: Agent, caption: str) -> None:
        pass

    def delta(self, agent: Agent, text: str) -> None:
        _emit("delta", speaker=agent.id, text=text)

    def finish(self, agent: Agent, text: str, *, turn: bool, cut_note: str = "") -> None:
        if turn:
            _emit("turn", speaker=agent.id, text=text, interrupted=bool(cut_note))

    def retract(self, agent: Agent, note: str) -> None:
        _emit("retracted", speaker=agent.id)

    def human(self, name: str, text: str) -> None:
        _emit("human", text=text)

    def notice(self, text: str) -> None:
        _emit("notice", text=text)

    def progress(self, stage: str, text: str) -> None:
        _emit("progress", stage=stage, text=text)

    def paused(self, reason: str, text: str) -> None:
        _emit("paused", reason=reason, text=text)

    def decision(self, report: Report, fields: Mapping[str, object]) -> None:
        _emit("decision", **fields)

    def ended(self, reason: str, summary: str, text: str) -> None:
        _emit("ended", reason=reason, summary=summary)


def _emit(kind: str, **fields: object) -> None:
    line = json.dumps({"type": kind, **fields}, ensure_ascii=False)
    print(line.translate(_LINE_SEPARATORS), flush=True)
