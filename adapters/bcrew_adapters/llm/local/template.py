"""Adapts requests to a model's chat template.

Templates are programs, so we do not read one. We have it render a sample conversation, and look at
what it added and what it removed.
"""

import re
from dataclasses import replace

from bcrew_engine.llm import ChatMessage, Image, Request, Text

_NO_HEADER = " /system_override /no_think"
"""Makes SmolLM3's template leave out its header of dates and modes, which takes seconds to read."""
_MARKER = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]")
_COMMON_MARKERS = ("<|", "</s>")

SAMPLE_MESSAGES = [
    {"role": "system", "content": f"Be brief.{_NO_HEADER}"},
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": "Goodbye."},
]


class ChatTemplate:
    def __init__(self, sample: str) -> None:
        """`sample` is `SAMPLE_MESSAGES` as the template renders them."""
        obeys_flags = "Be brief." in sample and _NO_HEADER not in sample
        self._system_suffix = _NO_HEADER if obeys_flags else ""
        self._markers = {*_COMMON_MARKERS, *_MARKER.findall(sample)}

    def adapt(self, request: Request) -> Request:
        system = self._escape(request.system) + self._system_suffix
        return replace(request, system=system, messages=tuple(map(self._message, request.messages)))

    def _message(self, message: ChatMessage) -> ChatMessage:
        # The parts are joined first, because a marker could be split between two of them.
        images = (part for part in message.parts if isinstance(part, Image))
        return replace(message, parts=(Text(self._escape(message.text)), *images))

    def _escape(self, text: str) -> str:
        """Break the markers that begin and end a turn, so that nobody can type a turn."""
        for marker in self._markers:
            text = text.replace(marker, f"{marker[0]} {marker[1:]}")
        return text
