"""Trying the two tokens, so that a wrong one is named and never shown."""

import asyncio
import re
from collections.abc import Awaitable

from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bcrew_adapters.slack.client import Client
from bcrew_adapters.slack.failures import BAD_TOKEN, Refused, call
from bcrew_engine.errors import BadInput, Unavailable

ANSWER_TIMEOUT_S = 15.0

_BOT_TOKEN = re.compile(r"(xoxe\.)?xoxb-[!-~]+")
_APP_TOKEN = re.compile(r"xapp-[!-~]+")


def check_order(bot_token: str, app_token: str) -> None:
    if _APP_TOKEN.fullmatch(bot_token) and _BOT_TOKEN.fullmatch(app_token):
        raise BadInput("slack.swapped_tokens")


async def identify(client: Client) -> AsyncSlackResponse:
    """Whose bot token the client has."""
    if not _BOT_TOKEN.fullmatch(client.token or ""):
        raise BadInput("slack.bad_bot_token")
    return await _try(client.auth_test(), "slack.bad_bot_token")


async def socket_address(client: Client, app_token: str) -> str:
    """Slack sends nothing there until someone connects."""
    if not _APP_TOKEN.fullmatch(app_token):
        raise BadInput("slack.bad_app_token")
    answer = await _try(client.apps_connections_open(app_token=app_token), "slack.bad_app_token")
    return str(answer["url"])


async def _try(request: Awaitable[AsyncSlackResponse], if_bad: str) -> AsyncSlackResponse:
    try:
        async with asyncio.timeout(ANSWER_TIMEOUT_S):
            return await call(request)
    except TimeoutError:
        raise Unavailable("slack.unreachable") from None
    except Refused as refusal:
        if refusal.reason in {*BAD_TOKEN, "missing_scope"}:
            raise BadInput(if_bad) from None
        raise
