"""Slack's part of `bcrew doctor`.

It opens no socket, since Slack would share a running bot's events with it.
"""

from bcrew_adapters.findings import Finding, failure
from bcrew_adapters.slack.client import (
    SlackClient,
    check_not_swapped,
    identify,
    missing_scopes,
    open_client,
    socket_address,
)
from bcrew_adapters.slack.formatting import NAME_LIMIT
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.text import one_line


async def check(*, bot_token: str, app_token: str, api_url: str | None) -> list[Finding]:
    bot_token, app_token = bot_token.strip(), app_token.strip()
    findings: list[Finding] = []
    try:
        check_not_swapped(bot_token, app_token)
        async with open_client(bot_token, api_url) as client:
            findings += await _check_bot(client)
            await socket_address(client, app_token)
    except BcrewError as error:
        return [*findings, failure(error)]
    return [*findings, Finding("ok", "slack.app_token_works")]


async def _check_bot(client: SlackClient) -> list[Finding]:
    try:
        identity = await identify(client)
    except BadInput as error:
        return [failure(error)]  # Go on, so that the app token is checked too.
    names = {key: one_line(identity.get(key, "?"), NAME_LIMIT) for key in ("user", "team")}
    works = Finding("ok", "slack.bot_token_works", names)
    if client.scopes is None:
        return [works, Finding("warning", "slack.scopes_unknown")]
    return [works, *(missing_scopes(client.scopes) or [Finding("ok", "slack.scopes_granted")])]
