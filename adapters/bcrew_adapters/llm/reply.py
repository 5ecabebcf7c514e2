"""One streamed reply as it adds up: whether it is whole, and what it cost."""

from bcrew_adapters.llm.wire import Failure, Piece, Request
from bcrew_engine.text import estimate_tokens
from bcrew_engine.types import Usage

_WHOLE = ("stop", "end_turn", "stop_sequence", "eos", "eos_token")
_CUT = ("length", "max_tokens")
_REFUSED = ("refusal", "content_filter")
# Some servers ignore the output limit. A reply is given up at about four times that length.
_RUNAWAY_CHARS_PER_TOKEN = 16


class Reply:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._text = ""
        self._thought = ""
        self._finish: str | None = None
        self._input_tokens = self._cached_tokens = self._output_tokens = 0
        self.begun = False

    def add(self, piece: Piece) -> str:
        """Return the text that `piece` adds."""
        text = _encodable(piece.text)
        self.begun = True
        self._text += text
        self._thought += piece.thought and _encodable(piece.thought)
        self._finish = self._finish or piece.finish
        if piece.input_tokens or piece.cached_tokens or piece.output_tokens:
            self._input_tokens = max(self._input_tokens, piece.input_tokens or 0)
            self._cached_tokens = max(self._cached_tokens, piece.cached_tokens or 0)
            self._output_tokens = max(self._output_tokens, piece.output_tokens or 0)
        written = len(self._text) + len(self._thought)
        if written > self._request.output_tokens * _RUNAWAY_CHARS_PER_TOKEN:
            raise Failure("invalid", "the reply ran past its length limit")
        return text

    @property
    def finished(self) -> bool:
        return bool(self._finish)

    @property
    def shows_thinking(self) -> bool:
        """Hidden thinking shows too: as a limit that was reached with little text."""
        starved = estimate_tokens(self._text) < self._request.output_tokens // 2
        inline = self._text.lstrip().startswith("<think")
        return bool(self._thought) or inline or (self._finish in _CUT and starved)

    def check(self) -> None:
        """Raise `Failure` unless the reply is whole. A stream can be cut without an error."""
        if not self.begun:
            raise Failure("invalid", "the server's answer was not a model's stream")
        if self._finish in _REFUSED:
            raise Failure("refused", "the model declined to answer")
        if self._finish == "model_context_window_exceeded":
            raise Failure("overflow", "the reply did not fit in the model's context")
        if self._finish in _CUT:
            raise Failure("invalid", "the reply was cut off at its length limit")
        if self._finish not in _WHOLE:
            raise Failure("invalid", f"the reply ended early ({self._finish or 'no reason given'})")
        if not self._text.strip():
            raise Failure("invalid", "the reply was empty")

    def usage(self, model: str) -> Usage:
        counted = self.finished and self._input_tokens > 0 and self._output_tokens > 0
        guess = max(self._output_tokens, estimate_tokens(self._text + self._thought))
        return Usage(
            model=model,
            input_tokens=self._input_tokens or self._request.prompt.tokens,
            output_tokens=self._output_tokens if counted else guess,
            cached_tokens=self._cached_tokens,
            estimated=not counted,
        )


def _encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which nothing after us could count or store."""
    return text.encode(errors="ignore").decode()
