import pytest

from bcrew.i18n import tr
from bcrew_adapters.chat.platform import Place
from bcrew_engine.errors import BadInput, Unavailable
from standins.debates import until

pytestmark = pytest.mark.usefixtures("platform")


async def test_the_command_joins_a_public_channel_and_opens_a_thread(chat, handlers):
    command = await chat.brainstorm("R&D: is 1 < 2?")
    [(thread, opened)] = (await until(lambda: handlers.debates)).items()
    assert thread.key == f"slack:C0GENERAL:{await command.thread()}"
    assert (opened.topic, opened.opener.name) == ("R&D: is 1 < 2?", "Mina")
    assert chat.first_post(thread.id).text.splitlines() == [
        "@Mina started a brainstorm:",
        "R&D: is 1 < 2?",
        "*Reply* to join in.",
    ]
    assert (chat.pings, command.private) == (["Mina"], [])


@pytest.mark.parametrize(
    "topic",
    ["<!channel> @here <@U0BOT> *a* https://example.com", "&" * 4000, "😀" * 4000],
    ids=["markup", "escapes", "emoji"],
)
async def test_the_topic_is_shown_whole_and_pings_nobody(chat, topic):
    thread = await (await chat.brainstorm(topic)).thread()
    assert topic in chat.first_post(thread).text
    assert chat.pings == ["Mina"]


async def test_the_command_is_acknowledged_before_the_store_answers(chat, handlers):
    handlers.store_is_up.clear()
    await chat.brainstorm("Bicycles?")
    assert (chat.violations, handlers.debates) == ([], {})
    handlers.store_is_up.set()


@pytest.mark.parametrize("text", ["", "help"])
async def test_help_is_shown_only_to_the_person_who_asked(chat, text):
    assert (await chat.brainstorm(text)).private == [f"handlers.refused {{'text': '{text}'}}"]
    assert not chat.workspace.messages


async def test_a_bad_option_is_explained_and_the_command_given_back(chat):
    [answer] = (await chat.brainstorm("Ask <!here>", agents="devl")).private
    assert answer.splitlines() == [
        "handlers.refused {'text': 'Ask <!here> --agents devl'}",
        "/brainstorm Ask <!here> --agents devl",
    ]


async def test_a_command_too_long_to_give_back_is_still_explained(chat):
    [answer] = (await chat.brainstorm("x" * 20_000, agents="devl")).private
    assert answer.startswith("handlers.refused")


@pytest.mark.parametrize(
    ("channel", "fault", "code"),
    [
        ("C0PRIVATE", None, "slack.not_invited"),
        ("D0DIRECT", None, "slack.direct_message"),
        ("C0GROUPDM", None, "slack.direct_message"),
        ("C0GENERAL", "is_archived", "slack.closed_channel"),
        ("C0GENERAL", "restricted_action_read_only_channel", "slack.closed_channel"),
        ("C0GENERAL", "missing_scope", "slack.missing_scope"),
        ("C0GENERAL", "fatal_error", "slack.refused"),
        ("C0GENERAL", 500, "slack.unreachable"),
    ],
)
async def test_a_command_in_a_channel_where_the_bot_cannot_post_is_explained(
    chat, handlers, channel, fault, code
):
    chat.faults["chat.postMessage"] = [fault]
    command = await chat.brainstorm("Bicycles?", channel=channel)
    sentence = tr(code, bot="Brainstorm Crew", reason=fault)
    assert await until(lambda: command.private) == [f"{sentence}\n/brainstorm Bicycles?"]
    assert not handlers.debates


async def test_a_private_channel_works_once_invited(chat, handlers):
    chat.workspace.channels["C0PRIVATE"].joined = True
    thread = await (await chat.brainstorm("Bicycles?", channel="C0PRIVATE")).thread()
    await until(lambda: handlers.debates)
    await chat.reply(thread, "Hi")
    assert [message.thread.channel for message in handlers.received] == ["C0PRIVATE"]


@pytest.mark.parametrize(
    ("failure", "sentence"),
    [(Unavailable("store.down"), "store.down {}"), (KeyError(), tr("slack.not_opened"))],
)
async def test_a_debate_that_cannot_be_stored_leaves_no_thread(chat, handlers, failure, sentence):
    handlers.failure = failure
    command = await chat.brainstorm("Bicycles?")
    assert await until(lambda: command.private) == [f"{sentence}\n/brainstorm Bicycles?"]
    assert not chat.workspace.messages


async def test_no_api_call_delays_the_first_post(chat, handlers):
    chat.workspace.channels[chat.channel_id].joined = True
    chat.calls.clear()
    await chat.brainstorm("Bicycles?")
    await until(lambda: handlers.debates)
    assert chat.calls == ["chat.postMessage", "users.info"]
    [admitted] = handlers.admitted
    assert admitted.command.place == Place("slack", "T0CREW", "C0GENERAL")


async def test_someone_over_their_limit_is_told_before_anything_is_posted(chat, handlers):
    handlers.admit_error = BadInput("handlers.too_many")
    chat.calls.clear()
    command = await chat.brainstorm("Bicycles?")
    assert await until(lambda: command.private) == ["handlers.too_many {}\n/brainstorm Bicycles?"]
    assert chat.calls == []


async def test_a_command_in_peoples_direct_message_does_not_count_towards_the_limit(chat, handlers):
    command = await chat.brainstorm("Bicycles?", channel="D0DIRECT")
    await until(lambda: command.private)
    assert handlers.admitted == []


async def test_without_the_join_scope_the_bot_asks_to_be_invited(chat):
    chat.workspace.scopes.remove("channels:join")
    command = await chat.brainstorm("Bicycles?")
    assert "/invite @Brainstorm Crew" in (await until(lambda: command.private))[0]


async def test_the_opener_is_warned_if_a_history_scope_is_missing(chat, handlers):
    chat.workspace.scopes.remove("groups:history")
    chat.workspace.channels["C0PRIVATE"].joined = True
    command = await chat.brainstorm("Bicycles?", channel="C0PRIVATE")
    assert await until(lambda: command.private) == [tr("slack.lacks_groups_history")]
    assert handlers.debates


async def test_a_korean_topic_is_answered_in_korean(chat):
    thread = await (await chat.brainstorm("자전거로 배달할까요?")).thread()
    assert chat.first_post(thread).text.startswith("@Mina 님이 브레인스토밍을")
    command = await chat.brainstorm("자전거로 배달할까요?", channel="D0DIRECT")
    assert "채널에서 다시" in (await until(lambda: command.private))[0]
    thread = await (await chat.brainstorm("Bicycles?")).thread()
    assert chat.first_post(thread).text.startswith("@Mina started")


async def test_a_command_in_a_direct_message_with_the_bot_opens_a_thread_there(chat, handlers):
    thread = await (await chat.brainstorm("Bicycles?", channel="D0APP")).thread()
    await until(lambda: handlers.debates)
    await chat.reply(thread, "Hi")
    assert [(it.thread.channel, it.where) for it in handlers.received] == [("D0APP", "thread")]


async def test_an_app_that_cannot_hear_direct_messages_says_how_to_allow_them(chat, handlers):
    chat.workspace.install_first_manifest()
    command = await chat.brainstorm("Bicycles?", channel="D0APP")
    assert (await until(lambda: command.private))[0].startswith(tr("slack.lacks_im_history"))
    assert handlers.admitted == []


@pytest.mark.parametrize("channel", ["C0GENERAL", "C0PRIVATE", "D0DIRECT"])
async def test_a_commands_word_is_answered_privately_wherever_it_is_typed(chat, handlers, channel):
    handlers.store_is_up.clear()
    command = await chat.brainstorm("list", channel=channel)
    handlers.store_is_up.set()
    assert await until(lambda: command.private) == ["*1* debate: Bicycles? (https://example.com/1)"]
    assert (chat.workspace.messages, handlers.admitted) == ({}, [])


async def test_commands_do_not_wait_for_each_other(chat, handlers):
    handlers.store_is_up.clear()
    commands = [await chat.brainstorm(topic) for topic in ("Bicycles?", "Vans?")]
    second, first = [await command.thread() for command in reversed(commands)]
    assert "Bicycles?" in chat.first_post(first).text
    assert "Vans?" in chat.first_post(second).text
    handlers.store_is_up.set()
