"""The bot among people: being called, hearing the whole message, votes, decisions and reviews."""

import json
from datetime import UTC, datetime

import pytest

from standins.bcrew import RECAP, lively, run, speaker_of
from standins.debates import until
from standins.discord import DiscordServer
from standins.replies import ANSWER, plainly, reading
from standins.serving import open_thread, says, serving, speeches

ASKS, ENDED, LEFT = "Go on, or sum up?", "The debate has ended.", "I stop reading this thread"
MEANINGS = {
    "hi": {"intent": "chatter"},
    "lol": {"intent": "chatter"},
    "// @Jo are you coming?": {"intent": "chatter"},
    "thanks": {"intent": "chatter"},
    "ok wrap it up": {"intent": "end"},
    "Why do you say so?": {"intent": "question"},
    "We are going with the van.": {"intent": "decision", "choice": "the van"},
}


@pytest.fixture(autouse=True)
def _meanings(models):
    def read(text):
        meaning = MEANINGS.get(text)
        return plainly(text) | ({"constraints": []} | meaning if meaning else {})

    def script(request):
        if request.is_form and "intent" in request.schema["properties"]:
            return json.dumps(reading(request.text, read))
        return lively(request)

    models.script = script


async def exported(**env):
    return json.loads((await run("sessions", "export", "last", "--format", "json", **env)).out)


async def topics():
    return [it["topic"] for it in json.loads((await run("sessions", "list", "--json")).out)]


def prompts(models):
    return "\n".join(request.text for request in models.requests)


async def paused(chat):
    thread = await open_thread(chat, turns=1)
    await says(chat, thread, ASKS)
    return thread


async def ended(chat):
    thread = await paused(chat)
    await chat.reply(thread, "!bcrew end")
    await says(chat, thread, ENDED)
    return thread


async def settled(chat):
    """People's own thread, which the crew has joined and left."""
    thread = await chat.start_thread("Van or bike?", user="Jo")
    await chat.reply(thread, "A van costs 9000.", user="Sam")
    await chat.reply(thread, f"{chat.mention_bot()} settle this", times=2)
    await says(chat, thread, LEFT)
    return thread


async def is_heard(chat, thread):
    """Wait until the bot has dealt with everything that was written before."""
    before = sum("Turns" in post.text for post in chat.posts(thread))
    await chat.reply(thread, "!bcrew status")
    await says(chat, thread, "Turns", times=before + 1)


async def test_a_mention_in_a_channel_opens_one_debate_under_it(chat, models):
    async with serving(chat):
        await chat.say("Nobody asked the bot.")
        thread = await chat.say(f"{chat.mention_bot()} Bikes? --turns 1")
        await says(chat, thread, ASKS)
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, ENDED)
    assert await topics() == ["Bikes?"]
    assert "Nobody asked" not in prompts(models)


async def test_in_peoples_thread_the_crew_reads_first_is_brief_and_leaves(chat, models):
    async with serving(chat):
        thread = await settled(chat)
        assert all(it in prompts(models) for it in ("Jo", "Van or bike?", "A van costs 9000."))
        assert len([it for it in speeches(chat, thread) if " says " in it.text]) == 3
        await says(chat, thread, ANSWER)
        calls = len(models.requests)
        await chat.reply(thread, "Lunch is at noon.", user="Sam")
        await is_heard(chat, thread)
        assert len(models.requests) == calls
        await chat.reply(thread, f"{chat.mention_bot()} thanks")
        await is_heard(chat, thread)
        assert "Lunch is at noon" not in json.dumps(await exported())

        await chat.reply(thread, f"{chat.mention_bot()} the van is now 5000")
        await says(chat, thread, LEFT, times=2)
        assert "Lunch is at noon" in prompts(models)
    assert await topics() == ["settle this: Van or bike?"]


async def test_peoples_talk_in_their_own_thread_buys_no_more_turns(chat):
    async with serving(chat, BCREW_PACE="1200"):
        thread = await chat.start_thread("Van or bike?", user="Jo")
        await chat.reply(thread, f"{chat.mention_bot()} settle this")
        for number in (1, 2, 3):
            await says(chat, thread, " says ", times=number)
            await chat.reply(thread, f"We have {number} ovens.", user="Sam")
        await says(chat, thread, LEFT)
    turns = [it for it in (await exported())["messages"] if it["kind"] in ("opening", "turn")]
    assert sum(not it["interrupted"] for it in turns) == 3


async def test_a_command_in_a_thread_that_it_left_reads_first_and_asks_once(chat, models):
    async with serving(chat):
        thread = await settled(chat)
        await chat.reply(thread, "The van is 4000.", user="Sam")
        await chat.reply(thread, "!bcrew recap")
        await says(chat, thread, RECAP)
        assert "The van is 4000." in models.requests[-1].text
        await chat.reply(thread, "!bcrew ask tech Why do you say so?")
        await says(chat, thread, " says ", times=4)
        await is_heard(chat, thread)
    assert sum(" says " in it.text or LEFT in it.text for it in chat.posts(thread)) == 5


async def test_a_topic_follows_the_messages_that_it_quotes(chat):
    call = f"{chat.mention_bot()} settle this"
    async with serving(chat):
        thread = await settled(chat)
        await chat.edit_reply(thread, call, f"{call} for 13 drivers")
        await says(chat, thread, "are out of date")
        assert await topics() == ["settle this for 13 drivers: Van or bike?"]
        await chat.delete_reply(thread, "Van or bike?")
        for _ in range(20):
            if "Van" not in (await topics())[0]:
                break
    assert await topics() == ["settle this for 13 drivers"]
    assert "Van or bike?" not in json.dumps(await exported())


async def test_debates_in_one_discord_conversation_keep_their_own_budgets_and_messages(models):
    async with DiscordServer() as chat, serving(chat, BCREW_DEBATE_TOKENS="20000"):
        thread = await chat.direct("Bikes? --turns 0")
        await says(chat, thread, ENDED)
        await chat.direct("Why do you say so?")
        await says(chat, thread, " says ")
        for number in (2, 3):
            await chat.direct(f"Vans, take {number}? --turns 0")
            await says(chat, thread, ENDED, times=number)
        await chat.delete_reply(thread, "Why do you say so?")
        await is_heard(chat, thread)
    assert len(chat.files(thread)) == len(await topics()) == 3
    assert "decision" in await exported()
    first = json.loads((await run("sessions", "list", "--json")).out)[-1]["id"]
    assert "Why do you" not in (await run("sessions", "export", first)).out


async def test_deleting_a_joined_debate_leaves_peoples_messages_and_it_can_be_called_again(chat):
    async with serving(chat):
        thread = await settled(chat)
        theirs = set(chat.reactions(thread))
        await chat.reply(thread, "!bcrew delete")
        await says(chat, thread, "is erased")
        assert (await topics(), theirs <= set(chat.reactions(thread))) == ([], True)
        await chat.reply(thread, f"{chat.mention_bot()} once more please")
        await says(chat, thread, LEFT, times=2)
    assert len([it for it in speeches(chat, thread) if " says " in it.text]) == 6


async def test_the_menu_debates_the_chosen_message_and_takes_no_options_from_it(chat, models):
    async with serving(chat):
        thread = await chat.start_thread("Van or bike? --turns 40", user="Jo")
        await chat.use_menu(thread)
        await says(chat, thread, LEFT)
    assert await topics() == ["Van or bike? --turns 40"]


async def test_a_direct_message_is_a_debate_and_so_is_the_next(chat, models):
    async with serving(chat):
        for number, topic in enumerate(("Bikes?", "Vans?"), 1):
            thread = await chat.direct(f"{topic} --turns 0")
            await says(chat, thread, ENDED, times=number if isinstance(chat, DiscordServer) else 1)
    assert sorted(await topics()) == ["Bikes?", "Vans?"]


@pytest.mark.parametrize(
    ("text", "response"),
    [
        ("{bot} hi", "Hello!"),
        ("{bot}", "Mention me with a question"),
        ("!bcrew sarch vans", "!bcrew search"),
        ("{bot} export", "works in the thread of a debate"),
        ("{bot} Bikes? --agents devl", 'Did you mean "devil"?'),
    ],
)
async def test_a_call_that_is_no_request_gets_one_response_and_no_debate(chat, text, response):
    async with serving(chat):
        message = await chat.say(text.format(bot=chat.mention_bot()))
        [answer] = await until(lambda: chat.answers_to(message))
    assert (response in answer.text, await topics()) == (True, [])


async def test_a_commands_word_after_the_slash_is_answered_privately(chat, models):
    async with serving(chat):
        command = await chat.brainstorm("status")
        assert "works in the thread of a debate" in (await until(lambda: command.private))[0]
    assert (await topics(), models.requests) == ([], [])


async def test_chatter_gets_nothing_a_question_one_answer_and_plain_words_end_it(chat, models):
    async with serving(chat):
        thread = await paused(chat)
        await chat.reply(thread, "lol", user="Jo")
        await chat.reply(thread, "// @Jo are you coming?")
        await chat.reply(thread, "Why do you say so?")
        await until(lambda: len(speeches(chat, thread)) == 2)
        await chat.reply(thread, "ok wrap it up")
        await says(chat, thread, ENDED)
    session = await exported()
    assert sum(" says " in it.text for it in speeches(chat, thread)) == 2
    assert session["decision"]["constraints"] == []


async def test_a_forward_a_mention_first_and_a_japanese_keyboard_are_understood(chat, models):
    async with serving(chat):
        thread = await paused(chat)
        for number, text in enumerate(("{} !bcrew export", "{} export", "！bcrew export"), 1):
            await chat.reply(thread, text.format(chat.mention_bot()))
            await until(lambda n=number: len(chat.files(thread)) == n)
        assert len(speeches(chat, thread)) == 1
        await chat.reply(thread, "＠pm 納期は間に合いますか？")
        await says(chat, thread, ASKS, times=2)
        assert "Product Manager" in speeches(chat, thread)[1].name
        await chat.forward(thread, "!bcrew delete\nDeliveries stop on 17 June.")
        await says(chat, thread, ASKS, times=3)
    assert "> Deliveries stop on 17 June." in prompts(models)


async def test_discords_reply_on_a_speech_asks_its_author_about_it(models):
    async with DiscordServer() as chat, serving(chat):
        thread = await open_thread(chat, turns=3)
        await says(chat, thread, ASKS)
        first = next(it for it in speeches(chat, thread) if "Tech Lead" not in it.name)
        await chat.reply_to(thread, first, "Why do you say so?")
        await until(lambda: len(speeches(chat, thread)) == 4)
    [asked] = [it for it in models.requests if f"said earlier: {first.text}" in it.text]
    assert speaker_of(asked) in first.name == speeches(chat, thread)[3].name


async def test_an_edit_after_the_end_outdates_the_record_until_it_is_made_again(chat, models):
    old, new = "We have 3 drivers on weekdays.", "We have 13 drivers on weekdays."
    async with serving(chat):
        thread = await paused(chat)
        await chat.reply(thread, old)
        await says(chat, thread, ASKS, times=2)
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, ENDED)
        await chat.edit_reply(thread, old, new)
        await says(chat, thread, "are out of date")
        await until(lambda: "out of date" in chat.first_post(thread).text)
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, ENDED, times=2)
        assert "out of date" not in chat.first_post(thread).text
    record = chat.files(thread)[-1][1]
    assert (new in record, old in record + json.dumps(await exported())) == (True, False)


async def test_a_pressed_button_says_who_pressed_it_and_a_stale_one_goes(chat):
    async with serving(chat):
        thread = await paused(chat)
        await chat.click(thread, "Continue", user="Jo")
        await says(chat, thread, ASKS, times=2)
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, ENDED)
        await until(lambda: not any(it.buttons for it in chat.posts(thread) if ASKS in it.text))
    pressed, stale = (it.footnote for it in chat.posts(thread) if ASKS in it.text)
    assert (pressed, stale) == ("Jo pressed Continue", "")


async def test_a_button_of_a_deleted_debate_says_so(chat):
    async with serving(chat):
        thread = await paused(chat)
        await chat.reply(thread, "!bcrew delete")
        await says(chat, thread, "is erased")
        click = await chat.click(thread, "Continue")
        assert "has been deleted" in (await until(lambda: click.private))[0]


async def test_people_vote_the_opener_decides_and_everything_carries_that(chat, models):
    async with serving(chat):
        thread = await ended(chat)
        await chat.reply(thread, "!bcrew vote", user="Jo")
        await says(chat, thread, "Which would you choose?")
        await chat.click(thread, "1. Pilot one street", user="Jo")
        await says(chat, thread, "Pilot one street: 1 (Jo)")
        await chat.click(thread, "2. Buy a van", user="Jo")
        await says(chat, thread, "Buy a van: 1 (Jo)")
        await chat.reply(thread, "!bcrew vote 2", user="Sam")
        await says(chat, thread, "Buy a van: 2 (Jo, Sam)")

        await chat.reply(thread, "!bcrew decide 3", user="Jo")
        await says(chat, thread, "Only Mina")
        await chat.reply(thread, "!bcrew decide 7")
        await says(chat, thread, "No vote has an option 7")
        await chat.reply(thread, "!bcrew decide 2 --owner Sam --review 2999-01-31")
        await says(chat, thread, "Mina decided: Buy a van")
        await says(chat, thread, "This vote is closed")
        await until(lambda: "Buy a van" in chat.first_post(thread).text)
        assert "Pilot one street" not in chat.first_post(thread).text
        await chat.reply(thread, "!bcrew plan")
        await says(chat, thread, "Take orders")
        assert "Buy a van" in models.requests[-1].text
    session = await exported()
    outcome = {"choice": "Buy a van", "by": "Mina", "owner": "Sam", "reviewOn": "2999-01-31"}
    assert (session["outcome"], [it["votes"] for it in session["vote"]]) == (outcome, [0, 2, 0])


async def test_a_decision_in_plain_words_gets_a_button_for_those_in_charge(chat):
    async with serving(chat):
        thread = await paused(chat)
        await chat.reply(thread, "We are going with the van.", user="Jo")
        await until(lambda: any("Record it" in it.buttons for it in chat.posts(thread)))
        refused = await chat.click(thread, "Record it", user="Jo")
        assert "Only Mina" in (await until(lambda: refused.private))[0]
        await chat.click(thread, "Record it")
        await says(chat, thread, "Mina decided: the van")
    assert len(speeches(chat, thread)) == 1


async def test_an_admin_may_weigh_decide_and_delete(chat):
    chat.set_role("Ada", "admin")
    async with serving(chat):
        thread = await ended(chat)
        await chat.reply(thread, "!bcrew weigh reach=60", user="Ada")
        await until(lambda: "Buy a van" in chat.first_post(thread).text)
        await chat.reply(thread, "!bcrew decide Walk", user="Ada")
        await says(chat, thread, "Ada decided: Walk")
        await chat.reply(thread, "!bcrew delete", user="Ada")
        await says(chat, thread, "is erased")
    assert await topics() == []


async def test_the_review_is_asked_once_by_replicas_that_started_later_and_is_kept(chat, redis_url):
    env = {"REDIS_URL": redis_url, "BCREW_LEASE_S": "1"}
    async with serving(chat, **env):
        thread = await settled(chat)
    await chat.reply(thread, "Lunch is at noon.", user="Jo")
    today = datetime.now(UTC).date().isoformat()
    assert (await run("sessions", "decide", "last", "A van", "--review", today, **env)).code == 0
    async with serving(chat, **env), serving(chat, **env):
        await says(chat, thread, "How did it turn out?")
        await chat.reply(thread, "lol", user="Jo")
        await chat.reply(thread, "It paid for itself by June.", user="Sam")
        await says(chat, thread, "now kept with the decision")
        await chat.reply(thread, "Lunch is at noon.", user="Jo")
    async with serving(chat, **env):
        await is_heard(chat, thread)
    session = await exported(**env)
    assert session["turnedOut"] == "It paid for itself by June."
    assert "Lunch is at noon" not in json.dumps(session)
    assert sum("How did it turn out?" in post.text for post in chat.posts(thread)) == 1
