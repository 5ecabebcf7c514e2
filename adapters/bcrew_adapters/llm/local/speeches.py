"""A speech and a summary, each put together from whole sentences."""

from collections.abc import AsyncGenerator, Callable

from bcrew_adapters.llm.local import prompts
from bcrew_adapters.llm.local.call import Call
from bcrew_adapters.llm.local.scene import flat
from bcrew_adapters.llm.local.sentences import INVENTIVE, novelty, plainness, stems, write_sentence
from bcrew_engine.debate.addressing import is_question
from bcrew_engine.debate.keeping import invented, with_facts
from bcrew_engine.model import Cue

_FAITHFUL = {"temperature": 0.3}
_REPLIES_QUOTED = 5
_QUOTE_TOKENS = 60


async def speak(call: Call, cue: Cue, context_tokens: int) -> AsyncGenerator[str]:
    speech = prompts.speech(cue, context_tokens)
    before = await call.render(speech.prompt)
    first, *others = speech.occasion.openers
    earlier = [line.text for line in cue.lines if not line.human]
    about, asks = stems(speech.occasion.about), False
    # An opening is given no ledger.
    known = with_facts(cue.ledger, speech.prompt.user)

    def merit(text: str) -> float:
        relevance = 0.2 if about and not about & stems(text) else 1
        in_person = 0.2 if cue.agent.name in text else 1
        sourced = 0.1 if invented(known, text) else 1
        in_form = not asks or is_question(text)
        return relevance * in_person * sourced * in_form * novelty(text, earlier) * plainness(text)

    for opener in (first, *(f" {it}" for it in others)):
        rest = await write_sentence(call, before + opener, INVENTIVE, merit)
        if rest is None:
            return
        yield opener + rest
        before += opener + rest
        earlier.append(rest)
        about, asks = set(), speech.occasion.asks


async def sum_up(call: Call, cue: Cue, context_tokens: int) -> AsyncGenerator[str]:
    gap = ""
    if any(not line.human for line in cue.lines):
        prompt = prompts.verdict_prompt(cue, context_tokens)
        if verdict := await _report(call, prompt):
            yield verdict
            gap = "\n\n"
    # Asked now, while the server still holds the transcript.
    next_step = await _report(call, prompts.next_step_prompt(cue, context_tokens), plainness)
    async for point in _points(call, cue, context_tokens):
        yield f"{gap}- {point}"
        gap = "\n"
    if next_step:
        yield f"\n\n{next_step}" if gap else next_step


async def _points(call: Call, cue: Cue, context_tokens: int) -> AsyncGenerator[str]:
    speakers = [line.speaker for line in cue.lines if not line.human]
    for speaker in dict.fromkeys(name for name in speakers if name != cue.agent.name):
        if position := await _report(call, prompts.position_prompt(cue, speaker, context_tokens)):
            yield position
    # Word for word: a constraint that is retold loosely is worse than none.
    for line in [line for line in cue.lines if line.human][-_REPLIES_QUOTED:]:
        yield f"{line.speaker} said: “{flat(line.text, _QUOTE_TOKENS)}”"


async def _report(
    call: Call, prompt: prompts.Prompt, merit: Callable[[str], float] = lambda _: 1
) -> str | None:
    before = await call.render(prompt) + prompt.opener
    rest = await write_sentence(call, before, _FAITHFUL, merit)
    return prompt.opener + rest if rest else None
