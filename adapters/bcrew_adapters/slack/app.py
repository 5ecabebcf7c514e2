"""Connects to Slack over Socket Mode, and disconnects."""

import logging
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bcrew_adapters.chat.platform import Handlers, Platform
from bcrew_adapters.slack.access import Access
from bcrew_adapters.slack.client import (
    Identity,
    SlackClient,
    UserNames,
    check_not_swapped,
    identify,
    missing_scopes,
    open_client,
    socket_address,
)
from bcrew_adapters.slack.handlers import SlackListeners
from bcrew_adapters.slack.history import ThreadReader
from bcrew_adapters.slack.incoming import MessageParser
from bcrew_adapters.slack.platform import SlackPlatform
from bcrew_adapters.slack.socket_mode import open_socket
from bcrew_adapters.slack.tasks import OrderedTasks

logger = logging.getLogger(__name__)

CLOSING_GRACE_S = 3.0


@asynccontextmanager
async def connect(
    handlers: Handlers, *, bot_token: str, app_token: str, api_url: str | None
) -> AsyncIterator[Platform]:
    bot_token, app_token = bot_token.strip(), app_token.strip()
    check_not_swapped(bot_token, app_token)
    async with open_client(bot_token, api_url) as client:
        answer = await identify(client)
        for finding in missing_scopes(client.scopes) if client.scopes else ():
            logger.warning("%s", handlers.tr(finding.code))
        # Bolt's client only opens sockets, so it needs no bot token. Bolt would retry a bad app
        # token for ever, so we fetch the first socket address ourselves.
        socket_client = SlackClient(None, api_url, client.session)
        address = await socket_address(socket_client, app_token)
        app = _bolt_app(socket_client, answer)
        identity, users = Identity.of(answer), UserNames(client)
        access = Access(client, users, identity)
        listeners = SlackListeners(handlers, client, identity, users, access)
        listeners.listen(app)
        reader = ThreadReader(client, identity, MessageParser(client, users, identity))
        handler = AsyncSocketModeHandler(app, app_token)
        try:
            await open_socket(handler.client, address)
            yield SlackPlatform(handlers, client, identity, reader, access, handler.client)
        finally:
            await _close(handler, listeners.tasks)


def _bolt_app(client: SlackClient, identity: AsyncSlackResponse) -> AsyncApp:
    # By default Bolt calls auth.test on the first event, which uses up part of its three seconds.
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
            # Otherwise Bolt would ignore the deletion of our first post, as an event of our own.
            ignoring_self_events_enabled=False,
            request_verification_enabled=False,
            attaching_conversation_kwargs_enabled=False,
        )


@contextmanager
def _without_slack_variables() -> Iterator[None]:
    """Hide SLACK_* variables. Bolt switches to OAuth if it finds a client id and a secret."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("SLACK_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


async def _close(handler: AsyncSocketModeHandler, tasks: OrderedTasks) -> None:
    # Events that arrive from now on are not acknowledged, so Slack sends them to another
    # connection.
    handler.client.socket_mode_request_listeners.clear()
    try:
        await tasks.close(CLOSING_GRACE_S)
    finally:
        await handler.client.close()  # type: ignore[no-untyped-call]
