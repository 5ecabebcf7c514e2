"""Connecting to Slack over Socket Mode, and leaving again."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bcrew_adapters.chat.surface import Desk, Surface
from bcrew_adapters.slack.backlog import Backlog
from bcrew_adapters.slack.client import Client, open_client
from bcrew_adapters.slack.history import Reader
from bcrew_adapters.slack.inbound import Inbound
from bcrew_adapters.slack.scopes import shortfalls
from bcrew_adapters.slack.surface import SlackSurface
from bcrew_adapters.slack.tokens import check_order, identify, socket_address
from bcrew_engine.errors import Unavailable

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT_S = 15.0
CLOSING_GRACE_S = 3.0


@asynccontextmanager
async def connect(
    desk: Desk, *, bot_token: str, app_token: str, api_url: str | None
) -> AsyncIterator[Surface]:
    bot_token, app_token = bot_token.strip(), app_token.strip()
    check_order(bot_token, app_token)
    async with open_client(bot_token, api_url) as client:
        identity = await identify(client)
        for finding in shortfalls(client.scopes) if client.scopes else ():
            logger.warning("%s", desk.word(finding.code))
        # Bolt's own client only opens sockets, so it needs no bot token. It would try a bad
        # app token for ever, so the first address is fetched here.
        opener = Client(None, api_url, client.session)
        address = await socket_address(opener, app_token)
        app = _bolt_app(opener, identity)
        backlog = Backlog()
        inbound = Inbound(desk, client, backlog, identity["user_id"])
        inbound.listen(app)
        reader = Reader(client, inbound, identity["user_id"], identity.get("bot_id"))
        handler = AsyncSocketModeHandler(app, app_token)
        try:
            await _open_socket(handler.client, address)
            yield SlackSurface(desk, client, reader, handler.client)
        finally:
            await _close(handler, backlog)


def _bolt_app(client: Client, identity: AsyncSlackResponse) -> AsyncApp:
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
            name=__name__,
            client=client,
            authorize=authorize,
            logger=client.logger,
            process_before_response=True,
            # Bolt would take the deletion of our first post for an echo of our own.
            ignoring_self_events_enabled=False,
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


async def _open_socket(socket: SocketModeClient, address: str) -> None:
    # The SDK would try a blocked socket for ever.
    socket.wss_uri = address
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
