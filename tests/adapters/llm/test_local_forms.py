"""How the local model's words and probabilities become a ledger and a decision."""

from dataclasses import replace

import pytest

from bcrew_adapters.llm.local import forms
from bcrew_adapters.llm.local.call import Reply
from bcrew_adapters.llm.local.record.options import is_open, veto
from bcrew_engine import forms as f
from bcrew_engine.answer.framing import Frame, Framing
from bcrew_engine.answer.outlook import Challenging, Foreseeing
from bcrew_engine.answer.record import Criterion, Decision, Gap, Option, Sheet
from bcrew_engine.answer.scoring import Scoring
from bcrew_engine.debate.upkeep import Recapping, Seeding
from bcrew_engine.errors import InvalidReply
from bcrew_engine.ledger import Idea, Ledger
from bcrew_engine.model import Line
from bcrew_engine.prompt import Prompt
from bcrew_engine.text import estimate_tokens
from standins.local_cues import CHAIR, DEVIL, TECH, ScriptedCall, cue, human

SEEDS = Ledger(options=(Idea("Buy vans", False), Idea("Hire a courier", False)))
ENDED = cue("sum_up", CHAIR, Line(DEVIL.name, "Rain soaks bread."), ledger=SEEDS)
FRAME = Frame(
    (Option(name="Buy a van"), Option(name="Walk")),
    (Criterion(name="Cost", weight=60), Criterion(name="Charm", weight=40)),
)
SHEET = Sheet(agent="tech", name="Tech Lead", scores=((1, 1), (9, 9)))
DECISION = Decision(criteria=FRAME.criteria, options=FRAME.options, sheets=(SHEET,), written_for=1)


async def filled(form, *replies, odds=lambda prompt: {}):
    return form.read(await forms.answer(ScriptedCall(*replies, odds=odds), form, 1_200))


def matters(prompt):
    return {"value": 0.04, "cost": 0.2, "budget": 0.05, "risk": 0.09, "time": 0.01}


async def test_seeds_are_short_and_distinct():
    runs_on = Reply(" rent a cargo bike for the season and then see how", cut_off=True)
    replies = " buy a big, old van, which", " also buy vans.\n", runs_on, " use it.", " walk."
    assert await filled(Seeding(cue("open", CHAIR)), *replies) == (
        "Buy a big, old van",
        "Rent a cargo bike for the season",
        "Walk",
        "Do nothing",
    )


def test_the_two_sides_of_a_question_are_two_options():
    asked = cue("open", CHAIR, topic="Postgres or MongoDB for our invoicing app?")
    assert is_open("Use Postgres for invoicing apps", ["Use MongoDB for invoicing apps"], asked)
    assert not is_open("Choose Postgres", ["Use Postgres for invoicing apps"], asked)


async def test_a_recap_costs_no_request():
    call = ScriptedCall()
    with pytest.raises(InvalidReply):
        await forms.answer(call, Recapping(ENDED), 1_200)
    assert call.prompts == []


async def test_the_choice_is_the_models_words_and_the_weights_its_odds():
    replies = " buy a van.", " walk.", " it saves 99 euros.", " it stays dry.", " it is free."
    frame = await filled(Framing(ENDED), *replies, odds=matters)
    names = [option.name for option in frame.options]
    assert names == ["Buy a van", "Walk", "Hire a courier", "Do nothing"]
    assert [option.pros for option in frame.options[:3]] == [
        ("It stays dry.",),
        ("It is free.",),
        (),
    ]
    weights = {it.name: it.weight for it in frame.criteria}
    assert weights == {"Impact": 20, "Cost": 50, "Safety": 30}


async def test_one_option_and_doing_nothing_do_not_make_a_matrix():
    asked = replace(ENDED, ledger=Ledger())
    gap = await filled(Framing(asked), *[" buy a van."] * 20, odds=matters)
    assert gap == Gap(cause="no_choice", detail="The model could not name two distinct options.")


async def test_a_greeting_is_no_choice_unless_a_human_went_on():
    def odds(prompt):
        return matters(prompt) | {"greeting": 0.4}

    hello = replace(ENDED, topic="hello there")
    assert (await filled(Framing(hello), odds=odds)).cause == "no_choice"
    went_on = replace(hello, lines=(human("Vans or couriers?"),))
    assert isinstance(await filled(Framing(went_on), odds=odds), Frame)


@pytest.mark.parametrize("form", [Framing(ENDED), Scoring(ENDED, FRAME, (0, 1))])
async def test_no_figure_is_made_up_when_the_model_gives_none(form):
    with pytest.raises(InvalidReply):
        await filled(form, odds=lambda prompt: {"banana": 1})


@pytest.mark.parametrize(
    ("said", "forbids"),
    [
        ("We can't buy a van.", True),
        ("Vans are banned here.", True),
        ("The bank said no, so we cannot do this: Buy a van.", True),
        ("We cannot spend more than 730 euros on a van.", False),
        ("We cannot buy ovens.", False),
        ("We must buy a van.", False),
        ("Why can't we buy a van?", False),
        ("I can't wait to buy a van!", False),
    ],
)
def test_only_what_a_human_forbade_is_ruled_out(said, forbids):
    assert bool(veto("Buy a van", cue("sum_up", CHAIR, human(said)))) == forbids
    assert not veto("Buy a van", cue("sum_up", CHAIR, Line(TECH.name, said)))


async def test_a_forbidden_option_leaves_the_choice_and_is_listed_as_deferred():
    asked = replace(ENDED, lines=(human("Vans are banned."),))
    frame = await filled(Framing(asked), " buy a van.", " walk.", odds=matters)
    assert [option.name for option in frame.options] == ["Walk", "Hire a courier", "Do nothing"]
    (deferral,) = (await filled(Foreseeing(asked, DECISION))).deferred
    assert (deferral.what, deferral.why) == ("Buy vans", "“Vans are banned.”")


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
async def test_scores_follow_the_odds_in_any_order(order):
    def odds(prompt):
        if "charm" in prompt:
            return {"good": 0.2, "bad": 0.1}
        cheap = 0.4 if '"Walk"' in prompt else 0.1
        return {"cheap": cheap, "costly": 0.5 - cheap}

    sheet = await filled(Scoring(ENDED, FRAME, order), odds=odds)
    assert sheet.scores == ((2, 5), (8, 5))


async def test_the_outlook_and_the_challenge_are_about_the_winner():
    def odds(prompt):
        return {"high": 0.5, "low": 0.1} if prompt.endswith("is") else {"high": 0.3, "low": 0.3}

    replies = " plan it.", " try a street.", " homes are near.", " loaves cool.", " wrap them."
    outlook = await filled(Foreseeing(ENDED, DECISION), *replies, odds=odds)
    assert outlook.next_steps == ("Plan it.", "Try a street.")
    assert outlook.assumptions == ("Homes are near.",)
    assert tuple(outlook.risks[0].model_dump().values()) == (
        "Loaves cool.",
        "high",
        "medium",
        "Wrap them.",
    )
    call, form = ScriptedCall(" feet tire, but ", " time one round."), Challenging(ENDED, DECISION)
    challenge = form.read(await forms.answer(call, form, 1_200))
    assert (challenge.failure, challenge.test) == ("Feet tire.", "Time one round.")
    assert call.prompts[0].endswith("If we walk, it will fail because")


@pytest.mark.parametrize("context", [400, 1_200])
async def test_the_forms_fit_and_share_one_view_of_the_debate(context):
    lines = [Line(TECH.name, f"Point {n}: " + "wheels and ovens " * 8) for n in range(200)]
    long = replace(ENDED, topic="our topic " * 400, lines=(*lines, human("자전거 " * 9_000)))
    call = ScriptedCall(odds=lambda prompt: matters(prompt) | {"cheap": 0.1, "good": 0.1})
    asked = Framing(long), Scoring(long, FRAME, (0, 1)), Foreseeing(long, DECISION)
    for form in (*asked, Challenging(long, DECISION)):
        await forms.answer(call, form, context)
    assert max(map(estimate_tokens, call.prompts)) <= context
    assert len({it.rpartition("\n\n")[0] for it in call.prompts if "Point 199" in it}) == 1


async def test_a_text_that_the_grammar_cut_ends_cleanly():
    class Noting(f.Form):
        def prompt(self, context_tokens):
            return Prompt("", "", "", 1, f.object_of(notes=f.array_of(f.STRING)))

        def read(self, fields):
            return fields["notes"]

    cut = ["Rain soaks it. Then nobody buys the brea", "Rain soaks it and then nobody buys bread"]
    reply = f'{{"notes": ["{cut[0]}", "{cut[1]}", "Short"]}}'
    assert await filled(Noting(), reply) == [
        "Rain soaks it.",
        "Rain soaks it and then nobody buys…",
        "Short",
    ]
