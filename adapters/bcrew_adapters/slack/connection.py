"""Connecting to Slack over Socket Mode, and leaving again."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager, contextmanager

from aiohttp import ClientSession, ClientTimeout
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bcrew_adapters.chat.surface import Desk, Surface
from bcrew_adapters.slack.api import Refused, call, sdk_logger, web_client
from bcrew_adapters.slack.backlog import Backlog
from bcrew_adapters.slack.inbound import Inbound
from bcrew_adapters.slack.surface import SlackSurface
from bcrew_engine.errors import BadInput, Unavailable

CONNECT_TIMEOUT_S = 15.0
CLOSING_GRACE_S = 3.0

_REQUEST_TIMEOUT_S = 30
_BOT_TOKEN = re.compile(r"(xoxe\.)?xoxb-[!-~]+")
_APP_TOKEN = re.compile(r"xapp-[!-~]+")
_BAD_TOKEN = {
    "account_inactive",
    "invalid_auth",
    "missing_scope",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}


@asynccontextmanager
async def connect(
    desk: Desk, *, bot_token: str, app_token: str, api_url: str | None
) -> AsyncIterator[Surface]:
    bot_token, app_token = bot_token.strip(), app_token.strip()
    _check_kinds(bot_token, app_token)
    async with ClientSession(timeout=ClientTimeout(total=_REQUEST_TIMEOUT_S)) as session:
        client = web_client(bot_token, api_url, session)
        identity = await _with_token(client.auth_test(), BadInput("slack.bad_bot_token"))
        app = _bolt_app(client, identity)
        backlog = Backlog()
        Inbound(desk, client, backlog, identity["user_id"]).listen(app)
        handler = AsyncSocketModeHandler(app, app_token)
        try:
            await _open_socket(handler)
            yield SlackSurface(client)
        finally:
            await _close(handler, backlog)


def _check_kinds(bot_token: str, app_token: str) -> None:
    if _APP_TOKEN.fullmatch(bot_token) and _BOT_TOKEN.fullmatch(app_token):
        raise BadInput("slack.swapped_tokens")
    if not _BOT_TOKEN.fullmatch(bot_token):
        raise BadInput("slack.bad_bot_token")
    if not _APP_TOKEN.fullmatch(app_token):
        raise BadInput("slack.bad_app_token")


async def _with_token(
    request: Awaitable[AsyncSlackResponse], if_bad: BadInput
) -> AsyncSlackResponse:
    try:
        return await asyncio.wait_for(call(request), CONNECT_TIMEOUT_S)
    except TimeoutError:
        raise Unavailable("slack.unreachable") from None
    except Refused as refusal:
        raise (if_bad if refusal.reason in _BAD_TOKEN else refusal) from None


def _bolt_app(client: AsyncWebClient, identity: AsyncSlackResponse) -> AsyncApp:
    # Left to itself, Bolt asks Slack who we are during the first envelope's three seconds.
    async def authorize() -> AuthorizeResult:
        return AuthorizeResult(
            enterprise_id=identity.get("enterprise_id"),
            team_id=identity["team_id"],
            bot_user_id=identity["user_id"],
            bot_id=identity.get("bot_id"),
        )

    with _without_slack_variables():
        return AsyncApp(
            name="bcrew",
            # Bolt's own client only opens sockets, so it needs no bot token.
            client=web_client(None, client.base_url, client.session),
            authorize=authorize,
            logger=sdk_logger(),
            process_before_response=True,
            request_verification_enabled=False,
            attaching_conversation_kwargs_enabled=False,
        )


@contextmanager
def _without_slack_variables() -> Iterator[None]:
    """Bolt turns to OAuth if it finds SLACK_CLIENT_ID and its secret, and no option stops it."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("SLACK_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


async def _open_socket(handler: AsyncSocketModeHandler) -> None:
    # The SDK would try a bad token, or a blocked socket, for ever.
    socket = handler.client
    request = socket.web_client.apps_connections_open(app_token=handler.app_token)
    socket.wss_uri = (await _with_token(request, BadInput("slack.bad_app_token")))["url"]
    try:
        await asyncio.wait_for(socket.connect(), CONNECT_TIMEOUT_S)  # type: ignore[no-untyped-call]
    except TimeoutError:
        raise Unavailable("slack.no_socket") from None


async def _close(handler: AsyncSocketModeHandler, backlog: Backlog) -> None:
    # What arrives from now on goes unacknowledged, so Slack offers it to another connection.
    handler.client.socket_mode_request_listeners.clear()
    try:
        await backlog.close(CLOSING_GRACE_S)
    finally:
        await handler.client.close()  # type: ignore[no-untyped-call]
