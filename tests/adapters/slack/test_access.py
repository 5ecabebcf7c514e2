"""Who can read a channel, who is an admin, and the links to past debates."""

import pytest

from bcrew_adapters.chat.platform import Place, Post
from standins.slack_rules import WORKSPACE_URL
from standins.slack_workspace import TEAM


def place(channel="C0GENERAL"):
    return Place("slack", TEAM, channel)


async def test_a_channels_audience_is_asked_for_each_time(chat, platform):
    channel = await chat.add_place("public")
    for audience in ("public", "private", "shared", "public"):
        await chat.set_audience(channel, audience)
        assert await platform.audience(place(channel)) == audience


@pytest.mark.parametrize("channel", ["D0APP", "C0GROUPDM", "C0PRIVATE", "C0DELETED"])
async def test_direct_messages_and_channels_that_the_bot_cannot_see_are_private(platform, channel):
    assert await platform.audience(place(channel)) == "private"


@pytest.mark.parametrize("fault", ["internal_error", 500])
async def test_without_an_answer_a_channel_is_private_and_a_person_a_guest(chat, platform, fault):
    chat.set_role("Jo", "admin")
    chat.faults["conversations.info"], chat.faults["users.info"] = [fault], [fault]
    assert await platform.audience(place()) == "private"
    assert await platform.role(place(), chat.workspace.user_id("Jo")) == "guest"


async def test_an_app_that_may_not_ask_learns_of_sharing_from_messages(chat, platform):
    chat.workspace.install_first_manifest()
    channels = [await chat.add_place(audience) for audience in ("public", "shared")]
    for channel in channels:
        await chat.say("Hello", channel=channel)
    assert [await platform.audience(place(it)) for it in channels] == ["private", "shared"]


async def test_a_persons_role_is_asked_for_each_time(chat, platform):
    roles = {"member": "member", "admin": "admin", "guest": "guest", "owner": "admin"}
    for in_slack, role in (roles | {"external": "guest"}).items():
        chat.set_role("Jo", in_slack)
        assert await platform.role(place(), chat.workspace.user_id("Jo")) == role


async def test_a_link_to_a_debate_keeps_its_label_and_stays_clickable_after_an_edit(
    chat, handlers, platform, thread
):
    link = platform.link(handlers.debates[thread])
    assert link == f"{WORKSPACE_URL}archives/C0GENERAL/p{thread.id.replace('.', '')}"
    [post] = platform.fit(Post("7", f"[Bicycles?]({link}) and [vans](https://example.com)"))
    post_id = await platform.send(thread, post)
    [shown] = chat.posts(thread.id)
    text = "Bicycles? and vans (https://example.com)"
    assert (shown.text, shown.links) == (text, [link, "https://example.com"])
    await platform.edit(thread, post_id, post)
    assert (shown.text, shown.links) == (text, [link])
