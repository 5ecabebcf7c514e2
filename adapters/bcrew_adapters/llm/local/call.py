"""One bid, speech or form: several small requests to the server, counted as one call."""

import math
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from bcrew_adapters.llm.local.prompts import Prompt
from bcrew_adapters.llm.local.server import Server
from bcrew_engine.types import Usage

_FORCED = 1_000
_TOKENS_RANKED = 400
# The server remembers one prompt in each slot, so a bid does not push the transcript out.
_WRITING_SLOT, _WEIGHING_SLOT = 0, 1


@dataclass
class Reply:
    text: str = ""
    cut_off: bool = False
    logprob: float = 0
    """Of the last token, before any bias. Only if the request asked for probabilities."""
    odds: dict[str, float] = field(default_factory=dict)
    """The probability of each of the likeliest tokens in its place."""


@dataclass
class Call:
    server: Server
    _timings: list[dict[str, int]] = field(default_factory=list)
    _unfinished: bool = False

    async def render(self, prompt: Prompt) -> str:
        """The prompt in the model's own chat template, up to the first word of its answer."""
        messages = [
            # Or a human could type the template's own markers.
            {"role": role, "content": text.replace("<|", "< |")}
            for role, text in (("system", prompt.system), ("user", prompt.user))
        ]
        body = {"messages": messages, "chat_template_kwargs": {"enable_thinking": False}}
        return str((await self.server.ask("/apply-template", body))["prompt"])

    async def complete(self, prompt: str | list[int], **options: Any) -> Reply:
        reply = Reply()
        timings: dict[str, int] = {}
        self._timings.append(timings)
        self._unfinished = True
        body = {"prompt": prompt, "id_slot": _WRITING_SLOT} | options
        async with aclosing(self.server.complete(body)) as events:
            async for event in events:
                timings.update(event.get("timings", {}))
                reply.text += event["content"] + event.get("stopping_word", "")
                reply.cut_off = event.get("stop_type") == "limit"
                for token in event.get("completion_probabilities", ()):
                    reply.logprob = token["logprob"]
                    rivals = token.get("top_logprobs", ())
                    reply.odds = {it["token"]: math.exp(it["logprob"]) for it in rivals}
        self._unfinished = False
        return reply

    async def next_words(self, prompt: str) -> dict[str, float]:
        """The likeliest words to follow `prompt`, each with its probability."""
        reply = await self.complete(prompt, n_predict=1, n_probs=_TOKENS_RANKED, temperature=0)
        return {token[1:]: odds for token, odds in reply.odds.items() if token.startswith(" ")}

    async def logprob(self, prompt: str, answer: str, *, tokens: int) -> float:
        """How likely the model is to go on from `prompt` with the first `tokens` of `answer`."""
        # The server gives probabilities only for what it writes, so it is made to write them.
        context = await self._tokenize(prompt, add_special=True)
        total = 0.0
        for token in (await self._tokenize(answer, add_special=False))[:tokens]:
            bias = [[token, _FORCED]]
            reply = await self.complete(
                context,
                n_predict=1,
                n_probs=1,
                temperature=0,
                logit_bias=bias,
                id_slot=_WEIGHING_SLOT,
            )
            total += reply.logprob
            context.append(token)
        return total

    def usage(self, model: str) -> Usage:
        """What the requests share is read once, and so it is counted once."""
        cached = self._timings[0].get("cache_n", 0) if self._timings else 0
        return Usage(
            model=model,
            input_tokens=cached + self._sum("prompt_n"),
            output_tokens=self._sum("predicted_n"),
            cached_tokens=cached,
            estimated=self._unfinished,
        )

    def _sum(self, count: str) -> int:
        return sum(max(0, timings.get(count, 0)) for timings in self._timings)

    async def _tokenize(self, text: str, *, add_special: bool) -> list[int]:
        body = {"content": text, "add_special": add_special}
        return list((await self.server.ask("/tokenize", body))["tokens"])
