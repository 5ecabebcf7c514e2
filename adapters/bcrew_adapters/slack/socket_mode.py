"""The Socket Mode connection: opens it, and says why it is down."""

import asyncio
from typing import cast

from aiohttp import TraceConfig
from slack_sdk.socket_mode.aiohttp import SocketModeClient

from bcrew_adapters.network import NetworkConnector
from bcrew_adapters.slack.client import SlackClient, new_session
from bcrew_engine.errors import Unavailable

CONNECT_TIMEOUT_S = 15.0


async def open_socket(socket: SocketModeClient, address: str) -> None:
    async def spend_address(*_: object) -> None:
        # An address soon expires. The SDK would retry it for ever, unless it has none.
        socket.wss_uri = None

    trace = TraceConfig()
    trace.on_request_start.append(spend_address)
    await socket.aiohttp_client_session.close()
    socket.aiohttp_client_session = new_session(trace)
    socket.wss_uri = address
    try:  # The SDK would also retry a blocked socket for ever.
        await asyncio.wait_for(socket.connect(), CONNECT_TIMEOUT_S)  # type: ignore[no-untyped-call]
    except TimeoutError:
        raise _connector(socket).fault or Unavailable("slack.no_socket") from None


def why_down(socket: SocketModeClient) -> str | None:
    """What stopped the last attempt to reconnect, if that is known."""
    if cast(SlackClient, socket.web_client).token_refused:
        return "app token refused"
    return _connector(socket).problem(connected=False)


def _connector(socket: SocketModeClient) -> NetworkConnector:
    return cast(NetworkConnector, socket.aiohttp_client_session.connector)
