import asyncio
from contextlib import nullcontext

import pytest

from bcrew_adapters.chat.platform import Place
from bcrew_adapters.discord import command as command_module
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.types import Thread
from standins.debates import until
from standins.discord_http import Lost
from standins.discord_state import DM, FORUM, GENERAL, GUILD, Channel, Refusal

pytestmark = pytest.mark.usefixtures("platform")


async def test_the_command_opens_a_public_thread_that_the_opener_follows(chat, handlers):
    command = await chat.brainstorm("Deliver by bicycle?", agents="devil, tech", turns=4)
    thread = await command.thread()
    (slash_command,) = handlers.slash_commands
    assert (slash_command.opener.name, slash_command.agents, slash_command.turns) == (
        "Mina",
        "devil, tech",
        4,
    )
    assert handlers.threads == [
        Thread(platform="discord", workspace=GUILD, channel=GENERAL, id=thread)
    ]
    assert chat.first_post(thread).text == "Deliver by bicycle?\n\n**Reply** to join in."
    assert chat.state.channels[thread].members == {"Mina"}
    assert (chat.pings, command.private, chat.posts(thread)) == (["Mina"], [], [])


@pytest.mark.parametrize("unit", ["*", "a*", "🚲", "자전거 ", "```\n# a_b\n"])
async def test_the_longest_topic_is_shown_whole_and_as_typed(chat, unit):
    topic = (unit * 4000)[:4000]
    thread = await (await chat.brainstorm(topic)).thread()
    shown = chat.first_post(thread).text.removesuffix("**Reply** to join in.")
    assert "".join(shown.split()) == "".join(topic.split())
    assert (chat.pings, chat.posts(thread)) == (["Mina"], [])


async def test_a_topic_pings_nobody(chat):
    mentions = f"@everyone {chat.mention('Jo')} {chat.mention('Mina')} https://example.com "
    await chat.brainstorm(mentions + "word " * 600)
    assert chat.pings == ["Mina"]


async def test_an_announcement_channel_gets_its_own_kind_of_thread(chat):
    news = await chat.add_channel(5)
    assert await (await chat.brainstorm("Bikes?", channel=news)).thread()


@pytest.mark.parametrize("topic", ["", "help"])
async def test_a_refused_command_is_answered_privately(chat, topic):
    command = await chat.brainstorm(topic)
    assert command.private == ["handlers.help {'example': '*bikes*'}"]
    assert "create_thread" not in chat.http.calls


async def test_missing_permissions_are_named(chat):
    chat.state.permissions -= {"create_public_threads", "send_messages_in_threads"}
    (answer,) = (await chat.brainstorm("My *topic*")).private
    assert "Create Public Threads, Send Messages in Threads" in answer
    assert answer.endswith("\nMy *topic*")


async def test_a_command_in_a_channel_without_threads_says_where_to_use_it(chat, handlers):
    voice = Channel("voice", 2)
    voice.payload = lambda: Channel.payload(voice) | {"bitrate": 64000, "user_limit": 0}
    chat.state.channels[voice.id] = voice
    for place in (DM, voice.id, await chat.start_thread(), await chat.start_thread(channel=FORUM)):
        (answer,) = (await chat.brainstorm("My topic", channel=place)).private
        assert "text channel" in answer
        assert answer.endswith("\nMy topic")
    assert handlers.threads == []


@pytest.mark.parametrize(
    ("error", "told"), [(Unavailable("store.down"), "store.down"), (KeyError(), "fault in the bot")]
)
async def test_the_first_post_is_deleted_if_the_debate_cannot_be_stored(
    chat, handlers, error, told
):
    async def fail(_, thread, first_post_id):
        handlers.threads.append(thread)
        raise error

    handlers.open_debate = fail
    (answer,) = (await chat.brainstorm("My topic")).private
    left = chat.state.channels[handlers.threads[0].id]
    assert told in answer
    assert answer.endswith("\nMy topic")
    assert (left.messages, left.archived) == ({}, True)


async def test_a_long_topic_comes_back_whole_when_discord_refuses(chat):
    chat.http.faults["create_thread"] = [Refusal(400, 160006, "Too many active threads")]
    command = await chat.brainstorm("word " * 799 + "last")
    await until(lambda: command.private[-1].endswith("last"))
    assert "Too many active threads" in command.private[0]
    assert "".join(command.private).count("word") == 799


async def test_only_the_replica_that_wins_the_acknowledgement_acts(bot, chat, handlers, caplog):
    async with bot():
        await chat.brainstorm("Bikes?")
        await until(lambda: chat.http.calls.count("acknowledge") == 2)
    assert (len(handlers.slash_commands), len(handlers.threads), chat.pings) == (1, 1, ["Mina"])
    assert caplog.text == ""


async def test_the_replica_that_is_told_of_no_such_command_does_nothing(
    bot, chat, handlers, platform, caplog
):
    async with bot() as other:
        before = platform.connection_id, other.connection_id
        chat.http.faults["acknowledge"] = [Refusal(404, 10062, "Unknown interaction")]
        await chat.brainstorm("Bikes?")
        assert (platform.connection_id, other.connection_id) == before, "threads are read again"
    assert (len(handlers.threads), caplog.text) == (1, "")


@pytest.mark.parametrize(
    "faults", [[Lost(500)], [Lost(503)], [Lost()], [Refusal(500, 0, "Oops"), None, Lost(502)]]
)
async def test_a_thread_whose_answer_was_an_error_is_made_once(chat, monkeypatch, faults):
    monkeypatch.setattr(command_module, "_SETTLE_S", 0)
    older = await chat.start_thread()
    chat.http.faults["create_thread"] = list(faults)
    thread = await (await chat.brainstorm("Lunch")).thread()
    assert [it.id for it in chat.state.channels.values() if it.parent] == [older, thread]
    assert chat.first_post(thread).text.startswith("Lunch")


async def test_a_thread_that_cannot_be_made_gives_the_topic_back(chat, monkeypatch):
    monkeypatch.setattr(command_module, "_SETTLE_S", 0)
    chat.http.faults["create_thread"] = [Refusal(500, 0, "Oops")] * 9
    [answer] = (await chat.brainstorm("My topic")).private
    assert (answer.endswith("\nMy topic"), chat.http.calls.count("create_thread")) == (True, 3)


async def test_commands_at_the_same_time_each_get_a_thread(chat):
    topics = ["Bikes?", "Vans?", "Drones?"]
    commands = await asyncio.gather(*map(chat.brainstorm, topics))
    assert [chat.state.channels[await c.thread()].name for c in commands] == topics


async def test_a_thread_opens_in_three_requests_and_the_command_has_its_channel(chat, handlers):
    chat.http.calls.clear()
    await chat.brainstorm("Bikes?")
    assert chat.http.calls == [
        "acknowledge",
        "create_thread",
        "create_message",
        "delete_placeholder",
    ]
    assert handlers.slash_commands[0].place == Place("discord", GUILD, chat.channel_id)


async def test_an_opener_over_the_limit_gets_the_topic_back_and_no_thread(chat, handlers):
    def refuse(_):
        raise BadInput("handlers.too_many")

    handlers.admit = refuse
    chat.http.calls.clear()
    (answer,) = (await chat.brainstorm("My topic")).private
    assert (answer.startswith("handlers.too_many"), answer.endswith("\nMy topic")) == (True, True)
    assert chat.http.calls == ["acknowledge", "follow_up"]


async def test_the_topic_is_given_back_after_a_mistyped_option(chat, handlers):
    def refuse(_):
        raise BadInput("handlers.unknown_agent")

    handlers.parse_command = refuse
    assert (await chat.brainstorm("My topic", agents="devl")).private[0].endswith("\nMy topic")


async def test_a_private_channel_works_once_the_bot_is_let_in(chat, handlers):
    admitted = []

    def admit(pending):
        admitted.append(pending)
        return nullcontext(pending)

    handlers.admit = admit
    private = await chat.add_channel(denied={"view_channel"})
    (answer,) = (await chat.brainstorm("Bikes?", channel=private)).private
    assert ("View Channel" in answer, "private channel" in answer, admitted) == (True, True, [])
    chat.state.channels[private].denied.clear()
    assert await (await chat.brainstorm("Bikes?", channel=private)).thread()


async def test_a_refusal_is_in_the_topics_language(chat):
    (answer,) = (await chat.brainstorm("자전거로 배달할까요?", channel=DM)).private
    assert "텍스트 채널" in answer


NAMES = {"facilitator": "Facilitator", "devil": "Devil", "pm": "Product Manager", "tech": "Lead"}


@pytest.fixture(autouse=True)
def _agents(handlers, devil):
    handlers.registry = [
        devil.model_copy(update={"id": id, "name": name}) for id, name in NAMES.items()
    ]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("", ["devil", "pm", "tech"]),
        ("T", ["tech", "pm"]),
        ("devil,", ["devil, pm", "devil, tech"]),
        (" Product Manager ,, le", ["product manager, tech"]),
        ("nobody", []),
        ("x" * 95 + ",", ["x" * 95 + ", pm"]),
    ],
)
async def test_the_last_name_of_a_list_is_completed(chat, typed, offered):
    assert await chat.suggestions(typed) == offered


async def test_suggestions_stay_within_discords_limits(chat, handlers, devil):
    handlers.registry = [devil.model_copy(update={"id": f"agent{n}"}) for n in range(40)]
    assert len(await chat.suggestions("")) == 25


@pytest.mark.parametrize(
    ("typed", "offered"), [("", ["auto", "decide", "ideas"]), ("IDE", ["ideas", "decide"])]
)
async def test_modes_are_suggested_with_those_that_begin_alike_first(chat, typed, offered):
    assert await chat.suggestions(typed, "mode") == offered


async def test_a_broken_agent_file_offers_nothing(chat, handlers):
    def fail():
        raise BadInput("agents.broken")

    handlers.agents = fail
    assert await chat.suggestions("") == []
