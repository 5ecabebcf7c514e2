"""Slack's part of `bcrew doctor`.

It opens no socket, since Slack would share a running bot's events with it.
"""

import asyncio

from aiohttp import ClientConnectorError, ClientError, ClientHttpProxyError
from yarl import URL

from bcrew_adapters.findings import Finding, failure
from bcrew_adapters.network import network_fault
from bcrew_adapters.slack.client import (
    ANSWER_TIMEOUT_S,
    EXTRA_SCOPES,
    SlackClient,
    check_not_swapped,
    identify,
    missing_scope_code,
    missing_scopes,
    open_client,
    socket_address,
)
from bcrew_adapters.slack.formatting import NAME_LIMIT
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from bcrew_engine.text import one_line


async def check(*, bot_token: str, app_token: str, api_url: str | None) -> list[Finding]:
    bot_token, app_token = bot_token.strip(), app_token.strip()
    findings: list[Finding] = []
    try:
        check_not_swapped(bot_token, app_token)
        async with open_client(bot_token, api_url) as client:
            findings += await _check_bot(client)
            address = await socket_address(client, app_token)
            findings.append(Finding("ok", "slack.app_token_works"))
            await _reach_host(client, address)
    except BcrewError as error:
        return [*findings, failure(error)]
    return findings


async def _reach_host(client: SlackClient, address: str) -> None:
    """The socket has a host of its own, which a proxy may block. Any answer from it will do."""
    try:
        async with (
            asyncio.timeout(ANSWER_TIMEOUT_S),
            client.session.get(URL(address).origin(), allow_redirects=False),
        ):
            pass
    except (ClientConnectorError, ClientHttpProxyError, TimeoutError) as error:
        raise network_fault(error) or Unavailable("slack.no_socket") from None
    except ClientError:
        pass  # It was reached, but speaks only WebSocket.


async def _check_bot(client: SlackClient) -> list[Finding]:
    try:
        identity = await identify(client)
    except BadInput as error:
        return [failure(error)]  # Go on, so that the app token is checked too.
    names = {key: one_line(identity.get(key, "?"), NAME_LIMIT) for key in ("user", "team")}
    works = Finding("ok", "slack.bot_token_works", names)
    if client.scopes is None:
        return [works, Finding("warning", "slack.scopes_unknown")]
    extras = [Finding("ok", missing_scope_code(it)) for it in EXTRA_SCOPES if client.lacks(it)]
    lacking = [*missing_scopes(client.scopes), *extras]
    return [works, *(lacking or [Finding("ok", "slack.scopes_granted")])]
