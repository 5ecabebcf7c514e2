import pytest

from bcrew_adapters.chat.platform import Button, Post
from bcrew_engine.errors import PostRejected, ThreadGone, Unavailable
from standins.debates import until
from standins.slack_handlers import DEVIL

BUTTONS = (Button("Continue", "!bcrew continue"), Button("Sum up", "!bcrew end"))
LOUD = "<!channel> <!here|here> @everyone <@U0001> @Mina <!subteam^S1> https://example.com"


@pytest.fixture
def say(platform, thread):
    async def say(text="No.", **fields):
        return [
            await platform.send(thread, part) for part in platform.fit(Post("7", text, **fields))
        ]

    return say


async def test_a_speech_is_one_post_under_the_agents_name(chat, platform, thread, say):
    await say("**No.** R&D", agent=DEVIL, footnote="✋ Tech & PM")
    [post] = chat.posts(thread.id)
    assert (post.name, post.icon) == ("Devil's Advocate", ":smiling_imp:")
    assert (post.text, post.footnote, post.edits) == ("*No.* R&D", "✋ Tech & PM", 0)
    assert post.sent["metadata"]["event_payload"] == {"key": "7"}
    assert not platform.streams


async def test_a_notice_is_posted_under_the_bots_name(chat, thread, say):
    await say("Go on?", buttons=BUTTONS)
    [post] = chat.posts(thread.id)
    assert (post.name, post.text, post.buttons) == (None, "Go on?", ["Continue", "Sum up"])


async def test_speeches_are_signed_where_slack_ignores_personas(chat, thread, say):
    chat.workspace.scopes.remove("chat:write.customize")
    await say(agent=DEVIL)
    await say(agent=DEVIL)
    signed = "😈 Devil's Advocate\nNo."
    assert [(post.text, post.edits) for post in chat.posts(thread.id)] == [(signed, 1), (signed, 0)]

    chat.workspace.scopes.add("chat:write.customize")
    await say(agent=DEVIL)
    await say(agent=DEVIL)
    assert chat.posts(thread.id)[-1].text == "No."


@pytest.mark.parametrize("word", ["word", "자전거", "&<>", "😀😀", "https://example.com/?a=1&b=2"])
async def test_long_text_is_split_and_nothing_is_lost(chat, thread, say, word):
    await say(f"{word} " * 900, agent=DEVIL, footnote="note", buttons=BUTTONS)
    *leading, last = posts = chat.posts(thread.id)
    assert " ".join(post.text for post in posts).split() == [word] * 900
    assert {(post.footnote, len(post.buttons)) for post in leading} == {("", 0)}
    assert (last.footnote, len(last.buttons)) == ("note", 2)
    assert len({post.sent["metadata"]["event_payload"]["key"] for post in posts}) == len(posts)


async def test_a_post_without_text_keeps_its_buttons(chat, thread, say):
    await say("", buttons=BUTTONS)
    assert chat.posts(thread.id)[0].buttons == ["Continue", "Sum up"]


async def test_no_part_of_a_post_can_ping(chat, platform, thread):
    text = f"{LOUD} `{LOUD}` [x](!channel) [{LOUD}](https://a.b) &lt;!here&gt;\n```\n{LOUD}"
    agent = DEVIL.model_copy(update={"name": LOUD, "emoji": "<!here>"})
    [post] = platform.fit(Post("7", text, agent, LOUD, (Button(LOUD, "!bcrew end"),)))
    await platform.edit(thread, await platform.send(thread, post), post)
    assert (chat.pings, chat.violations) == ([], [])


async def test_an_edit_replaces_the_text_and_the_buttons(chat, platform, thread, say):
    [post_id] = await say("Go on?", buttons=BUTTONS)
    await platform.edit(thread, post_id, Post("7", "Going on."))
    assert [(post.text, post.buttons) for post in chat.posts(thread.id)] == [("Going on.", [])]


async def test_a_deleted_post_can_be_edited_and_deleted_again(chat, platform, thread, say):
    [post_id] = await say()
    await platform.delete(thread, post_id)
    await platform.delete(thread, post_id)
    await platform.edit(thread, post_id, Post("7", "Yes."))
    assert chat.posts(thread.id) == []


async def test_a_lost_response_is_not_posted_again(chat, thread, say):
    chat.faults["chat.postMessage"] = ["lost"]
    with pytest.raises(Unavailable):
        await say()
    assert len(chat.posts(thread.id)) == 1


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("is_archived", ThreadGone),
        ("not_in_channel", ThreadGone),
        ("channel_not_found", ThreadGone),
        ("restricted_action_thread_locked", ThreadGone),
        ("invalid_blocks", PostRejected),
        ("token_revoked", Unavailable),
        (503, Unavailable),
    ],
)
async def test_slack_errors_become_the_platform_interfaces_errors(chat, say, fault, error):
    chat.faults["chat.postMessage"] = [fault]
    with pytest.raises(error) as caught:
        await say()
    assert isinstance(caught.value, PostRejected) == (error is PostRejected)


async def test_a_post_to_a_deleted_thread_is_removed_from_the_channel(chat, thread, say):
    del chat.workspace.messages[thread.id]
    with pytest.raises(ThreadGone):
        await say()
    assert not chat.workspace.messages


async def test_without_the_persona_scope_a_speech_is_signed_without_an_extra_edit(
    chat, handlers, bot
):
    chat.workspace.scopes.remove("chat:write.customize")
    async with bot() as platform:
        await chat.brainstorm("Bicycles?")
        [thread] = await until(lambda: handlers.debates)
        await platform.send(thread, Post("7", "No.", DEVIL))
    [post] = chat.posts(thread.id)
    assert (post.text, post.edits) == ("😈 Devil's Advocate\nNo.", 0)


async def test_an_outcome_replaces_the_welcome_or_the_earlier_outcome(
    chat, handlers, platform, thread
):
    for outcome in ("**Vans**", "**Bikes**, says [this](https://a.b)"):
        await platform.update_first_post(handlers.debates[thread], outcome)
    assert chat.first_post(thread.id).text.splitlines() == [
        "Mina started a brainstorm:",
        "Bicycles?",
        "*Bikes*, says this (https://a.b)",
    ]


async def test_an_updated_first_post_pings_nobody_and_is_in_the_topics_language(
    chat, handlers, platform, thread
):
    opener = handlers.debates[thread].opener.model_copy(update={"name": LOUD})
    topic = "자전거로 배달할까요? " * 300 + LOUD
    opened = handlers.debates[thread].model_copy(update={"topic": topic, "opener": opener})
    await platform.update_first_post(opened, LOUD)
    assert "님이 브레인스토밍을" in chat.first_post(thread.id).text
    assert chat.pings == []


@pytest.mark.parametrize("fault", ["message_not_found", "edit_window_closed", "is_archived"])
async def test_a_first_post_that_cannot_be_edited_is_not_an_error(
    chat, handlers, platform, thread, fault
):
    chat.faults["chat.update"] = [fault]
    await platform.update_first_post(handlers.debates[thread], "Bikes")
    assert chat.first_post(thread.id).edits == 0


@pytest.mark.parametrize("fault", ["internal_error", 503])
async def test_updating_the_first_post_raises_in_an_outage(chat, handlers, platform, thread, fault):
    chat.faults["chat.update"] = [fault]
    with pytest.raises(Unavailable):
        await platform.update_first_post(handlers.debates[thread], "Bikes")


async def test_a_reply_gets_one_reaction_and_a_click_none(chat, handlers, platform, thread, say):
    await say(buttons=BUTTONS)
    await chat.reply(thread.id, "Hi", times=2)
    await chat.click(thread.id, "Continue")
    for message in handlers.received:
        await platform.acknowledge(message)
    assert chat.reactions(thread.id) == {"Hi": ["👀"]}
    assert chat.calls.count("reactions.add") == 2


@pytest.mark.parametrize("fault", ["missing_scope", "is_archived", 500, "lost"])
async def test_a_reaction_that_fails_is_no_error(chat, handlers, platform, thread, fault):
    chat.faults["reactions.add"] = [fault]
    await chat.reply(thread.id, "Hi")
    await platform.acknowledge(handlers.received[0])
    assert chat.calls.count("reactions.add") == 1


async def test_a_post_that_may_not_be_deleted_stays_and_blocks_nothing(
    chat, platform, thread, say, caplog
):
    [post_id] = await say(agent=DEVIL)
    chat.faults["chat.delete"] = ["internal_error", "cant_delete_message"]
    with pytest.raises(Unavailable):
        await platform.delete(thread, post_id)
    await platform.delete(thread, post_id)
    assert "cant_delete_message" in caplog.text
