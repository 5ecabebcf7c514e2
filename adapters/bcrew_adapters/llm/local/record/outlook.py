"""What follows from the winner, and the case against it."""

from bcrew_adapters.llm.local.record.options import veto
from bcrew_adapters.llm.local.record.page import Page, leaning, uncapitalised
from bcrew_engine.answer.record import Level, Option
from bcrew_engine.forms import Fields

_HIGH, _LOW = "high great significant substantial large", "low small minimal limited slim"
_CLEAR_LEANING = 1


async def foresee(page: Page, winner: Option) -> Fields:
    """It gives no reasons, so the record shows the winner's pros: asked again, it repeats them."""
    plan = await _asking(page, winner, "What do we do next? Answer in short sentences.")
    start = f"{plan}Tomorrow, we should"
    first = await page.finish(start)
    second = first and await page.finish(f"{start} {uncapitalised(first)} Then we should")
    doubt = await _asking(page, winner, "What are we assuming? Answer in one short sentence.")
    return {
        "next_steps": [first, second],
        "assumptions": [await page.finish(f"{doubt}This plan only works if")],
        "risks": await _risks(page, winner),
        "deferred": [
            {"what": idea.text, "why": f"“{why}”"}
            for idea in page.cue.ledger.options
            if (why := veto(idea.text, page.cue))
        ],
    }


async def challenge(page: Page, winner: Option) -> Fields:
    own = [it.text for it in page.cue.ledger.objections if it.agent == page.cue.agent.id]
    held = f'You objected: "{page.short(own[0])}"\n' if own else ""
    asked = await _asking(page, winner, f"{held}How does it fail? Answer in short sentences.")
    before = f"{asked}{page.supposing(winner.name)} it will fail because"
    failure = await page.finish(before)
    check = f"{before} {uncapitalised(failure)} To find out cheaply beforehand, we could"
    return {"failure": failure, "test": failure and await page.finish(check)}


async def _risks(page: Page, winner: Option) -> list[Fields]:
    asked = await _asking(page, winner, "What could go wrong? Answer in short sentences.")
    before = f"{asked}{page.supposing(winner.name)} the danger is that"
    if not (risk := await page.finish(before)):
        return []
    before = f"{before} {uncapitalised(risk)}"
    entry = {
        "risk": risk,
        "probability": await _level(page, f"{before} The chance of that is"),
        "impact": await _level(page, f"{before} The damage would be"),
        "mitigation": await page.finish(f"{before} To prevent that, we should"),
    }
    return [entry] if entry["mitigation"] else []


async def _level(page: Page, before: str) -> Level:
    lean = leaning(await page.call.next_words(before), _HIGH, _LOW)
    return "medium" if abs(lean) < _CLEAR_LEANING else "high" if lean > 0 else "low"


async def _asking(page: Page, winner: Option, question: str) -> str:
    return await page.asking(f'We have chosen this plan: "{page.short(winner.name)}". {question}')
