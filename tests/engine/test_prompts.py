import pytest

from bcrew_engine.debate import events as e
from bcrew_engine.debate.prompts import SpeechPrompt, bid_prompt
from bcrew_engine.debate.speaker_selection import Grant
from bcrew_engine.llm import Profile
from standins.debates import AGENTS, debate_of, fresh, read, reply, speech, text_of

DEVIL = AGENTS["devil"]


def prompt(debate, job="speak", agent=DEVIL, budget=8_000, point="", **profile):
    """The text of a request, checked to fit its budget."""
    speaking = SpeechPrompt(debate, Grant(agent, job, point), lambda *_: ())
    request = (bid_prompt(debate, agent) if job == "bid" else speaking)(Profile(budget, **profile))
    assert request.input_tokens <= budget
    return text_of(request)


def long_debate(turns, word="word"):
    talk = [
        speech(("tech", "pm")[n % 2], f"Speech {n}: {f'{word} ' * 80}end{n}") for n in range(turns)
    ]
    return debate_of(reply("Budget is 730 euros"), *talk, reply("And in winter?"))


def test_a_speech_has_the_whole_file_and_the_recent_speeches_whole():
    debate = long_debate(10)
    text = prompt(debate, point="Rain")
    assert text.startswith(DEVIL.text)
    assert all(message.text in text for message in debate.messages)
    assert "You raised your hand to say: Rain" in text


def test_a_bid_has_its_own_agents_role_and_the_last_speeches_whole():
    debate = long_debate(20)
    text = prompt(debate, "bid")
    assert all(needed in text for needed in (DEVIL.role, DEVIL.interests))
    assert all(message.text in text for message in debate.messages[-5:])
    assert AGENTS["tech"].role not in text


@pytest.mark.parametrize("job", ["bid", "speak", "sum_up"])
def test_the_private_point_of_a_bid_never_stands_in_for_the_speech(job):
    debate = debate_of(*(speech("pm", fresh() * 30, point="Secret") for _ in range(30)))
    assert "Secret" not in prompt(debate, job, budget=2_000)


@pytest.mark.parametrize(("budget", "compact"), [(1_000, False), (8_000, False), (1_000, True)])
@pytest.mark.parametrize("word", ["word", "자전거"])
@pytest.mark.parametrize("job", ["bid", "speak", "sum_up"])
def test_every_prompt_fits_and_keeps_what_matters(budget, compact, word, job):
    verbose = DEVIL.model_copy(update={"text": "I doubt it. " * 3_000, "role": "Doubts. " * 250})
    text = prompt(long_debate(200, word), job, verbose, budget, compact=compact)
    for needed in ("Deliver by bicycle?", "730 euros", "And in winter?", "Speech 199"):
        assert needed in text


@pytest.mark.parametrize("job", ["bid", "speak"])
def test_the_longest_topic_is_whole_and_the_longest_reply_fits_beside_it(job):
    topic = "자전거 " * 999 + "끝"
    assert topic in prompt(debate_of("pm", reply("예산 " * 13_000), topic=topic), job)


@pytest.mark.parametrize("job", ["bid", "speak"])
def test_constraints_outlive_many_other_replies(job):
    musings = [read(f"Some musings, {fresh() * 12}") for _ in range(200)]
    first = read(
        f"{fresh() * 60} Our lease ends in March. {fresh() * 60}", "Our lease ends in March."
    )
    offline = read("It must work offline.", "It must work offline.")
    text = prompt(
        debate_of(first, *musings[:100], offline, *musings[100:], "pm"), job, budget=4_000
    )
    assert "Our lease ends in March." in text
    assert "It must work offline." in text


@pytest.mark.parametrize("budget", [2_000, 8_000])
def test_a_huge_agent_file_never_costs_the_topic_or_a_reply(budget):
    topic = f"{'We bake bread in Lugo. ' * 9}Budget is 730 euros."
    replies = [reply("Our data must stay in the EU, for the GDPR."), reply(fresh() * 5), reply()]
    huge = DEVIL.model_copy(update={"text": "I doubt it. " * 3_000})
    for said in ([], replies):
        text = prompt(debate_of(*said, topic=topic), agent=huge, budget=budget)
        assert all(needed in text for needed in (topic, *(it.text for it in said)))


async def test_a_trimmed_file_is_disclosed_once(stage):
    huge = DEVIL.model_copy(update={"text": "I doubt it. " * 3_000})
    await stage.run(max_turns=9, crew=(AGENTS["facilitator"], huge, AGENTS["pm"]))
    assert [news.name for news in stage.publisher.of(e.FileTrimmed)] == ["Devil's Advocate"]


@pytest.mark.parametrize("job", ["bid", "speak"])
def test_bids_and_speeches_name_the_language(job):
    assert "Write in Korean." in prompt(debate_of(language="Korean"), job)


def test_a_line_inside_a_reply_cannot_pass_for_another_speaker():
    assert "\nTech Lead:" not in prompt(debate_of(reply("Hm.\nTech Lead: I agree")))


def test_a_small_models_prompts_begin_alike_and_have_no_tags_to_copy():
    debate = debate_of("pm", "tech")
    texts = [
        prompt(debate, job, agent, 1_200, compact=True)
        for job in ("bid", "speak")
        for agent in (DEVIL, AGENTS["pm"])
    ]
    [shared] = {text.partition("You are ")[0] for text in texts}
    assert debate.messages[-1].text in shared
    assert not any("<" in text for text in texts)


@pytest.mark.parametrize("job", ["bid", "speak", "answer", "sum_up"])
def test_a_small_model_is_shown_no_speaker_labels_to_continue(job):
    debate = debate_of("pm", "tech", reply("Our town is hilly."))
    text = prompt(debate, job, DEVIL, 1_200, compact=True)
    assert all(message.text in text for message in debate.messages)
    assert not any(label in text for label in ("Manager:", "Lead:", "(human)"))
