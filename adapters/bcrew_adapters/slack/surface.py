"""The way out to a Slack thread."""

from collections.abc import Awaitable
from contextlib import suppress

from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bcrew_adapters.chat.surface import Post
from bcrew_adapters.slack.api import Refused, call
from bcrew_adapters.slack.layout import Json, name_of, thread_post
from bcrew_adapters.slack.markup import sections, to_mrkdwn
from bcrew_adapters.slack.shortcodes import shortcode
from bcrew_engine.errors import PostRejected, ThreadGone, Unavailable
from bcrew_engine.values import Thread

_GONE = {
    "cannot_reply_to_message",
    "channel_not_found",
    "is_archived",
    "is_inactive",
    "not_in_channel",
    "restricted_action",
    "restricted_action_non_threadable_channel",
    "restricted_action_read_only_channel",
    "restricted_action_thread_locked",
    "thread_not_found",
}
_REJECTED = {
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_too_long",
    "no_text",
}


class SlackSurface:
    def __init__(self, client: AsyncWebClient) -> None:
        self._client = client
        self._personas_ignored = False

    @property
    def streams(self) -> bool:
        # An edit takes no name or icon, and may put the app's own back.
        return False

    def fit(self, post: Post) -> list[Post]:
        return post.in_parts(sections(post.text, to_mrkdwn))

    async def send(self, thread: Thread, post: Post) -> str:
        signed = self._personas_ignored
        message = thread_post(post, signed=signed) | _persona(post)
        response = await _in_thread(
            self._client.chat_postMessage(channel=thread.channel, thread_ts=thread.id, **message)
        )
        post_id: str = response["ts"]
        if "thread_ts" not in response["message"]:
            # The first post was deleted. Slack does not refuse then: it posts in the channel.
            with suppress(Unavailable):
                await self.delete(thread, post_id)
            raise ThreadGone
        # Without the scope for it, Slack drops the name and reports no error.
        self._personas_ignored |= bool(post.agent) and "username" not in response["message"]
        if post.agent and self._personas_ignored and not signed:
            with suppress(Unavailable):  # It is posted, and raising would have it sent again.
                await self.edit(thread, post_id, post)
        return post_id

    async def edit(self, thread: Thread, post_id: str, post: Post) -> None:
        # Unlike a new post, an edit has its text parsed unless it says otherwise.
        message = thread_post(post, signed=True)
        await _if_still_there(
            self._client.chat_update(channel=thread.channel, ts=post_id, parse="none", **message)
        )

    async def delete(self, thread: Thread, post_id: str) -> None:
        await _if_still_there(self._client.chat_delete(channel=thread.channel, ts=post_id))


def _persona(post: Post) -> Json:
    if not post.agent:
        return {}
    return {"username": name_of(post.agent), "icon_emoji": shortcode(post.agent.emoji)}


async def _in_thread(request: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    try:
        return await call(request)
    except Refused as refusal:
        if refusal.reason in _GONE:
            raise ThreadGone(refusal.reason) from None
        if refusal.reason in _REJECTED:
            raise PostRejected("slack.refused", reason=refusal.reason) from None
        raise


async def _if_still_there(request: Awaitable[AsyncSlackResponse]) -> None:
    try:
        await _in_thread(request)
    except Refused as refusal:
        if refusal.reason != "message_not_found":
            raise
