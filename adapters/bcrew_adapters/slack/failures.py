"""Slack's failures in our terms."""

from collections.abc import Awaitable

from aiohttp import ClientError
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bcrew_engine.errors import PostRejected, ThreadGone, Unavailable

BAD_TOKEN = {
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}
_OUTAGE = {"fatal_error", "internal_error", "ratelimited", "request_timeout", "service_unavailable"}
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
    "cant_update_message",
    "edit_window_closed",
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_too_long",
    "no_text",
}


class Refused(Unavailable):
    """Slack answered, and said no."""

    def __init__(self, reason: str) -> None:
        super().__init__("slack.refused", reason=reason)
        self.reason = reason

    @property
    def may_pass(self) -> bool:
        """Whether any request would have failed, so that this one is worth keeping for later."""
        return self.reason in _OUTAGE | BAD_TOKEN


async def call(request: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    """Raise `Unavailable`, never chained to the SDK's error, which holds the request's token."""
    try:
        return await request
    except SlackApiError as error:
        answer = getattr(error.response, "data", None)
        if isinstance(answer, dict) and "error" in answer:
            raise Refused(str(answer["error"])) from None
        raise Unavailable("slack.unreachable") from None
    except (ClientError, TimeoutError):
        raise Unavailable("slack.unreachable") from None


async def in_thread(request: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    try:
        return await call(request)
    except Refused as refusal:
        if refusal.reason in _GONE:
            raise ThreadGone(refusal.reason) from None
        if refusal.reason in _REJECTED:
            raise PostRejected("slack.refused", reason=refusal.reason) from None
        raise
