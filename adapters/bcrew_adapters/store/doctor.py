"""Redis's part of `bcrew doctor`: whether the server is writable, durable and private."""

from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.connection import parse_url

from bcrew_adapters.findings import Finding

_KEY = "bcrew:doctor"
# Tries each kind of write that the store needs, and leaves nothing behind.
_WRITE = """
redis.call('SET', KEYS[1], '', 'EX', 10)
redis.call('DEL', KEYS[1])
return redis.call('PUBLISH', KEYS[1], '')
"""


async def check_redis(url: str) -> list[Finding]:
    async with Redis.from_url(url) as client:
        try:
            # Use INFO, because managed servers disable CONFIG.
            info = await client.info()
        except exceptions.ResponseError:
            info = {}
        if info.get("cluster_enabled"):
            return [Finding("failure", "doctor.redis_cluster")]
        found = [await _check_writable(client), *_check_durable(info)]
    return [*found, Finding("warning", "doctor.redis_no_password")] if is_exposed(url) else found


def is_exposed(url: str) -> bool:
    """Whether the server is reached over a network, with no password."""
    options = parse_url(url)
    host = options.get("host", "localhost")
    if options.get("password") or host == "localhost":
        return False
    try:
        return not ip_address(host).is_loopback
    except ValueError:
        return True


async def _check_writable(client: Redis) -> Finding:
    try:
        await client.register_script(_WRITE)([_KEY])
    except exceptions.ResponseError as error:
        detail = str(error).partition(" script: ")[0]
        return Finding("failure", "doctor.redis_unwritable", {"detail": detail})
    return Finding("ok", "doctor.redis_writable")


def _check_durable(info: Mapping[str, Any]) -> list[Finding]:
    appends, policy = info.get("aof_enabled"), info.get("maxmemory_policy")
    found = []
    if appends == 0:
        found.append(Finding("warning", "doctor.redis_no_aof"))
    if policy not in (None, "noeviction"):
        found.append(Finding("warning", "doctor.redis_evicts", {"policy": policy}))
    if None in (appends, policy):
        found.append(Finding("warning", "doctor.redis_unknown"))
    return found or [Finding("ok", "doctor.redis_durable")]
