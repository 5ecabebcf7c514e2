"""Discord's part of `bcrew doctor`. It changes nothing, and does not log in to the gateway."""

from collections.abc import AsyncIterator

import discord

from bcrew_adapters.discord.client import (
    OPTIONAL_PERMISSIONS,
    REQUIRED_PERMISSIONS,
    invite_link,
    log_in,
    missing_permissions,
    portal_problems,
    reach_gateway,
    silence_debug_logs,
    startup_request,
)
from bcrew_adapters.findings import Finding, failure
from bcrew_adapters.network import NetworkConnector
from bcrew_engine.errors import BcrewError
from bcrew_engine.text import one_line

_PAGE = 200
_SERVER_NAME_LIMIT = 100


async def check(*, token: str, api_url: str | None, gateway_url: str | None) -> list[Finding]:
    silence_debug_logs()
    findings: list[Finding] = []
    async with discord.Client(
        intents=discord.Intents(guilds=True), max_messages=None, connector=NetworkConnector()
    ) as client:
        try:
            await log_in(client, token, api_url)
            findings.append(Finding("ok", "discord.token_ok", {"name": str(client.user)}))
            faults = [failure(fault) for fault in portal_problems(client)]
            findings += faults or [Finding("ok", "discord.portal_ok")]
            findings.append(await _gateway(client, gateway_url))
            findings += await _servers(client)
        except BcrewError as error:
            findings.append(failure(error))
    return findings


async def _gateway(client: discord.Client, url: str | None) -> Finding:
    try:
        await reach_gateway(client, url)
    except BcrewError as error:
        return failure(error)
    return Finding("ok", "discord.gateway_ok")


async def _servers(client: discord.Client) -> list[Finding]:
    link = invite_link(client.application_id)
    findings = [
        f async for name, granted in _grants(client) for f in _check_server(name, granted, link)
    ]
    return findings or [Finding("failure", "discord.no_server", {"link": link})]


async def _grants(client: discord.Client) -> AsyncIterator[tuple[str, discord.Permissions]]:
    """Yield each server's name and the bot's permissions there, which `fetch_guilds` leaves out."""
    after = None
    while True:
        async with startup_request():
            page = await client.http.get_guilds(_PAGE, after=after, with_counts=False)
            grants = [(s["name"], discord.Permissions(int(s["permissions"]))) for s in page]
        for grant in grants:
            yield grant
        if len(page) < _PAGE:
            return
        after = page[-1]["id"]


def _check_server(server: str, granted: discord.Permissions, link: str) -> list[Finding]:
    facts = {"server": one_line(server, _SERVER_NAME_LIMIT), "link": link}
    lacks = [
        Finding(
            "failure" if name in REQUIRED_PERMISSIONS else "warning", f"discord.lacks_{name}", facts
        )
        for name in missing_permissions(granted, REQUIRED_PERMISSIONS + OPTIONAL_PERMISSIONS)
    ]
    return lacks or [Finding("ok", "discord.server_ok", facts)]
