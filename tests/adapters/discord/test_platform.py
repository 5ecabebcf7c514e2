import asyncio
import re
from dataclasses import replace

import pytest

from bcrew_adapters.chat.platform import Button, Post
from bcrew_adapters.discord import client
from bcrew_engine.errors import PostRejected, ThreadGone, Unavailable
from standins.debates import until
from standins.discord_http import RateLimit
from standins.discord_state import GENERAL, ROLE, Refusal, Webhook

GO_ON = (Button("Continue", "!bcrew continue"), Button("Sum up", "!bcrew end"))


@pytest.fixture(params=["agent", "bot"])
def post(request, devil):
    return Post("a", "Rain.", devil if request.param == "agent" else None)


def add_foreign_webhooks(chat, count):
    hooks = [Webhook(GENERAL, chat.state.person("Jo")) for _ in range(count)]
    chat.state.webhooks |= {hook.id: hook for hook in hooks}


async def test_a_speech_grows_under_the_agents_name(platform, chat, thread, devil):
    post_id = await platform.send(thread, Post("a", "It", devil))
    await platform.edit(thread, post_id, Post("a", "It rains.", devil, "Also: *PM* 60"))
    (shown,) = chat.posts(thread.id)
    assert platform.streams
    assert (shown.name, shown.text, shown.edits) == ("😈 Devil", "It rains.", 1)
    assert shown.content.endswith("\n-# Also: \\*PM\\* 60")


async def test_an_edit_adds_and_removes_buttons(platform, chat, thread, post):
    post_id = await platform.send(thread, replace(post, buttons=GO_ON))
    assert chat.posts(thread.id)[0].buttons == ["Continue", "Sum up"]
    await platform.edit(thread, post_id, post)
    assert chat.posts(thread.id)[0].buttons == []


async def test_nothing_pings_or_unfurls_on_sends_or_edits(platform, chat, thread, post):
    # Not through `fit`, whose escapes would hide a missing `allowed_mentions`.
    loud = f"@everyone @here {chat.mention('Jo')} <@&{ROLE}> https://example.com"
    post_id = await platform.send(thread, replace(post, text=loud))
    await platform.edit(thread, post_id, replace(post, text=f"{loud} again"))
    assert (chat.pings, chat.violations) == (["Mina"], [])


@pytest.mark.parametrize("missing_permissions", [set(), {"manage_webhooks"}])
@pytest.mark.parametrize("unit", ["Bread. ", "빵을 굽자 ", "🥖"])
async def test_long_text_is_split_and_never_cut(
    platform, chat, thread, devil, unit, missing_permissions
):
    chat.state.permissions -= missing_permissions
    agent = devil.model_copy(update={"name": "_" * 200})
    parts = platform.fit(Post("a", unit * 1500, agent, "🙋" * 300, GO_ON))
    for part in parts:
        await platform.send(thread, part)
    *heads, last = posts = chat.posts(thread.id)
    assert len({part.key for part in parts}) == len(posts) > 1
    assert sum(post.text.count(unit[0]) for post in posts) == 1500
    assert (last.footnote, len(last.buttons)) == ("🙋" * 300, 2)
    assert not any(post.footnote or post.buttons for post in heads)


async def test_a_blank_post_is_accepted(platform, chat, thread, post):
    await platform.send(thread, *platform.fit(replace(post, text=" \n")))
    assert [shown.text for shown in chat.posts(thread.id)] == [""]


async def test_a_resent_bot_post_appears_once_in_each_thread(platform, chat, handlers, thread):
    await chat.brainstorm("Vans?")
    ids = [await platform.send(place, Post("a", "Paused.")) for place in handlers.threads * 2]
    assert ids[:2] == ids[2:]
    assert [len(chat.posts(place.id)) for place in handlers.threads] == [1, 1]


async def test_a_channel_has_one_webhook_which_a_restart_finds(bot, platform, chat, thread, devil):
    add_foreign_webhooks(chat, 1)
    one, two = await asyncio.gather(*(platform.send(thread, Post(k, k, devil)) for k in "ab"))
    async with bot() as restarted:
        await restarted.edit(thread, one, Post("a", "edited", devil))
        await restarted.delete(thread, two)
        await restarted.send(thread, Post("c", "new", devil))
    assert [post.text for post in chat.posts(thread.id)] == ["edited", "new"]
    assert chat.http.calls.count("create_webhook") == 1


async def test_a_deleted_webhook_is_replaced(platform, chat, thread, devil, caplog):
    first = await platform.send(thread, Post("a", "One", devil))
    chat.state.webhooks.clear()
    await platform.send(thread, Post("b", "Two", devil))
    await platform.delete(thread, first)
    assert [post.name for post in chat.posts(thread.id)] == ["😈 Devil"] * 2
    assert "its webhook is gone" in caplog.text


async def test_a_speech_that_loses_its_webhook_ends_in_a_new_post(platform, chat, thread, devil):
    post_id = await platform.send(thread, Post("a", "It", devil))
    chat.state.webhooks.clear()
    for text in ("It rains", "It rains a lot."):
        await platform.edit(thread, post_id, Post("a", text, devil))
    assert [post.text for post in chat.posts(thread.id)] == ["It", "It rains a lot."]


@pytest.mark.parametrize("cause", ["no permission", "no room"])
async def test_without_a_webhook_the_bot_posts_with_the_agents_name_in_bold(
    platform, chat, thread, devil, cause
):
    if cause == "no room":
        add_foreign_webhooks(chat, 15)
    else:
        chat.state.permissions.remove("manage_webhooks")
    post_id = await platform.send(thread, Post("a", "It", devil))
    await platform.edit(thread, post_id, Post("a", "It rains.", devil))
    await platform.send(thread, Post("b", "Often.", devil))
    texts = [post.text for post in chat.posts(thread.id)]
    assert texts == ["**😈 Devil**\nIt rains.", "**😈 Devil**\nOften."]
    assert chat.http.calls.count("list_webhooks") == 1


async def test_a_permission_granted_later_is_noticed(platform, chat, thread, devil, monkeypatch):
    monkeypatch.setattr(client, "_ASK_AGAIN_S", 0)
    chat.http.faults["list_webhooks"] = [Refusal(403, 50013, "Missing Permissions")]
    for key in "ab":
        await platform.send(thread, Post(key, "Rain.", devil))
    assert [post.name for post in chat.posts(thread.id)] == [None, "😈 Devil"]


@pytest.mark.parametrize(("name", "tries"), [("Discord Mod", 0), ("CLYDE", 0), ("Unlisted", 1)])
async def test_a_forbidden_name_goes_in_a_bold_line(platform, chat, thread, devil, name, tries):
    chat.state.secretly_banned_names.add("😈 Unlisted")
    for key in "ab":
        await platform.send(thread, Post(key, "Hi", devil.model_copy(update={"name": name})))
    assert [post.text for post in chat.posts(thread.id)] == [f"**😈 {name}**\nHi"] * 2
    assert chat.http.calls.count("execute_webhook") == tries


async def test_editing_or_deleting_a_deleted_post_is_not_an_error(platform, chat, thread, post):
    post_id = await platform.send(thread, post)
    await platform.delete(thread, post_id)
    await platform.delete(thread, post_id)
    await platform.edit(thread, post_id, post)
    assert chat.posts(thread.id) == []


async def test_an_archived_thread_is_reopened_for_an_edit(platform, chat, thread, post):
    post_id = await platform.send(thread, post)
    await chat.archive(thread.id)
    await platform.edit(thread, post_id, replace(post, text="Snow."))
    assert chat.posts(thread.id)[0].text == "Snow."


@pytest.mark.parametrize("fate", ["deleted", "locked"])
async def test_a_deleted_or_locked_thread_raises_thread_gone(platform, chat, thread, post, fate):
    post_id = await platform.send(thread, post)
    if fate == "locked":
        await chat.archive(thread.id, lock=True)
    else:
        del chat.state.channels[thread.id]
    with pytest.raises(ThreadGone):
        await platform.send(thread, replace(post, key="b"))
    with pytest.raises(ThreadGone):
        await platform.edit(thread, post_id, post)


async def test_a_channel_hidden_from_the_bot_raises_thread_gone(platform, chat, thread, post):
    chat.state.permissions.remove("view_channel")
    with pytest.raises(ThreadGone):
        await platform.send(thread, post)


@pytest.mark.parametrize(
    ("fault", "code"), [(None, "unreachable"), (Refusal(400, 200000, "Blocked"), "refused")]
)
async def test_a_failed_request_raises_unavailable(platform, chat, thread, post, fault, code):
    chat.http.faults |= {"create_message": [fault], "execute_webhook": [fault]}
    with pytest.raises(Unavailable, match=code):
        await platform.send(thread, post)


@pytest.mark.parametrize(
    "chat", [{"webhook": RateLimit(2, 0.05), "channel": RateLimit(2, 0.05)}], indirect=True
)
async def test_no_post_is_lost_to_rate_limits(platform, chat, thread, post):
    for key in "abcdef":
        await platform.send(thread, replace(post, key=key, text=key))
    assert [shown.text for shown in chat.posts(thread.id)] == list("abcdef")


@pytest.mark.parametrize("chat", [{"webhook": RateLimit(1, 0.2)}], indirect=True)
async def test_a_speech_cancelled_in_a_rate_limit_blocks_no_other(platform, chat, thread, devil):
    one, two = (asyncio.create_task(platform.send(thread, Post(k, k, devil))) for k in "ab")
    await until(lambda: chat.posts(thread.id))
    # A round trip, by the end of which the first send has read its answer and is waiting.
    await platform.send(thread, Post("c", "c"))
    one.cancel()
    await two
    assert sorted(post.text for post in chat.posts(thread.id)) == ["a", "b", "c"]


async def test_a_preview_whose_webhook_is_gone_is_deleted_if_the_bot_has_permission(
    platform, chat, thread, devil
):
    chat.state.permissions.add("manage_messages")
    post_id = await platform.send(thread, Post("a", "It", devil))
    chat.state.webhooks.clear()
    await platform.edit(thread, post_id, Post("a", "It rains.", devil))
    assert [post.text for post in chat.posts(thread.id)] == ["It rains."]


async def test_a_post_whose_edit_was_rejected_can_still_be_deleted(platform, chat, thread, post):
    post_id = await platform.send(thread, post)
    blocked = Refusal(400, 200000, "Blocked")
    chat.http.faults |= {"edit_message": [blocked], "edit_webhook_message": [blocked]}
    with pytest.raises(PostRejected):
        await platform.edit(thread, post_id, post)
    await platform.delete(thread, post_id)
    assert chat.posts(thread.id) == []


@pytest.mark.parametrize("margin", ["", "     ", "> "])
async def test_a_long_reply_keeps_its_table_and_its_fence(platform, chat, thread, devil, margin):
    rows = "".join(f"| Way {n} | {n} euros |\n" for n in range(100))
    code = [f"route_{n} = plan(stops={n})" for n in range(200)]
    fence = "".join(f"{margin}{line}\n" for line in ["```py", *code, "```"])
    text = f"{'Bread first. ' * 150}\n\n| Way | Cost |\n|-|-|\n{rows}\n1. Then\n   - run:\n{fence}"
    for part in platform.fit(Post("a", text, devil)):
        await platform.send(thread, part)
    texts = [post.text for post in chat.posts(thread.id)]
    blocks = [block for text in texts for block in re.findall(r"```py\n(.*?)\n```", text, re.S)]
    assert len(text) > 9000
    assert "\n".join(blocks).split("\n") == code
    assert ("".join(texts).count("**Cost**: "), "".join(texts).count("|")) == (100, 0)
