"""The rival: one call to the same model, with a good prompt and all that the human says."""

from bcrew.wiring import Services
from bcrew_engine.errors import ModelError
from bcrew_engine.llm import Meter, Request, user_message
from bcrew_engine.text import answer_in, paragraphs
from bcrew_engine.types import Agent, Fault
from benchmarks.quality.cases import Case
from benchmarks.quality.results import Answer

_RULES = """\
You are an expert adviser with deep practical experience of the matter at hand. The person will \
act on your reply and cannot ask again. Before you write, think it through as a sceptic, an \
engineer and a product manager would, check your sums, and check your advice against every fact \
and constraint that they gave.
- Lead with the answer. Be specific to their situation, use their figures, and say what you assume.
- Be frank: what they would like to hear is no evidence. Point out what they have overlooked.
- Answer every question. If one is put to a role, such as @tech, @pm or @devil (a devil's \
advocate), answer it yourself from that point of view.
- Write in the language of the request, plainly, with no preamble. It is read in a chat window, so \
use short paragraphs, lists and a few bold lead-ins, and no tables.\
"""
_BY_MODE = {
    "decide": """\
They need a decision. Find the real problem, and weigh the alternatives, including any that they \
have not named. Commit to one, show the reasons and sums that decide it, and say why the tempting \
alternative loses. Give ordered next steps that fit their means, a cheap test of the main risk \
with a pass mark, and what would change your advice.\
""",
    "ideas": """\
They need ideas. Think of far more than you will give, and discard the obvious ones and any that \
break a constraint. Give many that differ in kind and daring, built on what these people have, \
each concrete enough to act on. Group them, pick the best three and say why, and say what to try \
first. If they ask for wilder ones, be really surprising.\
""",
    "review": """\
They need a review. Check every claim, sum and edge case, and look for contradictions and for what \
is missing. Give your verdict, and then the findings in order of severity. For each, quote the \
place, say what harm follows, and write out the fix. Leave out matters of taste, and say what \
should stay.\
""",
    "premortem": """\
They need a premortem. Assume that the plan has failed, and test its dates and figures. Give the \
likeliest and costliest causes in order, each as a chain of events that is specific to this plan, \
with an early sign that has a threshold, and what to change now. Include causes to do with people. \
End with what to do this week, and when to stop or postpone.\
""",
}
_OUTPUT_TOKENS = 6_000


def rival_request(case: Case, words: int) -> Request:
    length = (
        f"Write about {words} words, within a tenth of that. Count what spaces separate, or in "
        "Chinese and Japanese each character."
    )
    return Request(
        paragraphs(_RULES, _BY_MODE[case.mode]),
        user_message(paragraphs(case.text, length)),
        _OUTPUT_TOKENS,
    )


async def ask_rival(services: Services, agent: Agent, case: Case, words: int) -> Answer:
    """`agent` only picks the model. Raises `ModelError`."""
    llm = services.models(agent).main

    async def write(request: Request, meter: Meter) -> str:
        text = answer_in("".join([chunk async for chunk in llm.stream(request, meter)])).strip()
        if not text:
            raise ModelError(Fault(cause="invalid", model=llm.name))
        return text

    async with services.caller(None) as (caller, calls):
        text = await caller.call(llm, lambda profile: rival_request(case, words), write)
    if isinstance(text, Fault):
        raise ModelError(text)
    return Answer(text=text, model=llm.name, tokens=sum(call.tokens for call in calls))
