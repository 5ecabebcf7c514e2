"""Setting out the choice, and scoring it."""

import math
import re
from dataclasses import replace
from statistics import fmean

from bcrew_adapters.llm.local.prompts import Prompt
from bcrew_adapters.llm.local.record import criteria, options
from bcrew_adapters.llm.local.record.page import Page, leaning
from bcrew_engine.answer.record import TOP_SCORE
from bcrew_engine.answer.scoring import Scoring, criterion_key, option_key
from bcrew_engine.forms import Fields

_FROM_THE_DEBATE, _BESIDE_NOTHING = 2, 3
_NO_DECISION = {"greeting": "The topic is a greeting.", "factual": "It is a question of fact."}
_SURE = 0.1
_OWN_AFFAIR = re.compile(r"\b(?:should|we|our|us|i|my|or)\b", re.IGNORECASE)


async def frame(page: Page) -> Fields:
    if why := await _no_decision(page):
        return {"no_choice": why}
    names = await _options(page)
    if len(names) < 2:
        return {"no_choice": "The model could not name two distinct options."}
    # "This or that?" has left doing nothing behind.
    if " or " not in page.cue.topic and not options.veto(options.NOTHING, page.cue):
        names.append(options.NOTHING)
    # With the speeches in view, it copies an argument about some other option.
    humans = tuple(line for line in page.cue.lines if line.human)
    bare = replace(page, cue=replace(page.cue, lines=humans))
    pros = await _sides(bare, names, "advantage", "the good thing is that")
    cons = await _sides(bare, names, "disadvantage", "the trouble is that")
    return {
        "options": [
            {"name": name, "pros": pro, "cons": con}
            for name, pro, con in zip(names, pros, cons, strict=True)
        ],
        "criteria": [
            {"name": scale.name, "best": scale.best, "weight": weight}
            for scale, weight in await criteria.weighed(page)
        ],
    }


async def score(page: Page, form: Scoring) -> Fields:
    """Each option is rated with no other in view, so their order cannot matter."""
    agent = page.cue.agent
    persona = f"You are the {page.short(agent.name)}. {page.short(agent.role)}"
    asked = await page.asking(f"{persona}\nGive your own opinion of one option.")
    scales = [criteria.scale_for(page.short(it.name)) for it in form.frame.criteria]
    leanings = []
    for index in form.order:
        option = f'{asked}The option "{page.short(form.frame.options[index].name)}"'
        probes = dict.fromkeys(scale.probe for scale in scales)
        odds = {probe: await page.call.next_words(f"{option} {probe}") for probe in probes}
        leanings.append([leaning(odds[it.probe], it.good, it.bad) for it in scales])
    # To a small model everything is "popular", so only how the options differ tells anything.
    middles = [fmean(column) for column in zip(*leanings, strict=True)]
    return {
        option_key(place): {criterion_key(n): _mark(it - middles[n]) for n, it in enumerate(row)}
        for place, row in enumerate(leanings)
    }


async def _no_decision(page: Page) -> str:
    cue = page.cue
    if _OWN_AFFAIR.search(cue.topic) or any(line.human for line in cue.lines):
        return ""
    question = f'Message: "{page.short(cue.topic)}"\n\nWhat kind of message is this?'
    asked = await page.call.render(Prompt(question, ""))
    odds = await page.call.next_words(f"{asked}This message is a")
    return next((why for kind, why in _NO_DECISION.items() if odds.get(kind, 0) > _SURE), "")


async def _options(page: Page) -> list[str]:
    """Asked for more than two from a debate, the model rewords the first. Seeds fill the rest."""
    cue = page.cue
    ideas = sorted(cue.ledger.options, key=lambda idea: not idea.argued)
    seeds = [idea.text for idea in ideas] or await options.from_topic(
        page.call, cue, page.context_tokens, _BESIDE_NOTHING
    )
    task = "List the different courses of action, each in a few words."
    asked = await page.asking(f'The question was: "{page.short(cue.topic)}" {task}')
    names = await options.list_options(page.call, asked, cue, _FROM_THE_DEBATE)
    for seed in seeds:
        if len(names) < _BESIDE_NOTHING and options.is_open(seed, names, cue):
            names.append(seed)
    return names


async def _sides(page: Page, names: list[str], side: str, opener: str) -> list[str]:
    asked = await page.asking(f"Name the main {side} of one option, in a few words.")
    return [await page.finish(f"{asked}{page.supposing(name)} {opener}") for name in names]


def _mark(lead: float) -> float:
    return round(TOP_SCORE / (1 + math.exp(-lead)), 1)
