"""A speech and a summary, each put together from whole sentences."""

from collections.abc import AsyncGenerator

from bcrew_adapters.llm.local import prompts
from bcrew_adapters.llm.local.call import Call
from bcrew_adapters.llm.local.scene import flat
from bcrew_adapters.llm.local.sentences import novelty, stems, write_sentence
from bcrew_engine.model import Cue

# DRY penalises copying a run of words from the prompt, which a small model loves to do.
_INVENTIVE = {
    "temperature": 0.6,
    "min_p": 0.1,
    "dry_multiplier": 0.8,
    "dry_allowed_length": 3,
    "dry_penalty_last_n": 1_024,
}
_FAITHFUL = {"temperature": 0.2}
_REPLIES_QUOTED = 3
_QUOTE_TOKENS = 60


async def speak(call: Call, cue: Cue, context_tokens: int) -> AsyncGenerator[str]:
    speech = prompts.speech(cue, context_tokens)
    before = await call.render(speech.prompt)
    earlier = [line.text for line in cue.lines if not line.human]
    about = stems(speech.about)

    def merit(text: str) -> float:
        return novelty(text, earlier) * (0.5 if about and not about & stems(text) else 1)

    for opener in (speech.prompt.opener, f" {speech.follow}"):
        rest = await write_sentence(call, before + opener, _INVENTIVE, merit)
        if rest is None:
            return
        yield opener + rest
        before += opener + rest
        earlier.append(rest)
        about = set()


async def sum_up(call: Call, cue: Cue, context_tokens: int) -> AsyncGenerator[str]:
    if verdict := await _report(call, prompts.verdict_prompt(cue, context_tokens)):
        yield verdict + "\n"
    # Asked now, while the server still holds the transcript.
    next_step = await _report(call, prompts.next_step_prompt(cue, context_tokens))
    speakers = [line.speaker for line in cue.lines if not line.human]
    for speaker in dict.fromkeys(name for name in speakers if name != cue.agent.name):
        if position := await _report(call, prompts.position_prompt(cue, speaker, context_tokens)):
            yield f"\n- {position}"
    # Word for word: a constraint that is retold loosely is worse than none.
    for line in [line for line in cue.lines if line.human][-_REPLIES_QUOTED:]:
        yield f"\n- {line.speaker} said: “{flat(line.text, _QUOTE_TOKENS)}”"
    if next_step:
        yield f"\n\n{next_step}"


async def _report(call: Call, prompt: prompts.Prompt) -> str | None:
    before = await call.render(prompt) + prompt.opener
    rest = await write_sentence(call, before, _FAITHFUL, lambda _: 1)
    return prompt.opener + rest if rest else None
